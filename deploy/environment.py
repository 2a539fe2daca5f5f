"""A private Python environment in the checkout: made when it is needed, and then run in."""

import ast
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import sysconfig
import tomllib
import venv
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NoReturn

if sys.platform == "win32":
    from . import windows

ROOT = Path(__file__).resolve().parents[1]

_INSTALLING = """Installing what botweir needs in {folder}. Later starts skip this.
正在把 botweir 所需的包安装到 {folder}，以后启动时会跳过这一步。
If it is slow, press Ctrl+C, give pip a mirror near you with this command, and start again:
如果很慢，请按 Ctrl+C，用下面的命令为 pip 设置就近的镜像，再重新启动：
    {python} -m pip config set global.index-url MIRROR_URL
"""
_FAILED = """
The install failed; pip says why above. Check the network or set a mirror, and start again.
安装失败，原因见上方 pip 的输出。请检查网络或设置镜像，再重新启动。
    {python} -m pip config set global.index-url MIRROR_URL"""
_STOPPED = """
The install was stopped. The next start finishes it.
安装已中断，下次启动时会继续完成。"""
_NO_PIP = """This Python can install no packages. On Debian or Ubuntu, run this command and start again:
这个 Python 无法安装任何包。在 Debian 或 Ubuntu 上，请运行下面的命令，再重新启动：
    sudo apt update && sudo apt install python{0}.{1}-venv"""
_BUSY = """Another start is installing in {folder}. Wait for it to finish.
另一次启动正在向 {folder} 安装，请等它完成。"""
_UNWRITABLE = """Cannot set up {folder}: {error}.
Stop any botweir that runs from it, and check that you may write there.
无法创建 {folder}：{error}。
请先退出从这里启动的 botweir，并确认你有写入权限。"""


class Environment:
    """It holds only what botweir depends on, and finds the source beside it. So the checkout may move."""

    def __init__(self, name: str, extra: str) -> None:
        self._folder = ROOT / name
        self._python = self._folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self._stamp = self._folder / "installed.json"
        self._lock = self._folder / "installing.lock"
        self._wanted = {
            "python": [sys.base_prefix, sysconfig.get_python_version(), sysconfig.get_platform()],
            "packages": _requirements(extra),
        }
        os.environ.pop("PYTHONPATH", None)  # pip would take what is there for installed
        # The settings and the ledger are found here, wherever the command was given.
        os.chdir(ROOT)
        if sys.platform == "win32":
            windows.tie_children_to_us()

    def prepare(self) -> None:
        if self._installed() == self._wanted:
            return
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that pip ends with us
        try:
            self._folder.mkdir(exist_ok=True)
            # The one file lock that Python has on every system.
            with closing(sqlite3.connect(self._lock, timeout=0)) as lock:
                lock.execute("BEGIN EXCLUSIVE")
                self._install()
        except KeyboardInterrupt:
            sys.exit(_STOPPED)
        except (OSError, sqlite3.Error) as error:
            is_busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            sys.exit((_BUSY if is_busy else _UNWRITABLE).format(folder=self._folder, error=error))

    def tell_uv_of_mirror(self) -> None:
        """Tests make further environments with uv, which does not read pip's settings."""
        listed = subprocess.check_output([self._python, "-m", "pip", "config", "list"], errors="replace")
        settings = dict(line.split("=", 1) for line in listed.splitlines())
        for name, variable in (("index-url", "UV_DEFAULT_INDEX"), ("cert", "SSL_CERT_FILE")):
            for section in (":env:", "install", "global"):  # in pip's order
                if value := settings.get(f"{section}.{name}"):
                    os.environ.setdefault(variable, ast.literal_eval(value))

    def run(self, module: str, *arguments: str) -> NoReturn:
        """Become that program: it gets our signals, and we end with its exit code."""
        command = [str(self._python), "-m", module, *arguments]
        if sys.platform != "win32":
            os.execv(self._python, command)
        else:
            if code := windows.wait_for(command):
                sys.exit(code)
            os._exit(0)  # with no error to keep the window open for

    def _installed(self) -> dict[str, list[str]]:
        try:
            return dict(json.loads(self._stamp.read_bytes())) if self._python.exists() else {}
        except (OSError, ValueError):
            return {}

    def _install(self) -> None:
        """The stamp is away meanwhile, so an install that is cut off is never taken for whole."""
        if self._installed().get("python") != self._wanted["python"]:
            self._create()
        self._stamp.unlink(missing_ok=True)
        own = str(self._python.relative_to(ROOT))
        if not _works(own, "-m", "ensurepip"):
            # Debian's Python has that only with python3-venv, but it may have a pip that can lend a hand.
            if not _works(sys.executable, "-m", "pip", "--python", own, "--version"):
                sys.exit(_NO_PIP.format(*sys.version_info))
            _pip_install(sys.executable, ["pip"], "--python", own)
        print(_INSTALLING.format(folder=self._folder.name, python=own), file=sys.stderr)
        _pip_install(own, self._wanted["packages"])
        self._stamp.write_text(json.dumps(self._wanted), "utf-8")

    def _create(self) -> None:
        self._stamp.unlink(missing_ok=True)
        for path in self._folder.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
        venv.create(self._folder, symlinks=os.name != "nt")
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(self._folder)}))
        # Relative, which also keeps Chinese out of a file that Python reads in the system's code page.
        (packages / "botweir.pth").write_text(os.path.relpath(ROOT / "src", packages), "utf-8")


def _works(*command: str) -> bool:
    return not subprocess.run(command, capture_output=True).returncode


def _pip_install(python: str, packages: list[str], *options: str) -> None:
    """With pip's own settings, such as a mirror, but not `user` and `target`, which lead elsewhere."""
    pip = [python, "-m", "pip", "--disable-pip-version-check", *options]
    install = ["install", "--no-user", "--target=", "--prefer-binary", "--no-warn-script-location"]
    if subprocess.run([*pip, *install, *packages], stdout=sys.stderr).returncode:
        sys.exit(_FAILED.format(python=python))


def _requirements(extra: str) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8-sig"))["project"]

    def listed(extra: str) -> Iterator[str]:
        for line in project["optional-dependencies"][extra]:
            name, _, others = line.removesuffix("]").partition("[")
            if name == project["name"]:  # one extra brings others
                for other in others.split(","):
                    yield from listed(other.strip())
            else:
                yield line

    return sorted([*project["dependencies"], *listed(extra)])
