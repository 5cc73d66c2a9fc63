"""Finding where a memory map lies in its file, since two maps can show the same bytes at different addresses."""

import mmap
import os
import sys
import weakref
from typing import Any

import numpy as np

# Each map that has been looked up has an entry with its address then, its file, and its shift.
_known: weakref.WeakKeyDictionary[mmap.mmap, tuple[int, Any, int]] = weakref.WeakKeyDictionary()


def place_in_file(mapping: mmap.mmap) -> tuple[Any, int]:
    """Return a key for a map's file, and the shift that turns an address in the map into a position in that file.

    The key is `None` for a map that has no file. An `OSError` is raised if the system does not tell.
    """
    address = np.frombuffer(mapping, np.uint8).ctypes.data
    known = _known.get(mapping)
    if known is None or known[0] != address:  # A map moves when it is resized.
        known = _known[mapping] = (address, *_look_up(address))
    return known[1:]


def have_other_files(first: Any, second: Any) -> bool:
    """Return whether two arrays come from `np.memmap`s whose file names lead to different files.

    This test serves on systems where `place_in_file` fails.
    """
    try:
        one = os.stat(_file_name(first))
        other = os.stat(_file_name(second))
    except OSError:
        return False
    return bool(one.st_ino and other.st_ino) and not os.path.samestat(one, other)  # An inode of 0 is unknown.


def _file_name(array: Any) -> Any:
    """Return the file name of the `np.memmap` that an array comes from, or "" if there is none."""
    while array is not None and not isinstance(array, np.memmap):
        array = getattr(array, "base", None)
    return getattr(array, "filename", None) or ""


def _look_up(address: int) -> tuple[Any, int]:
    """Ask the system for the file and the shift at an address.

    File names would not do, since a map need not have one and a file may have several.
    """
    if sys.platform != "linux":
        raise OSError("only Linux tells which file a map shows")
    with open("/proc/self/maps", "rb") as regions:
        for region in regions:
            span, _, position, device, inode = region.split()[:5]
            start, end = (int(edge, 16) for edge in span.split(b"-"))
            if start <= address < end and int(inode):
                return (device, inode), int(position, 16) - start
    return None, 0
