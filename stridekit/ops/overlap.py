"""Whether views share memory. A yes that is wrong would cost a copy or refuse an `out`; a no is never wrong."""

import itertools
from typing import Any

import numpy as np

from stridekit._view import View, bounds_meet, host_view

_WORK: Any = 10**5  # What NumPy's exact test may spend: some milliseconds at most.
_ORIGIN = np.zeros(1, np.uint8)


def overlaps(first: View, second: View) -> bool:
    backend = first.backend
    if backend.on_host:
        return bounds_meet(first, second) and _share_memory(first, second)
    return first.memory is None or second.memory is None or first.memory is second.memory


def overlaps_itself(view: View) -> bool:
    if view.is_nested():
        return False
    # Two elements that meet differ first in some dim; slide them to index 0 of it and of those before it.
    rest = host_view(_ORIGIN, None).retyped(np.dtype(f"V{view.itemsize}")).restrided(view.shape, view.strides)
    while rest.ndim:
        if _share_memory(rest.selected(0, 0), rest.sliced(0, 1, rest.extent(0) - 1)):
            return True
        rest = rest.selected(0, 0)
    return False


def overlapping_pair(views: list[View]) -> tuple[int, int] | None:
    """The places in the list of two views that overlap, if there are any."""
    places = [place for place, view in enumerate(views) if view.count()]
    if len(places) < 2:
        return None
    if not views[0].backend.on_host:
        first_with: dict[int, int] = {}
        for place in places:
            if first_with.setdefault(id(views[place].array), place) != place:
                return first_with[id(views[place].array)], place
        return None
    spans = sorted([(*views[place].addresses, place) for place in places])
    if _in_order(spans):
        return None
    for period in views[places[0]].strides:
        if period and _apart_within(abs(period), spans, views):
            return None
    for position, (_, high, place) in enumerate(spans):
        for later in range(position + 1, len(spans)):
            low, _, other = spans[later]
            if low >= high:
                break
            if overlaps(views[place], views[other]):
                return min(place, other), max(place, other)
    return None


def _apart_within(period: int, spans: list[tuple[int, int, int]], views: list[View]) -> bool:
    """Whether each view keeps to its own part of a period, as columns do. It spares them a test for each pair."""
    slots = []
    for low, _, place in spans:
        view = views[place]
        start = (low - spans[0][0]) % period
        within = [abs(step) * (n - 1) for n, step in zip(view.shape, view.strides, strict=True) if step % period]
        slots.append((start, start + sum(within) + view.itemsize))
    return _in_order([*sorted(slots), (period, period)])


def _in_order(spans: list[Any]) -> bool:
    return all([before[1] <= after[0] for before, after in itertools.pairwise(spans)])


def _share_memory(first: View, second: View) -> bool:
    try:
        return np.shares_memory(first.distinct().numpy(), second.distinct().numpy(), max_work=_WORK)
    except np.exceptions.TooHardError:
        return True
