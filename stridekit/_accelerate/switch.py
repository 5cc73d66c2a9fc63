"""Defines `accelerate`, which keeps NumPy hooked for as long as any of its blocks is open."""

import atexit
import contextlib

from stridekit import _accelerate
from stridekit._locks import fork_safe_lock

_lock = fork_safe_lock()
_depth = 0  # This many blocks are open, in all threads together.


class accelerate(contextlib.ContextDecorator):
    """Make NumPy itself run large copies, casts, joins, gathers and writes on stridekit's kernels, in everyone's code.

    It is a context manager and a decorator. It holds for the whole process until the last block has ended, whichever
    threads the blocks are in. Values, dtypes, strides, warnings and errors stay NumPy's.

    Raises
    ------
    RuntimeError
        On entry, if NumPy's internals are not as expected. Nothing has been changed then.

    Examples
    --------
    >>> volume = np.zeros((64, 64, 64), ">i2", order="F")
    >>> with sk.accelerate():
    ...     volume.astype("float32", order="C").strides
    (16384, 256, 4)
    """

    def __enter__(self) -> None:
        global _depth
        with _lock:
            if not _depth:
                # The lock covers the import, since a child that was forked halfway through would wait for it for ever.
                from stridekit._accelerate.hooks import hook

                hook(_accelerate.LEAST_BYTES)
            _depth += 1

    def __exit__(self, *exception: object) -> None:
        _leave(1)


def _leave(blocks: int) -> None:
    """End this many open blocks, and unhook NumPy if none is left."""
    global _depth
    with _lock:
        if 0 < _depth <= blocks:
            from stridekit._accelerate.hooks import unhook

            unhook()
        _depth = max(_depth - blocks, 0)


atexit.register(lambda: _leave(_depth))  # Finalizers may use NumPy after our modules have been torn down.
