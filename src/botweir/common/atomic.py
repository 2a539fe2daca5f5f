"""Replacing a file, so that a crash leaves the old content or the new."""

import errno
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

_PAUSES = (0.01, 0.04, 0.15, 0.3)


def replace_file(path: Path, data: bytes, *, private: bool = False, sync: bool = False) -> None:
    """Raises OSError. `private`: only its owner may read a new file. `sync`: wait for the disk.

    On Windows a file has the permissions of its folder, private or not.
    """
    target = path.resolve()  # a link stays a link
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = scratch_beside(target)
    try:
        draft.touch(0o600 if private else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            if os.name != "nt" and target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        try:
            move(draft, target)
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.EACCES):
                raise
            target.write_bytes(data)  # it is mounted into a container, or open in a Windows program
    finally:
        with suppress(OSError):
            draft.unlink()


def move(source: Path, target: Path) -> None:
    """Windows refuses while either file is open, as a virus scanner has every new file for a moment."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def scratch_beside(path: Path) -> Path:
    """An unused name. In a folder that Windows does not let us write, `tempfile` tries names for hours."""
    return path.with_name(f".botweir-{os.urandom(8).hex()}")
