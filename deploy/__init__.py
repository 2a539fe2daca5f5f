# coding: utf-8
# ruff: noqa: UP009, UP036
"""What run.py and run_tests.py do first. Any Python can read those two and this, so an old one can say so."""

import atexit
import os
import sys

_TOO_OLD = """botweir needs Python 3.11 or later, and this is {0}.{1}. Install a newer one, and use that.
botweir 需要 Python 3.11 或更高版本，当前是 {0}.{1}。请安装新版本，并用它来运行。"""

# A double-click passes no arguments, and its window would close before an error can be read.
# A run that ends well leaves without this.
if os.name == "nt" and not sys.argv[1:] and os.isatty(0) and os.isatty(2):
    atexit.register(os.system, "pause")
if sys.version_info < (3, 11):
    sys.exit(_TOO_OLD.format(*sys.version_info))
