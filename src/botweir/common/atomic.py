"""Replacing a small file, so that a crash leaves the old content or the new."""

import errno
import os
import shutil
import tempfile
from pathlib import Path


def replace_file(path: Path, data: bytes, *, private: bool = False, sync: bool = False) -> None:
    """Raises OSError. `private`: only its owner may read a new file. `sync`: wait for the disk."""
    target = path.resolve()  # a link stays a link
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".botweir-") as folder:
        draft = Path(folder, target.name)
        draft.touch(0o600 if private else 0o666)
        with draft.open("wb") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        try:
            draft.replace(target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            target.write_bytes(data)  # a single file mounted into a container cannot be replaced
