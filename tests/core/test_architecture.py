"""How the package imports, and what hosts may touch. Its layers are checked by `lint-imports`."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name

from botweir import Weir
from tests.support.docs import ROOT

SOURCE = ROOT / "src"
HOSTS = SOURCE / "botweir/hosts"
# What a host may use of a Weir, besides the methods in weir.py. docs/architecture.md says what each is for.
OPEN_TO_HOSTS = {
    *("messages", "payers", "complaints", "sending", "traffic"),
    *("settings", "problems", "data_dir", "host", "on_configured", "on_closed"),
}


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


def used_of_the_weir(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Attribute) and re.search(r"(^|[._])weir$", ast.unparse(node.value)):
            yield node.attr


def test_hosts_leave_the_inner_services_alone():
    allowed = OPEN_TO_HOSTS | {name for name in vars(Weir) if not name.startswith("_")}
    reached = {
        (path.parent.relative_to(HOSTS).as_posix(), name)
        for path in HOSTS.rglob("*.py")
        for name in used_of_the_weir(path)
        # The demo makes up a history, which no real host may.
        if name not in allowed and path.parent.name != "demo"
    }
    # The hooks that hosts share must also meter off the loop.
    assert reached == {("clients", "metering")}


def test_the_core_never_asks_which_host_it_is_in():
    asking = [
        path.name
        for path in (SOURCE / "botweir").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Compare) and "host.name" in ast.unparse(node)
    ]
    assert asking == []
