"""Defines `accelerate`, which keeps NumPy hooked while it is enabled or any of its blocks is open."""

import atexit
import contextlib
from typing import Any

from stridekit import _accelerate
from stridekit._locks import fork_safe_lock

_lock = fork_safe_lock()
_blocks = 0  # This many blocks are open, in all threads together.
_is_enabled = False  # This says whether `enable` has been called since the last `disable`.


class accelerate(contextlib.ContextDecorator):
    """Make NumPy itself run its large calls on stridekit's kernels and threads, in everyone's code.

    It is a context manager and a decorator. It holds for the whole process until the last block has ended, whichever
    threads the blocks are in. Values, dtypes, strides, warnings and errors stay NumPy's.

    Parameters
    ----------
    profile
        With `True`, the block gives a profile of its large calls. Print it for a table, or iterate over it for rows
        that have `file`, `line`, `call`, `count`, `bytes`, `seconds`, `taken` and `reason`.

    Raises
    ------
    RuntimeError
        On entry, if NumPy's internals are not as expected. Nothing has been changed then.

    Examples
    --------
    >>> volume = np.zeros((64, 64, 64), ">i2", order="F")
    >>> with sk.accelerate(profile=True) as profile:
    ...     volume.astype("float32", order="C").strides
    (16384, 256, 4)
    >>> [(row.call, row.taken) for row in profile]
    [('x.astype', True)]
    """

    def __init__(self, *, profile: bool = False) -> None:
        self._profile: Any = None
        if profile:
            with _lock:
                from stridekit._accelerate.profiles import Profile

            self._profile = Profile()

    def __enter__(self) -> Any:
        with _lock:
            _change(_blocks + 1, _is_enabled)
            if self._profile is not None:
                _accelerate.OPEN_PROFILES.append(self._profile)
        return self._profile

    def __exit__(self, *exception: object) -> None:
        with _lock:
            if self._profile in _accelerate.OPEN_PROFILES:
                _accelerate.OPEN_PROFILES.remove(self._profile)
            _change(max(_blocks - 1, 0), _is_enabled)

    @staticmethod
    def enable() -> None:
        """Turn it on until `disable`, as in a notebook or a worker's initializer. A second call changes nothing."""
        with _lock:
            _change(_blocks, True)

    @staticmethod
    def disable() -> None:
        """Undo `enable`. A block that is open keeps it on until that block ends."""
        with _lock:
            _change(_blocks, False)

    @staticmethod
    def is_enabled() -> bool:
        """Return whether it is on, by `enable` or by a block."""
        return _is_enabled or _blocks > 0


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for ``%load_ext stridekit``."""
    accelerate.enable()


def unload_ipython_extension(shell: object) -> None:
    """IPython calls this for ``%unload_ext stridekit``."""
    accelerate.disable()


def _change(blocks: int, is_enabled: bool) -> None:
    """Go to a new state, and hook or unhook NumPy to suit it. The caller holds the lock.

    The lock covers the imports too, since a child that was forked halfway through one would wait for it for ever.
    """
    global _blocks, _is_enabled
    if (is_enabled or blocks > 0) != accelerate.is_enabled():
        from stridekit._accelerate.hooks import hook, unhook

        if accelerate.is_enabled():
            unhook()
        else:
            hook(_accelerate.LEAST_BYTES)
    _blocks = blocks
    _is_enabled = is_enabled


@atexit.register
def _turn_off() -> None:
    """Unhook NumPy for good, since finalizers may use it after our modules have been torn down."""
    with _lock:
        _change(0, False)
