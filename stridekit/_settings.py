"""The settings for threads, the memory cache and the instruction set, and their first values at import."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import SupportsIndex

import numpy as np

from stridekit._engine import control
from stridekit._engine.runtime import cache, pool, system
from stridekit.ops._support.arguments import integer
from stridekit.ops._support.boxes import forget_plans

DEFAULT_THREADS_AT_MOST = 16  # By default a call uses no more threads than this, however many cores there are.
DEFAULT_CACHE_AT_MOST = 256 << 20  # By default the memory cache holds no more bytes than this.
DEFAULT_CACHE_DIVISOR = 16  # By default the memory cache also holds no more than the usable memory divided by this.


def get_num_threads() -> int:
    """Return how many threads a large call may use, the caller's included."""
    return pool.get_thread_limit()


def set_num_threads(n: SupportsIndex) -> None:
    """Set how many threads a large call may use, for the whole process. More than 256 count as 256.

    Examples
    --------
    >>> before = sk.get_num_threads()
    >>> sk.set_num_threads(1)
    >>> sk.get_num_threads()
    1
    >>> sk.set_num_threads(before)
    """
    count = integer(n, "set_num_threads: n")
    if count < 1:
        raise ValueError(f"set_num_threads: n is {count}, but it must be 1 or more")
    pool.set_thread_limit(min(count, sys.maxsize))


def set_memory_cache_limit(nbytes: SupportsIndex) -> None:
    """Set how many bytes of freed results are kept for use by new ones. 0 turns the cache off."""
    limit = integer(nbytes, "set_memory_cache_limit: nbytes")
    if limit < 0:
        raise ValueError(f"set_memory_cache_limit: nbytes is {limit}, but it must be 0 or more")
    cache.set_cache_limit(min(limit, sys.maxsize))


def release_memory() -> None:
    """Give the memory that is kept from freed results back to the system."""
    forget_plans()
    cache.empty_cache()


def show_config() -> None:
    """Print the versions, the instruction set, the threads and the state of the memory cache."""
    from stridekit import __version__

    cached, limit = cache.cache_state()
    print(f"stridekit {__version__}, NumPy {np.__version__}, Python {sys.version.split()[0]}")
    print(f"instruction set: {control.current_isa()} (this CPU runs {', '.join(control.available_isas())})")
    print(f"threads: {get_num_threads()}")
    print(f"memory cache: {cached} of {limit} bytes")


def _from_environment(name: str, apply: Callable[[str], None], expected: str) -> bool:
    """Pass an environment variable to `apply` if it is set, and return whether it is."""
    value = os.environ.get(name, "").strip()
    if value:
        try:
            apply(value)
        except ValueError:
            raise ValueError(f"{name} is {value!r}, but it must be {expected}") from None
    return bool(value)


def _default_threads() -> int:
    """Return the first number in OMP_NUM_THREADS if there is one, or else a number that suits the usable cores."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost):  # The variable is OpenMP's, so a value that we cannot use is no error.
        return int(outermost)
    return min(system.usable_cores(), DEFAULT_THREADS_AT_MOST)


def _configure() -> None:
    """Give each setting its first value, from the environment or by default."""
    isas = control.available_isas()
    known = f"an instruction set that this CPU runs: {', '.join(isas)}"
    if not _from_environment("STRIDEKIT_ISA", lambda name: control.use_isa(name.lower()), known):
        control.use_isa(isas[-1])
    set_num_threads(_default_threads())
    set_memory_cache_limit(min(system.usable_memory() // DEFAULT_CACHE_DIVISOR, DEFAULT_CACHE_AT_MOST))
    _from_environment("STRIDEKIT_NUM_THREADS", lambda n: set_num_threads(int(n)), "a number of threads, 1 or more")
    pool.expect_data_loader()
    _from_environment("STRIDEKIT_MEMORY_CACHE_LIMIT", lambda n: set_memory_cache_limit(int(n)), "a number of bytes")
    with contextlib.suppress(ImportError):  # threadpoolctl is optional, and takes no registrations before 3.2.
        import stridekit._threadpoolctl  # noqa: F401


_configure()
