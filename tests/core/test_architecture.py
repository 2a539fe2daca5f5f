"""How the package imports. Its layers are checked by `lint-imports`."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

from tests.support.docs import ROOT

SOURCE = ROOT / "src"


def imports(path):
    """(absolute name, whether it was written relatively) for each import in a file."""
    package = ".".join(path.parent.relative_to(SOURCE).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{alias.name}", node.level > 0) for alias in node.names)


def test_the_package_imports_itself_only_relatively():
    absolute = [
        (path.name, name)
        for path in (SOURCE / "botweir").rglob("*.py")
        for name, is_relative in imports(path)
        if name.split(".")[0] == "botweir" and not is_relative
    ]
    assert absolute == []


def test_the_limiter_needs_only_the_standard_library():
    program = "from botweir import Limiter, rate_limit; import botweir.asgi; print(Limiter(1, 1, 1).allow(1))"
    result = subprocess.run([sys.executable, "-S", "-c", program], cwd=SOURCE, capture_output=True, text=True)
    assert result.stdout.strip() == "True", result.stderr
