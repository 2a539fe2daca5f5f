"""Run the benchmarks beside their peers: `python -m bench [name ...]`.

The project and the peers are installed in .venv-bench-<version>, on the Python that runs this.
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

BENCH = Path(__file__).parent
ROOT = BENCH.parent
ENVIRONMENT = ROOT / f".venv-bench-{sys.version_info.major}.{sys.version_info.minor}"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
REQUIREMENTS = BENCH / "requirements.txt"


def benchmarks():
    """The modules that can be run. The others are their helpers."""
    modules = sorted(BENCH.glob("[!_]*.py"))
    return [path.stem for path in modules if '__name__ == "__main__"' in path.read_text("utf-8")]


def install():
    wanted = REQUIREMENTS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    installed = ENVIRONMENT / "installed-from"
    if installed.exists() and installed.read_bytes() == wanted:
        return
    print(f"Installing botweir and its peers in {ENVIRONMENT.name}", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    # Benchmarks start hosts and mocks with the tests' helpers, which need the dev extra.
    for arguments in (
        ["pip", "install", "-q", "uv"],
        ["uv", "pip", "install", "-q", "-p", PYTHON, "-e", ".[dev]", "-r", REQUIREMENTS],
    ):
        if subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode:
            sys.exit("The installation failed; see the message above.")
    installed.write_bytes(wanted)


def main():
    known = benchmarks()
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"{', '.join(known)} (default: all)")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark named {', '.join(unknown)}; choose from {', '.join(known)}")
    install()
    failed = [name for name in names if subprocess.run([PYTHON, "-m", f"bench.{name}"], cwd=ROOT).returncode]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
