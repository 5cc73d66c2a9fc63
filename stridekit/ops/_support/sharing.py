"""Exact tests of whether views share memory, for views whose address ranges meet or that lie in memory maps."""

import contextlib
import itertools
from typing import Any

import numpy as np

from stridekit._view import View, bounds_meet, host_view, mapping_of
from stridekit.ops._support.mappings import have_other_files, place_in_file

_MOST_WORK: Any = 10**5  # NumPy's exact test gives up after this many steps, which take some milliseconds.
_ORIGIN = np.zeros(1, np.uint8)  # This array lends an address to views whose elements are never read.
_PAST_NULL = 4096  # Positions in a file are raised by this, since NumPy takes the address 0 for a request to allocate.
_MOST_PERIODS = 8  # `_suspect_groups` tries this many strides before it leaves the views to be tested in pairs.


def share_memory(first: View, second: View) -> bool:
    """Return whether two views of NumPy arrays share a byte. The answer is yes if it takes too long to find."""
    try:
        return np.shares_memory(first.distinct().numpy(), second.distinct().numpy(), max_work=_MOST_WORK)
    except np.exceptions.TooHardError:
        return True


def share_a_file(first: View, second: View) -> bool:
    """Return whether two views of memory maps, whose addresses do not meet, may show the same byte of a file."""
    try:
        (file, first), (other_file, second) = _in_file(first), _in_file(second)
    except OSError:
        is_one_map = mapping_of(first.array) is mapping_of(second.array)
        return not (is_one_map or have_other_files(first.array, second.array))
    return file == other_file and bounds_meet(first, second) and share_memory(first, second)


def repeats_bytes(view: View) -> bool:
    """Return whether two elements of one view share a byte.

    If two do, there is a first dim in which their indices differ. Moving both alike keeps them overlapping, so one can
    be taken to have index 0 in that dim, and both to have index 0 in the dims before it. Each round tests one such dim.
    """
    rest = host_view(_ORIGIN, None).retyped(np.dtype(f"V{view.itemsize}")).restrided(view.shape, view.strides)
    while rest.ndim:
        if share_memory(rest.selected(0, 0), rest.sliced(0, 1, rest.extent(0) - 1)):
            return True
        rest = rest.selected(0, 0)
    return False


def overlapping_pair(views: list[View]) -> tuple[int, int] | None:
    """Return the positions in the list of two views that overlap, or `None` if no two do.

    On a device, two views count as overlapping if they are of the same array.
    """
    by_storage: dict[Any, dict[int, View]] = {}
    on_host = views[0].backend.on_host
    for place, view in enumerate(views):
        if view.count():
            storage: Any = None if on_host else id(view.array)
            if on_host and mapping_of(view.array) is not None:
                with contextlib.suppress(OSError):
                    storage, view = _in_file(view)
            by_storage.setdefault(storage, {})[place] = view
    for views_by_place in by_storage.values():
        places = list(views_by_place)
        if not on_host:
            if len(places) > 1:
                return places[0], places[1]
            continue
        for group in _suspect_groups(list(views_by_place.values())):
            for one, other in itertools.combinations([places[number] for number in group], 2):
                first = views_by_place[one]
                second = views_by_place[other]
                if bounds_meet(first, second) and share_memory(first, second):
                    return one, other
    return None


def _in_file(view: View) -> tuple[Any, View]:
    """Return a view's file or `None`, and the view moved so that its addresses stand for positions in that file.

    The moved view must not be read.
    """
    mapping = mapping_of(view.array)
    file, shift = (None, 0) if mapping is None or not view.count() else place_in_file(mapping)
    return file, view.restrided(view.shape, view.strides, shift + _PAST_NULL) if file else view


def _suspect_groups(views: list[View]) -> list[list[int]]:
    """Return groups of positions in `views`, such that only views within one group can overlap.

    The views are first split by their address ranges. Those whose ranges meet are split by their addresses modulo the
    longest stride, then modulo the next, and so on. This separates the columns or tiles of one array without testing
    every pair. A group of one view is left out.
    """
    lows, highs = np.fromiter(itertools.chain.from_iterable(v.addresses for v in views), np.int64).reshape(-1, 2).T
    groups = _split_groups(np.zeros(len(views), int), lows, highs)
    if groups.max() + 1 == len(views):
        return []
    layouts: dict[Any, int] = {}
    kinds = np.array([layouts.setdefault((view.shape, view.strides, view.itemsize), len(layouts)) for view in views])
    periods = sorted({abs(step) for _, strides, _ in layouts for step in strides if step}, reverse=True)
    for period in periods[:_MOST_PERIODS]:
        origins = np.full(len(views), lows.max())
        np.minimum.at(origins, groups, lows)
        starts = (lows - origins[groups]) % period
        ends = starts + np.array([_width_within(period, *layout) for layout in layouts])[kinds]
        # A group cannot be split by this period if one of its views wraps around the period's end.
        wraps = np.isin(groups, groups[ends > period])
        groups = _split_groups(_split_groups(groups, np.where(wraps, 0, starts), ends), lows, highs)
        if groups.max() + 1 == len(views):
            return []
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum())
    return [group.tolist() for group in members if len(group) > 1]


def _width_within(period: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int:
    """Return how many bytes a view spans if addresses are taken modulo `period`, where its multiples add nothing."""
    return itemsize + sum(abs(step) * (n - 1) for n, step in zip(shape, strides, strict=True) if step % period)


def _split_groups(groups: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return a new group number for each interval, after splitting each group at every gap between its intervals."""
    # The sort is stable, so an end comes before a start at the same place.
    order = np.lexsort((np.concatenate([np.maximum(ends, starts + 1), starts]), np.tile(groups, 2)))
    opens = order >= len(groups)
    # An interval begins a new group if no other is open when it starts.
    is_first = opens & (np.where(opens, 1, -1).cumsum() == 1)
    parted = np.empty_like(groups)
    parted[order[opens] - len(groups)] = is_first.cumsum()[opens] - 1
    return parted
