"""Quick tests of whether views share memory. They settle nearly every call, and leave the rest to sharing.py.

A test may wrongly answer yes, which costs a copy or refuses an `out`. It never wrongly answers no.
"""

import itertools

from stridekit._view import View, bounds_meet, mapping_of
from stridekit.ops._support import sharing

_MOST_VIEWS_TESTED_IN_PAIRS = 8  # Up to this many views, testing every pair is quicker than sorting them by address.


def overlaps(first: View, second: View) -> bool:
    """Return whether two views on one backend may share a byte."""
    backend = first.backend
    if not backend.on_host:
        return first.memory is None or second.memory is None or first.memory is second.memory
    if bounds_meet(first, second):
        return sharing.share_memory(first, second)
    if mapping_of(first.array) is None or mapping_of(second.array) is None:
        return False
    return sharing.share_a_file(first, second)


def overlaps_itself(view: View) -> bool:
    """Return whether two elements of one view may share a byte."""
    return not view.is_nested() and sharing.repeats_bytes(view)


def overlapping_pair(views: list[View]) -> tuple[int, int] | None:
    """Return the positions in the list of two views that overlap, or `None` if no two do."""
    if views and not views[0].backend.on_host:
        return sharing.overlapping_pair(views)
    if len(views) > _MOST_VIEWS_TESTED_IN_PAIRS:
        return None if lie_apart(views) else sharing.overlapping_pair(views)
    for later in range(len(views)):
        for place in range(later):
            # `overlaps` also answers yes for memory maps whose files are unknown. The slower second test does not.
            if overlaps(views[place], views[later]) and sharing.overlapping_pair([views[place], views[later]]):
                return place, later
    return None


def lie_apart(views: list[View]) -> bool:
    """Return whether no two views' address ranges meet, and no view lies in a memory map."""
    for view in views:
        if mapping_of(view.array) is not None:
            return False
    spans = sorted([view.addresses for view in views])
    return all(before[1] <= after[0] for before, after in itertools.pairwise(spans))
