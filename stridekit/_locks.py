"""Locks for a process that may fork. A child has only the forking thread, so no other can release a lock there."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager


def fork_safe_lock() -> AbstractContextManager[bool]:
    """Return a reentrant lock that `fork` waits for, so that a child never sees half a change.

    Other libraries take their locks for a fork too. Code that holds this lock must not call into them, or it may
    deadlock with a thread that forks.
    """
    lock = threading.RLock()
    if sys.platform != "win32":
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def call_in_forked_children(function: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)
