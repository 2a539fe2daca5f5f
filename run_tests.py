"""Build the test environment and run every test. Arguments go to pytest; --setup only builds."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENV = ROOT / ".venv-test"
PYTHON = ENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def build():
    wanted, built = (ROOT / "pyproject.toml").read_bytes(), ENV / "built-from.toml"
    if built.exists() and built.read_bytes() == wanted:
        return
    venv.create(ENV, with_pip=True, clear=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", ".[dev]"], cwd=ROOT, check=True)
    built.write_bytes(wanted)


if __name__ == "__main__":
    build()
    if sys.argv[1:] != ["--setup"]:
        workers = min(4, os.cpu_count() or 1) + 1  # many tests spend their time waiting for a server
        sys.exit(subprocess.call([PYTHON, "-m", "pytest", "-n", str(workers), *sys.argv[1:]], cwd=ROOT))
