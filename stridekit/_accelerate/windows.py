"""Stands in for `exec` on Windows, which cannot replace a process."""

import ctypes
import os
import signal
import subprocess
import sys
from ctypes import wintypes

assert sys.platform == "win32"

EXTENDED_LIMITS = 9
KILL_ON_JOB_CLOSE = 0x2000
SILENT_BREAKAWAY_OK = 0x1000  # The program's own children stay out of the job, so they may outlive it as usual.
SET_QUOTA_AND_TERMINATE = 0x101


class JobLimits(ctypes.Structure):
    """Windows' JOBOBJECT_EXTENDED_LIMIT_INFORMATION on a 64-bit system, of which we set only the flags."""

    _fields_ = (("time_limits", ctypes.c_int64 * 2), ("flags", wintypes.DWORD), ("others", ctypes.c_int64 * 15))


def run_in_our_place(command: list[str], environment: dict[str, str]) -> None:
    """Run a program, wait for it, and end with its status."""
    # The console sends Ctrl-C and Ctrl-Break to both processes, and the program alone decides what they do.
    for interrupt in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(interrupt, lambda number, frame: None)
    program = subprocess.Popen(command, env=environment, close_fds=False)
    _end_with_us(program.pid)
    status = program.wait()
    os._exit(ctypes.c_int(status).value)  # Windows reports a status without a sign, and `_exit` takes one with a sign.


def _end_with_us(process_id: int) -> None:
    """Put a process in a job that only we hold open. Whoever kills the launcher then kills the program too."""
    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = wintypes.HANDLE
    job = wintypes.HANDLE(kernel.CreateJobObjectW(None, None))
    limits = JobLimits(flags=KILL_ON_JOB_CLOSE | SILENT_BREAKAWAY_OK)
    kernel.SetInformationJobObject(job, EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
    process = wintypes.HANDLE(kernel.OpenProcess(SET_QUOTA_AND_TERMINATE, False, process_id))
    kernel.AssignProcessToJobObject(job, process)
