"""Filling an array with runs of another's elements.

A run along a dim is (start, count, step), and one that starts at `None` holds a constant. A cut is (dim, runs): they
fill that dim of the target, and begin again if they end before it does.
"""

from typing import Any, TypeAlias

from stridekit._primitives import parts
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.results import destination, driver_for, materialize

Run: TypeAlias = tuple[Any, int, int]
Cut: TypeAlias = tuple[int, list[Run]]

_MOST_CUTS = 5  # At a time, since each one multiplies the number of pieces.


def padded_runs(extent: int, before: int, after: int, mode: str) -> list[Run]:
    """Return the runs of a dim with margins, of which a negative one crops.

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
    """Runs for `length` places in which a period begins at `lead`. If it comes many times, they give it once."""
    size = length_of(period)
    skipped, left, runs = -lead % size, length if length // 4 < size else size, []
    while left:
        for start, count, step in period:
            taken = min(count - skipped, left)
            if taken > 0:
                runs.append((start + skipped * step, taken, step))
                left -= taken
            skipped = max(skipped - count, 0)
    return runs


def length_of(runs: list[Run]) -> int:
    length = 0
    for _, count, _ in runs:
        length += count
    return length


def assemble(target: View, source: View, cuts: list[Cut], constant: View | None) -> None:
    """Fill a `target` that is not empty. It has the extents of `source` in the dims that are not cut."""
    if len(cuts) > 1 and not target.is_contiguous():  # Outermost first.
        cuts = [cut for _, cut in sorted([(-abs(target.stride(cut[0])), cut) for cut in cuts])]
    if len(cuts) > _MOST_CUTS and constant is None:
        like = target
        for cut in cuts[:_MOST_CUTS]:
            like = like.repeated(cut[0], source.extent(cut[0]))
        stage = destination(like, source.dtype, None, source)
        assemble(stage, source, cuts[_MOST_CUTS:], None)
        source, cuts = stage, cuts[:_MOST_CUTS]
    fill(target, source, cuts, constant)


def fill(target: View, source: View, cuts: list[Cut], constant: Any) -> None:
    """Cut along each dim in turn. The innermost cut is a join, which writes narrow pieces in one pass."""
    if not cuts:
        driver_for(target).move(target, source, None)
        return
    dim, runs = cuts[0]
    size, done, pieces = length_of(runs), 0, []
    if size < target.extent(dim):  # The repeats become one more dim.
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
    """In 1-D, by way of a copy if no stride can do it."""
    flat = view.reshaped((view.count(),))
    return flattened(view_of(materialize(view, None))) if flat is None else flat
