"""The exact tests of whether views share memory, for those whose bounds meet or that lie in memory maps."""

import contextlib
import itertools
from typing import Any

import numpy as np

from stridekit._view import View, bounds_meet, host_view, mapping_of
from stridekit.ops._support.mappings import have_other_files, place_in_file

_WORK: Any = 10**5  # What NumPy's exact test may spend: some milliseconds at most.
_ORIGIN = np.zeros(1, np.uint8)
_PAST_NULL = 4096  # NumPy takes the address 0 for a request to allocate.
_MOST_PERIODS = 8


def share_memory(first: View, second: View) -> bool:
    try:
        return np.shares_memory(first.distinct().numpy(), second.distinct().numpy(), max_work=_WORK)
    except np.exceptions.TooHardError:
        return True


def share_a_file(first: View, second: View) -> bool:
    """Whether views of memory maps, at addresses that do not meet, may show a byte of one file."""
    try:
        (file, first), (other_file, second) = _in_file(first), _in_file(second)
    except OSError:
        is_one_map = mapping_of(first.array) is mapping_of(second.array)
        return not (is_one_map or have_other_files(first.array, second.array))
    return file == other_file and bounds_meet(first, second) and share_memory(first, second)


def repeats_bytes(view: View) -> bool:
    # Two elements that meet differ first in some dim; slide them to index 0 of it and of those before it.
    rest = host_view(_ORIGIN, None).retyped(np.dtype(f"V{view.itemsize}")).restrided(view.shape, view.strides)
    while rest.ndim:
        if share_memory(rest.selected(0, 0), rest.sliced(0, 1, rest.extent(0) - 1)):
            return True
        rest = rest.selected(0, 0)
    return False


def overlapping_pair(views: list[View]) -> tuple[int, int] | None:
    by_storage: dict[Any, dict[int, View]] = {}
    on_host = views[0].backend.on_host
    for place, view in enumerate(views):
        if view.count():
            storage: Any = None if on_host else id(view.array)
            if on_host and mapping_of(view.array) is not None:
                with contextlib.suppress(OSError):
                    storage, view = _in_file(view)
            by_storage.setdefault(storage, {})[place] = view
    for held in by_storage.values():
        places = list(held)
        for group in _entangled(list(held.values())) if on_host else [list(range(len(places)))]:
            for one, other in itertools.combinations([places[number] for number in group], 2):
                if not on_host or (bounds_meet(held[one], held[other]) and share_memory(held[one], held[other])):
                    return one, other
    return None


def _in_file(view: View) -> tuple[Any, View]:
    """A view's file or `None`, and the view with positions in that file for addresses. It must not be read."""
    mapping = mapping_of(view.array)
    file, shift = (None, 0) if mapping is None or not view.count() else place_in_file(mapping)
    return file, view.restrided(view.shape, view.strides, shift + _PAST_NULL) if file else view


def _entangled(views: list[View]) -> list[list[int]]:
    """The groups of views that may overlap. There are none if each keeps to a box of its own, as columns or tiles do.

    Views whose spans meet are parted by where they lie within the longest stride, those that still meet by where they
    lie within the next, and so on.
    """
    lows, highs = np.fromiter(itertools.chain.from_iterable(v.addresses for v in views), np.int64).reshape(-1, 2).T
    groups = _parted(np.zeros(len(views), int), lows, highs)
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
        wraps = np.isin(groups, groups[ends > period])
        groups = _parted(_parted(groups, np.where(wraps, 0, starts), ends), lows, highs)
        if groups.max() + 1 == len(views):
            return []
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum())
    return [group.tolist() for group in members if len(group) > 1]


def _width_within(period: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> int:
    return itemsize + sum(abs(step) * (n - 1) for n, step in zip(shape, strides, strict=True) if step % period)


def _parted(groups: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """New numbers for the groups, each cut wherever none of its intervals reaches across."""
    # The sort is stable, so an end comes before a start at the same place.
    order = np.lexsort((np.concatenate([np.maximum(ends, starts + 1), starts]), np.tile(groups, 2)))
    opens = order >= len(groups)
    is_first = opens & (np.where(opens, 1, -1).cumsum() == 1)
    parted = np.empty_like(groups)
    parted[order[opens] - len(groups)] = is_first.cumsum()[opens] - 1
    return parted
