"""Telling our own errors from those that the program's code raises in the middle of one of our calls.

That code may be a signal handler, a callback of `np.errstate`, or an argument's `__index__` or `__array__`. It can
raise any type, so the type says nothing. But its frame is in the traceback.
"""

from collections.abc import Iterable
from typing import Any

_OWN_PACKAGES = frozenset({"stridekit", "numpy", "ast", "contextlib"})  # NumPy parses the names of dtypes with `ast`.


def is_foreign(error: BaseException, primitives: Iterable[Any] = ()) -> bool:
    """Return whether a caught error has come through the program's code.

    An error from one of a backend's `primitives` counts as ours, though those are defined in another package.
    """
    entry = error.__traceback__
    while entry is not None:
        frame = entry.tb_frame
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _OWN_PACKAGES:
            return frame.f_code not in [getattr(primitive, "__code__", None) for primitive in primitives]
        entry = entry.tb_next
    return False


def raise_if_foreign(error: BaseException) -> None:
    """Raise an error again if it is the program's. An `except` clause calls this before it drops or rewords one."""
    if is_foreign(error):
        raise error
