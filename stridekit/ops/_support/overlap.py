"""Whether views share memory. A yes that is wrong would cost a copy or refuse an `out`; a no is never wrong.

These are the quick answers, which settle nearly every call. `sharing` has the exact ones.
"""

import itertools

from stridekit._view import View, bounds_meet, mapping_of
from stridekit.ops._support import sharing

_FEW = 8  # Views that are sooner tested pair by pair.


def overlaps(first: View, second: View) -> bool:
    backend = first.backend
    if not backend.on_host:
        return first.memory is None or second.memory is None or first.memory is second.memory
    if bounds_meet(first, second):
        return sharing.share_memory(first, second)
    if mapping_of(first.array) is None or mapping_of(second.array) is None:
        return False
    return sharing.share_a_file(first, second)


def overlaps_itself(view: View) -> bool:
    return not view.is_nested() and sharing.repeats_bytes(view)


def overlapping_pair(views: list[View]) -> tuple[int, int] | None:
    """The places in the list of two views that overlap, if there are any."""
    if views and not views[0].backend.on_host:
        return sharing.overlapping_pair(views)
    if len(views) > _FEW:
        return None if lie_apart(views) else sharing.overlapping_pair(views)
    for later in range(len(views)):
        for place in range(later):
            # The second test is slower, but leaves out maps that only may show the same bytes.
            if overlaps(views[place], views[later]) and sharing.overlapping_pair([views[place], views[later]]):
                return place, later
    return None


def lie_apart(views: list[View]) -> bool:
    """Whether each has a stretch of memory to itself, which is no map of a file."""
    for view in views:
        if mapping_of(view.array) is not None:
            return False
    spans = sorted([view.addresses for view in views])
    return all(before[1] <= after[0] for before, after in itertools.pairwise(spans))
