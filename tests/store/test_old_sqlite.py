"""The store on an old SQLite. Ubuntu 20.04 has 3.31; the nearest in conda-forge, and no newer, is 3.30."""

import os
import subprocess
import sys

import pytest

from tests.support.docs import ROOT
from tests.support.programs import need

VERSION = "3.30.1"
# Python's module names functions that this release lacks and botweir never calls.
RUN = f"""
import os, sys
sys.setdlopenflags(os.RTLD_LAZY)
import pytest, sqlite3
assert sqlite3.sqlite_version == "{VERSION}"
sys.exit(pytest.main(sys.argv[1:]))
"""


@pytest.mark.posix("Python for Windows brings its own SQLite")
def test_the_store_and_its_migrations_work_on_an_old_sqlite():
    folder = ROOT / ".venv-sqlite"
    library = folder / "lib/libsqlite3.so"
    if not library.exists():
        install = "create", "-qy", "-p", folder, "-c", "conda-forge", "--no-deps", f"sqlite={VERSION}"
        subprocess.run([need("micromamba"), *install], check=True)
    tests = "tests/store/test_contract.py", "tests/store/test_migrations.py"
    command = sys.executable, "-c", RUN, "-q", *tests, "-k", "sqlite or whole"
    subprocess.run(command, cwd=ROOT, env=os.environ | {"LD_PRELOAD": str(library)}, check=True)
