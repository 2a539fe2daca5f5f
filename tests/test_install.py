"""The built package, installed by itself outside the checkout, and the README's commands."""

import re
import shlex
import shutil
import subprocess
import sys
import zipfile

import aiohttp

from tests.support.docs import ROOT, examples
from tests.support.gateway import ADMIN_TOKEN, environment
from tests.support.programs import free_port
from tests.support.qq import until


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def files(folder, prefix=""):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {prefix + path.relative_to(folder).as_posix() for path in found}


async def test_the_wheel_serves_and_demos(tmp_path):
    uv("build", ROOT, "--out-dir", tmp_path)  # the wheel is built from the sdist
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == files(ROOT / "src") | files(ROOT / "pages/dashboard", "botweir/admin/page/")

    uv("venv", "--no-project", "--python", sys.executable, venv := tmp_path / "venv")
    uv("pip", "install", "--python", venv, wheel)
    botweir = shutil.which("botweir", path=venv / ("Scripts" if sys.platform == "win32" else "bin"))
    (home := tmp_path / "home").mkdir()
    place = {"cwd": home, "env": environment({"PYTHONPATH": None})}

    def run(*arguments):
        done = subprocess.run([botweir, *arguments], capture_output=True, encoding="utf-8", **place)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    [serve] = re.findall(r"^botweir (.*)", examples("README.md", "sh")[0], re.MULTILINE)
    port, log = free_port(), tmp_path / "serve.log"
    with log.open("wb") as output:
        command = [botweir, *shlex.split(serve, comments=True), "--port", str(port)]
        server = subprocess.Popen(command, stdout=output, stderr=output, **place)
    try:
        await until(lambda: b"is listening on" in log.read_bytes() or server.poll(), 120)
        assert server.poll() is None, log.read_text("utf-8")
        signed_in = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=signed_in) as http:
            for path in ("/", "/app.css", "/api/usage"):
                assert (await http.get(path)).status == 200, path
            script = await (await http.get("/app.js")).read()
        assert script == (ROOT / "pages/dashboard/app.js").read_bytes()
        assert "0 tokens in 0 calls" in run("status")
    finally:
        server.kill()
        server.wait()

    (home / "botweir.yaml").write_text(examples("README.md", "yaml")[0], "utf-8")
    assert "no mistakes" in run("check")
    assert "Commands still work" in run("demo", "--once")
