"""Filling an array with runs of another array's elements, as padding and rolling do.

A *run* is (start, count, step): it takes `count` indices of the source along one dim. A run whose start is `None`
holds a constant instead. A *cut* is (dim, runs): the runs fill that dim of the target one after another, and begin
again if they end before the dim does.
"""

from typing import Any, TypeAlias

from stridekit._primitives import parts
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.results import destination, driver_for, materialize

Run: TypeAlias = tuple[Any, int, int]
Cut: TypeAlias = tuple[int, list[Run]]

_MOST_CUTS_PER_PASS = 5  # More cuts than this take several passes, since each cut multiplies the number of pieces.
_FEWEST_FOLDED_PERIODS = 4  # A period that comes this often is listed once, and `fill` repeats it along a new dim.


def padded_runs(extent: int, before: int, after: int, mode: str) -> list[Run]:
    """Return the runs that pad a dim with `before` and `after` elements. A negative margin crops the dim instead.

    As in PyTorch, "wrap" repeats what the crop has left, and the other modes look at the whole dim.
    """
    length = before + extent + after
    first = max(-before, 0)
    kept = max(extent - first - max(-after, 0), 0)
    body = (first if kept else 0, kept, 1)
    lead = min(max(before, 0), length)
    if mode == "constant":
        return [(None, lead, 0), body, (None, length - lead - kept, 0)]
    if mode == "edge" or extent == 1:
        return [(0, lead, 0), body, (extent - 1, length - lead - kept, 0)]
    if mode == "wrap":
        return periodic_runs([body], lead, length)
    way_back = (extent - 1, extent, -1) if mode == "symmetric" else (extent - 2, extent - 2, -1)
    return periodic_runs([(0, extent, 1), way_back], before, length)


def periodic_runs(period: list[Run], lead: int, length: int) -> list[Run]:
    """Return runs that fill `length` indices by repeating `period`, such that one period begins at index `lead`.

    If the period comes many times, the runs cover only one period's length, since a cut repeats its runs.
    """
    size = length_of(period)
    skipped = -lead % size
    remaining = length if length // _FEWEST_FOLDED_PERIODS < size else size
    runs = []
    while remaining:
        for start, count, step in period:
            run_length = min(count - skipped, remaining)
            if run_length > 0:
                runs.append((start + skipped * step, run_length, step))
                remaining -= run_length
            skipped = max(skipped - count, 0)
    return runs


def length_of(runs: list[Run]) -> int:
    length = 0
    for _, count, _ in runs:
        length += count
    return length


def assemble(target: View, source: View, cuts: list[Cut], constant: View | None) -> None:
    """Fill `target` from `source` as the cuts say.

    `target` must not be empty, and must have the extents of `source` along the dims that are not cut.
    """
    if len(cuts) > 1 and not target.is_contiguous():  # The dim with the longest stride is cut first.
        cuts = [cut for _, cut in sorted([(-abs(target.stride(cut[0])), cut) for cut in cuts])]
    if len(cuts) > _MOST_CUTS_PER_PASS and constant is None:
        like = target
        for cut in cuts[:_MOST_CUTS_PER_PASS]:
            like = like.repeated(cut[0], source.extent(cut[0]))
        stage = destination(like, source.dtype, None, source)
        assemble(stage, source, cuts[_MOST_CUTS_PER_PASS:], None)
        source = stage
        cuts = cuts[:_MOST_CUTS_PER_PASS]
    fill(target, source, cuts, constant)


def fill(target: View, source: View, cuts: list[Cut], constant: Any) -> None:
    """Apply the cuts one inside another. The innermost cut is a join, which writes narrow pieces in one pass."""
    if not cuts:
        driver_for(target).move(target, source, None)
        return
    dim, runs = cuts[0]
    size = length_of(runs)
    done = 0
    pieces = []
    if size < target.extent(dim):  # The whole repeats of the runs are written at once, as one more dim.
        times = target.extent(dim) // size
        periods = target.sliced(dim, 0, size).inserted(target.ndim, times, size * target.stride(dim))
        fill(periods, source.inserted(source.ndim, times), cuts, constant)
        target = target.sliced(dim, times * size, target.extent(dim) % size)
    for start, count, step in runs:
        count = min(count, target.extent(dim) - done)
        if not count:
            continue
        slot = target.sliced(dim, done, count)
        piece = constant.spread(slot, 0) if start is None else source.sliced(dim, start, count, step)
        done += count
        if len(cuts) == 1:
            pieces.append(piece)
        else:
            fill(slot, piece, [] if start is None else cuts[1:], constant)
    if pieces:
        driver_for(target).copy(parts(target, dim, pieces, True), None)


def flattened(view: View) -> View:
    """Return a 1-D view of the elements in C order. They are copied first if no single stride reaches them all."""
    flat = view.reshaped((view.count(),))
    return flattened(view_of(materialize(view, None))) if flat is None else flat
