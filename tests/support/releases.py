"""The code of an earlier release, from git."""

import io
import subprocess
import tarfile

from .docs import ROOT
from .programs import missing, need

FIRST = "5a65805"


def first_release(folder):
    """Unpack 0.1.0 into `folder`."""
    need("git")
    source = subprocess.run(["git", "archive", FIRST], cwd=ROOT, capture_output=True)
    if source.returncode:
        missing(f"This copy lacks git's history, which holds release 0.1.0 as commit {FIRST}")
    with tarfile.open(fileobj=io.BytesIO(source.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder
