"""What differs on Windows, as far as any system can check it."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from botweir.common.text import BotweirError
from botweir.settings.document import Document
from tests.support.docs import ROOT

# How many arguments each has once its encoding is among them.
TEXT_CALLS = {"read_text": 1, "write_text": 2}
PAUSED_CONSOLE = """
import logging, sys, threading
from botweir.hosts.gateway import process
clicked_again = threading.Event()
class Console:
    isatty = flush = lambda self: True
    def write(self, text):
        print(text if clicked_again.wait(30) else "held up", end="")
async def main():
    logging.getLogger("botweir").info("still serving")
    clicked_again.set()
sys.stderr = Console()
process.run(main())
"""


def uses_the_code_page(call):
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    keywords = {keyword.arg for keyword in call.keywords}
    if "encoding" in keywords:
        return False
    modes = [part.value for part in call.args if isinstance(part, ast.Constant)]
    if name == "open":  # stores and web clients have an `open` too
        is_file = hasattr(call, "is_held") and "timeout" not in keywords
        return is_file and not any("b" in str(mode) for mode in modes)
    return len(call.args) < TEXT_CALLS.get(name, 0) or ("text" in keywords and name in subprocess.__all__)


def test_no_text_is_read_or_written_in_the_systems_code_page():
    found = []
    for path in (*ROOT.glob("*.py"), *ROOT.glob("deploy/*.py"), *ROOT.glob("src/**/*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.withitem):
                node.context_expr.is_held = True
            elif isinstance(node, ast.Call) and uses_the_code_page(node):
                found.append(f"{path.name}: {ast.unparse(node)}")
    assert found == []


def run(code, **variables):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | variables, encoding="ascii").strip()


@pytest.mark.posix("Windows has its own setting for the zone")
def test_a_local_zone_that_has_no_known_name_is_taken_by_its_offset():
    code = "from botweir.budget.periods import Calendar; print(Calendar('', '00:00').show(1_800_000_000_000))"
    assert run(code, TZ="CST-8") == "2027-01-15 16:00"


@pytest.mark.posix("Windows has its own setting for the zone")
@pytest.mark.parametrize(
    ("zone", "before"), [("Asia/Beijing", ["zone"]), ("UTC+8", ["zone"]), ("CST-8", []), ("UTC", [])]
)
def test_a_mistyped_local_zone_is_pointed_out_until_a_zone_is_set(tmp_path, zone, before):
    code = f"""
import botweir
weir = botweir.Weir({{}}, {str(tmp_path)!r})
print(list(weir.problems.current), end=" ")
weir.configure({{"timezone": "Asia/Shanghai"}})
print(list(weir.problems.current))
"""
    assert run(code, TZ=zone) == f"{before} []"


def test_a_paused_console_holds_up_no_call():
    assert run(PAUSED_CONSOLE).endswith("INFO still serving")


def test_a_windows_path_in_double_quotes_is_explained():
    with pytest.raises(BotweirError, match=r"line 2: .*single quotes"):
        Document(
            Path("botweir.yaml"), b'enabled: true\r\nstore: "rediss://h?ssl_ca_certs=C:\\Users\\ca.pem"\r\n'
        )
