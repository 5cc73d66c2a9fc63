"""Where a memory map lies in its file, since two maps can show the same bytes at different addresses."""

import mmap
import os
import sys
import weakref
from typing import Any

import numpy as np

_known: weakref.WeakKeyDictionary[mmap.mmap, tuple[int, Any, int]] = weakref.WeakKeyDictionary()


def place_in_file(mapping: mmap.mmap) -> tuple[Any, int]:
    """What stands for the file, and what to add to an address to get a position in it.

    The file is `None` for memory that has none. An `OSError` says that the system does not tell.
    """
    address = np.frombuffer(mapping, np.uint8).ctypes.data
    known = _known.get(mapping)
    if known is None or known[0] != address:  # A map moves when it is resized.
        known = _known[mapping] = (address, *_look_up(address))
    return known[1:]


def have_other_files(first: Any, second: Any) -> bool:
    """Whether two arrays come from `np.memmap`s whose names show that, for where the system does not tell."""
    try:
        one, other = os.stat(_file_name(first)), os.stat(_file_name(second))
    except OSError:
        return False
    return bool(one.st_ino and other.st_ino) and not os.path.samestat(one, other)  # 0 stands for unknown.


def _file_name(array: Any) -> Any:
    while array is not None and not isinstance(array, np.memmap):
        array = getattr(array, "base", None)
    return getattr(array, "filename", None) or ""


def _look_up(address: int) -> tuple[Any, int]:
    """Only the system knows: a map need not have a name, and a file may have several."""
    if sys.platform != "linux":
        raise OSError("only Linux tells which file a map shows")
    with open("/proc/self/maps", "rb") as regions:
        for region in regions:
            span, _, position, device, inode = region.split()[:5]
            start, end = (int(edge, 16) for edge in span.split(b"-"))
            if start <= address < end and int(inode):
                return (device, inode), int(position, 16) - start
    return None, 0
