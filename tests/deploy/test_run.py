"""run.py and run_tests.py, in a copy of the checkout."""

import ast
import json
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import gateway as gateway_support
from tests.support.docs import ROOT
from tests.support.gateway import Gateway, environment

OFFLINE = {"PIP_NO_INDEX": "1"}
FRONT = ("run.py", "run_tests.py", "deploy/__init__.py")
# Where it is there, Debian's own, whose pip says externally-managed-environment.
IS_DEBIAN = Path("/usr/lib/python3/dist-packages/pip").exists() and any(
    Path("/usr/lib").glob("python3.*/EXTERNALLY-MANAGED")
)
PYTHON = "/usr/bin/python3" if sys.platform == "linux" and IS_DEBIAN else sys.executable


def checkout(folder, *more):
    for name in (*FRONT, "deploy/environment.py", "deploy/windows.py", *more):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    return folder


def start(folder, *arguments, env=None, python=sys.executable, script="run.py"):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    command = [python, folder / script, *arguments]
    return subprocess.Popen(command, env=environment(env), stdin=subprocess.DEVNULL, **pipes)


def run(*arguments, **how):
    output, errors = (process := start(*arguments, **how)).communicate()
    return process.returncode, output.strip(), errors


class Toy:
    """A checkout whose botweir only prints its arguments and the version of its one dependency."""

    def __init__(self, folder):
        self.folder = checkout(folder)
        (folder / "src").mkdir()
        (folder / "src/botweir.py").write_text("import sys, toy; print(toy.VERSION, *sys.argv[1:])", "utf-8")

    def needs(self, url):
        project = '[project]\nname = "botweir"\ndependencies = []\n'
        extras = f'optional-dependencies = {{redis = ["botweir[toy]"], toy = [{json.dumps(f"toy @ {url}")}]}}'
        (self.folder / "pyproject.toml").write_text(project + extras, "utf-8")

    def wheel(self, version):
        path, about = self.folder / f"toy-{version}-py3-none-any.whl", f"toy-{version}.dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("toy.py", f"VERSION = {version}")
            wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: toy\nVersion: {version}\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{about}/RECORD", "")
        return path.as_uri()

    def lacks(self, module):
        (self.folder / f"{module}.py").write_text("raise SystemExit(1)", "utf-8")


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


async def test_it_sets_itself_up_and_then_serves_offline_from_a_moved_folder(tmp_path, monkeypatch):
    folder = checkout(tmp_path / "我的 机器人", "pyproject.toml", "src", "pages")
    elsewhere = {"PIP_USER": "1", "PIP_TARGET": str(tmp_path / "elsewhere")}
    code, output, errors = run(folder, "--help", python=PYTHON, env=elsewhere)
    assert (code, output.split()[:2]) == (0, ["Usage:", "botweir"]), errors

    folder = folder.rename(tmp_path / "搬家 以后")
    monkeypatch.setattr(gateway_support, "COMMAND", [PYTHON, folder / "run.py"])
    async with Gateway(env=OFFLINE) as gateway:
        assert (await gateway.http.get(f"{gateway.url}/app.js")).status == 200
        assert "Installing" not in gateway.log()
        assert (folder / "botweir-data/ledger.db").exists()  # not in the folder where it was started
        assert await gateway.stop() == 0
        with pytest.raises(ConnectionError):
            socket.create_connection(("127.0.0.1", gateway.port))
    assert run(folder, "no-such-command", python=PYTHON)[0] == 2


def test_new_dependencies_are_installed_and_a_failure_says_what_to_do(toy):
    toy.needs(toy.wheel(1))
    assert run(toy.folder, env=OFFLINE)[:2] == (0, "1 serve")
    toy.needs(toy.wheel(2))
    assert run(toy.folder, "--port", "1", env=OFFLINE)[:2] == (0, "2 serve --port 1")
    assert run(toy.folder, "demo", "a b") == (0, "2 demo a b", "")

    toy.needs(toy.wheel(3).replace("toy-3", "toy-4"))
    code, output, errors = run(toy.folder, env=OFFLINE)
    assert (code, output) == (1, "")
    assert "安装失败" in errors and errors.rstrip().endswith("global.index-url MIRROR_URL")


def test_an_install_that_is_cut_off_is_done_again(toy):
    with socket.create_server(("127.0.0.1", 0)) as silent_index:
        toy.needs(f"http://127.0.0.1:{silent_index.getsockname()[1]}/toy-1-py3-none-any.whl")
        first = start(toy.folder, env=OFFLINE)
        silent_index.settimeout(300)
        with silent_index.accept()[0]:
            code, _, errors = run(toy.folder)
            assert (code, "Another start is installing" in errors) == (1, True)
            first.send_signal(signal.SIGTERM)
            first.communicate(timeout=60)  # pip holds these pipes too, so it has ended as well
    assert first.returncode
    toy.needs(toy.wheel(1))
    assert run(toy.folder, env=OFFLINE)[:2] == (0, "1 serve")


def test_without_ensurepip_the_system_pip_helps_or_else_the_message_does(toy):
    toy.needs(toy.wheel(1))
    toy.lacks("ensurepip")
    assert run(toy.folder, python=PYTHON)[:2] == (0, "1 serve")

    shutil.rmtree(toy.folder / ".venv-run")
    toy.lacks("pip")
    code, _, errors = run(toy.folder)
    assert code == 1
    assert errors.rstrip().endswith(f"sudo apt install python3.{sys.version_info.minor}-venv")


def test_the_tests_get_pip_s_mirror_and_give_their_exit_code(toy):
    (toy.folder / "pyproject.toml").write_text(
        f'[project]\nname = "botweir"\ndependencies = ["{toy.wheel(1)}"]\noptional-dependencies.dev = []',
        "utf-8",
    )
    (toy.folder / "pytest.py").write_text(
        "import os; print(os.environ['UV_DEFAULT_INDEX']); exit(5)", "utf-8"
    )
    env = {**OFFLINE, "PIP_INDEX_URL": (mirror := "http://127.0.0.1:1/simple"), "UV_DEFAULT_INDEX": None}
    assert run(toy.folder, script="run_tests.py", env=env)[:2] == (5, mirror)


@pytest.mark.parametrize("name", FRONT[:2])
def test_an_old_python_says_so(name):
    for path in FRONT:
        ast.parse((ROOT / path).read_bytes(), feature_version=(3, 4))
    old = f"import runpy, sys; sys.version_info = (3, 8, 0); runpy.run_path({name!r})"
    done = subprocess.run([sys.executable, "-c", old, "x"], cwd=ROOT, env=environment(), capture_output=True)
    assert done.returncode == 1
    assert "当前是 3.8" in done.stderr.decode()
