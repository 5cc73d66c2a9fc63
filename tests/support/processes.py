"""Runs a script in a process of its own, for tests of what belongs to a whole process."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, sys, threading, time
import numpy as np
import stridekit as sk
sk.set_num_threads(2)
x = np.arange(1 << 21, dtype="int32").reshape(1024, 2048)
def works():
    return np.array_equal(sk.copy(x.T), x.T)
def name_of(task):
    try:
        return open(f"/proc/self/task/{task}/comm").read().strip()
    except OSError:  # It has just ended.
        return None
def threads(name="stridekit"):
    return {int(task) for task in os.listdir("/proc/self/task") if name_of(task) == name}
def thread_count():
    import psutil
    return psutil.Process().num_threads()
def megabytes(field):
    return int(open("/proc/self/status").read().partition(field + ":")[2].split()[0]) >> 10
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it looks at Linux's own files or calls")
forks = pytest.mark.skipif(
    sys.platform != "linux" or "tsan" in os.environ.get("LD_PRELOAD", "") or "QEMU_CPU" in os.environ,
    reason="fork is for Linux; ThreadSanitizer cannot follow it, and qemu crashes if the child starts a thread",
)
unsanitized = pytest.mark.skipif("san.so" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer is in the way")


def run(script, *, prelude=PRELUDE, **environment):
    ours = ("STRIDEKIT_NUM_THREADS", "STRIDEKIT_MEMORY_CACHE_LIMIT")
    clean = {name: value for name, value in os.environ.items() if name not in ours and not name.startswith("OMP_")}
    done = subprocess.run(
        [sys.executable, "-P", "-W", "ignore", "-c", prelude + textwrap.dedent(script)],
        env=clean | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
