"""Following a mask of any strides. The kernels need its flags side by side, so it is copied one slab at a time."""

from collections.abc import Iterator

from stridekit._engine.control import is_explaining
from stridekit._kernels import MarkedElements, allocate, move
from stridekit._view import View, host_view

_SLAB_FLAGS = 1 << 20  # A slab has at most this many flags.


def marked(spread: View, mask: View) -> "MarkedElements | MarkedSlabs":
    """Count the true flags of a mask over the first dims of `spread`, and return an object that can follow them."""
    if mask.is_contiguous():
        return MarkedElements(spread, mask)
    if is_explaining():  # The kernels copy nothing for `explain`, but the count must be right.
        return MarkedElements(spread, host_view(mask.numpy().copy(), None))
    if mask.count() > _SLAB_FLAGS:
        return MarkedSlabs(spread, mask)
    flags = allocate(mask.dense(mask.dtype, None), False)
    move(flags, mask)
    return MarkedElements(spread, flags)


class MarkedSlabs:
    """Does what `MarkedElements` does, for a large mask that is not contiguous."""

    def __init__(self, spread: View, mask: View) -> None:
        self._spread = spread
        self._mask = mask
        flags = _in_memory_order(mask)
        self.total: int = sum(marked(slab, slab).total for slab, _ in _slabs(flags, flags))

    def move(self, packed: View, unpacks: bool) -> None:
        for marks, part, _ in self._parts(packed):
            marks.move(part, unpacks)

    def list_indices(self, indices: View, whole: View, flags_before: int) -> None:
        for marks, part, start in self._parts(indices):
            marks.list_indices(part, whole, flags_before + start)

    def _parts(self, packed: View) -> Iterator[tuple["MarkedElements | MarkedSlabs", View, int]]:
        """For each slab, yield its marks, its part of `packed`, and the number of flags that come before it."""
        done = 0
        flags_before = 0
        for spread, mask in _slabs(self._spread, self._mask):
            marks = marked(spread, mask)
            if marks.total > self.total - done:
                raise ValueError("the mask changed during the call")
            yield marks, packed.sliced(0, done, marks.total), flags_before
            done += marks.total
            flags_before += mask.count()


def _in_memory_order(mask: View) -> View:
    """Return the same flags in the order in which they lie in memory, which is the quickest for counting them."""
    for dim in range(mask.ndim):
        if mask.stride(dim) < 0:
            mask = mask.sliced(dim, mask.extent(dim) - 1, mask.extent(dim), -1)
    return mask.permuted(tuple(sorted(range(mask.ndim), key=mask.stride, reverse=True)))


def _slabs(spread: View, mask: View) -> Iterator[tuple[View, View]]:
    """Cut both views alike, in C order, into parts whose masks are contiguous or have no more flags than a slab."""
    if mask.is_contiguous() or mask.count() <= _SLAB_FLAGS:
        yield spread, mask
        return
    extent = mask.extent(0)
    rows = _SLAB_FLAGS * extent // mask.count()
    for top in range(0, extent, max(rows, 1)):
        if rows:
            count = min(rows, extent - top)
            yield spread.sliced(0, top, count), mask.sliced(0, top, count)
        else:
            yield from _slabs(spread.selected(0, top), mask.selected(0, top))
