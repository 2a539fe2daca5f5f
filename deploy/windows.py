"""Windows has no exec, so a parent has to stand in for the program that it starts."""

import ctypes
import signal
import subprocess
from ctypes.wintypes import HANDLE

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000


def tie_children_to_us() -> None:
    """Whatever we start from now on dies if we are killed."""
    kernel = ctypes.windll.kernel32
    kernel.CreateJobObjectW.restype = HANDLE
    job = HANDLE(kernel.CreateJobObjectW(None, None))
    # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose flags follow two 64-bit numbers.
    limits = (ctypes.c_uint32 * (36 if ctypes.sizeof(HANDLE) == 8 else 28))(0, 0, 0, 0, _KILL_ON_CLOSE)
    kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
    kernel.AssignProcessToJobObject(job, HANDLE(-1))  # this process, and so all that it starts


def wait_for(command: list[str]) -> int:
    """Run it, and leave Ctrl+C to it: the console sends that to us both."""
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: None)
    return subprocess.call(command)
