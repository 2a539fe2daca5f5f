"""The built package, installed by itself outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import gateway as gateway_support
from tests.support.docs import ROOT
from tests.support.gateway import Gateway, botweir
from tests.support.llm import MockLLM
from tests.support.nonebot import NoneBot
from tests.support.programs import need


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def files(folder, prefix=""):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {prefix + path.relative_to(folder).as_posix() for path in found}


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    uv("build", ROOT, "--out-dir", folder := tmp_path_factory.mktemp("dist"))  # by way of the sdist
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def scripts(wheel):
    uv("venv", "--no-project", "--python", sys.executable, venv := wheel.parent / "venv")
    uv("pip", "install", "--python", venv, f"{wheel}[nonebot]")
    return venv / ("Scripts" if sys.platform == "win32" else "bin")


@pytest.fixture
def installed(scripts, monkeypatch):
    """The gateway and the bot that a test starts are the installed ones."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr(gateway_support, "COMMAND", [shutil.which("botweir", path=scripts)])
    monkeypatch.setattr(sys, "executable", shutil.which("python", path=scripts))


@pytest.fixture
def docker_context(tmp_path):
    """What .dockerignore lets through."""
    rules = [line for line in (ROOT / ".dockerignore").read_text("utf-8").splitlines() if line[0] != "#"]
    assert rules[0] == "*"
    (context := tmp_path / "context").mkdir()
    for name in (rule[1:] for rule in rules if rule[0] == "!"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, context / name)
    return context


def test_the_wheel_has_the_source_and_the_dashboard(wheel):
    assert set(contents(wheel)) == files(ROOT / "src") | files(
        ROOT / "pages/dashboard", "botweir/admin/page/"
    )


def test_an_image_gets_the_same_package(wheel, docker_context, tmp_path):
    uv("build", "--wheel", docker_context, "--out-dir", tmp_path)
    assert contents(tmp_path / wheel.name) == contents(wheel)


def test_a_git_url_gives_the_same_package(wheel, docker_context, tmp_path):
    for name in (".gitignore", ".gitattributes"):
        shutil.copy(ROOT / name, docker_context)
    git = [need("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", docker_context]
    for command in ("init -q", "add .", "commit -q --no-gpg-sign -m all"):
        subprocess.run([*git, *command.split()], check=True)
    url, target = f"git+{docker_context.as_uri()}", tmp_path / "target"
    uv("pip", "install", "--python", sys.executable, "--no-deps", "--target", target, url)
    assert {name: Path(target, name).read_bytes() for name in contents(wheel)} == contents(wheel)


async def test_the_gateway_prices_a_call_and_shows_the_dashboard(installed):
    async with MockLLM() as llm, Gateway(llm=llm.base_url) as gateway:
        hello = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "hello"}]}
        assert (await gateway.http.post(f"{gateway.base_url}/chat/completions", json=hello)).status == 200
        total = (await gateway.admin("usage"))["total"]
        assert (total["calls"], total["unpriced_calls"]) == (1, 0)
        for path, name in (("/", "index.html"), ("/app.css", "app.css"), ("/app.js", "app.js")):
            answer = await gateway.http.get(gateway.url + path)
            assert await answer.read() == (ROOT / "pages/dashboard" / name).read_bytes()
        assert "in 1 calls" in (await botweir("status", cwd=gateway.root))[1]


async def test_the_demo(installed, tmp_path):
    code, output = await botweir("demo", "--once", cwd=tmp_path)
    assert (code, "Commands still work" in output) == (0, True), output


async def test_the_nonebot_plugin(installed):
    async with NoneBot({"language": "en"}) as bot:
        [answer] = await bot.tell(1001, 7, "/quota")
        assert "0/1,000,000 tokens" in answer
        assert (await bot.http.get(f"{bot.dashboard}app.js")).status == 200
