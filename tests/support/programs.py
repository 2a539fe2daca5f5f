"""Programs that tests need and a machine may lack."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest

WINDOWS = os.name == "nt"
_SLICES = range(20_000, 32_000, 400)  # below the ports that systems hand out by themselves
# The browser can reach loopback and nothing else.
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# For Popen. Windows sends Ctrl+C to a whole console, so a program to `interrupt` needs one of its own.
OWN_CONSOLE = {"creationflags": subprocess.CREATE_NO_WINDOW} if WINDOWS else {}
_PRESS_CTRL_C = """
import ctypes, sys
windows = ctypes.windll.kernel32
windows.FreeConsole()
if windows.AttachConsole(int(sys.argv[1])):
    windows.SetConsoleCtrlHandler(None, True)
    windows.GenerateConsoleCtrlEvent(0, 0)
"""


def missing(reason):
    """Skip with the reason; in CI nothing may be skipped."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def need(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not installed")


def interrupt(process, number=signal.SIGTERM):
    """Ask a process to end: by this signal or, on Windows, by Ctrl+C."""
    if WINDOWS:
        subprocess.run([sys.executable, "-c", _PRESS_CTRL_C, str(process.pid)], check=True, **OWN_CONSOLE)
    else:
        process.send_signal(number)


def certificate(folder):
    """A key and its certificate in one file, which serves as authority, server and client."""
    path = folder / "loopback.pem"
    subject = "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes {subject} -keyout -"
    path.write_bytes(subprocess.check_output([need("openssl"), *request.split()]))
    return path


async def launch_chromium(playwright):
    chromium = need("chromium", "chromium-browser", "google-chrome")
    return await playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)


def free_port():
    """A port that no other test process, and no `bind(0)`, takes before a slow server has started."""
    return next(_ports)


def _own_ports():
    claim = next(filter(None, map(_bound, _SLICES)))  # held for as long as this process lives
    first = claim.getsockname()[1]
    for port in itertools.cycle(range(first + 1, first + _SLICES.step)):
        if probe := _bound(port):
            probe.close()
            yield port


def _bound(port):
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port))
    return None


_ports = _own_ports()
