"""`gather_slices`, the general gather, whose arguments are StableHLO's dimension numbers."""

import math
from typing import Any, SupportsIndex

from numpy.typing import ArrayLike

from stridekit._primitives import lookup
from stridekit._view import View
from stridekit.backends.table import view_of
from stridekit.ops._support.arguments import (
    Array,
    Ints,
    checked_dim,
    checked_size,
    choice,
    distinct_dims,
    integer,
    integers,
)
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import backend_for, driver_for, on_backend_of
from stridekit.ops.gathers import checked_indices, compacted_if_small, run_gather


@op("x", "out")
def gather_slices(
    x: ArrayLike,
    start_indices: ArrayLike,
    slice_sizes: Ints,
    *,
    offset_dims: Ints,
    start_index_map: Ints,
    collapsed_slice_dims: Ints = (),
    operand_batching_dims: Ints = (),
    start_indices_batching_dims: Ints = (),
    index_vector_dim: SupportsIndex = -1,
    mode: str = "raise",
    out: Array = None,
) -> Array:
    """Return the slices of `x` that begin at `start_indices`. This is StableHLO's ``gather``.

    Parameters
    ----------
    slice_sizes
        The extent of a slice in each dim of `x`.
    offset_dims
        The dims of the result that run within a slice. The result's other dims are those of `start_indices`.
    start_index_map
        For each entry of an index vector, the dim of `x` along which it gives the start.
    collapsed_slice_dims
        Dims of `x` in which a slice has one element, and which the result lacks.
    operand_batching_dims, start_indices_batching_dims
        Dims of `x` and of `start_indices` that are paired: each index along one goes with the same along the other.
    index_vector_dim
        The dim of `start_indices` that holds the index vectors; ``start_indices.ndim`` for scalar indices.
    mode
        What happens to a slice that does not fit in `x`: ``"raise"`` gives an `IndexError`, and ``"clip"`` moves its
        start so that it fits.

    Examples
    --------
    One crop of 2×2 from each image of a batch:

    >>> images = np.arange(32).reshape(2, 4, 4)
    >>> sk.gather_slices(images, [[0, 0], [2, 1]], (1, 2, 2), offset_dims=(1, 2), start_index_map=(1, 2),
    ...                  operand_batching_dims=(0,), start_indices_batching_dims=(0,))[:, 0]
    array([[ 0,  1],
           [25, 26]])
    """
    data = view_of(x)
    index = checked_indices(start_indices, "start_indices")
    mode = choice(mode, "mode", ("raise", "clip"))
    vector_dim = integer(index_vector_dim, "index_vector_dim")
    if vector_dim != index.ndim:
        vector_dim = checked_dim(vector_dim, index.ndim or 1, "index_vector_dim")
    sizes = _checked_slice_sizes(slice_sizes, data)
    collapsed = _sorted_dims(collapsed_slice_dims, data.ndim, "collapsed_slice_dims")
    batching = _sorted_dims(operand_batching_dims, data.ndim, "operand_batching_dims")
    mapped = distinct_dims(start_index_map, data.ndim, "start_index_map")
    paired = distinct_dims(start_indices_batching_dims, index.ndim, "start_indices_batching_dims")
    _check_operand_dims(data, sizes, collapsed, batching, mapped)
    _check_index_dims(data, index, vector_dim, batching, mapped, paired)
    within = [dim for dim in range(data.ndim) if dim not in collapsed + batching]
    batch = [dim for dim in range(index.ndim) if dim != vector_dim]
    offsets = _checked_offset_dims(offset_dims, len(within), len(batch))
    if not data.is_contiguous() and math.prod([*sizes, *[index.extent(dim) for dim in batch]]) >= data.count():
        data = compacted_if_small(data)  # The result has at least as many elements as `x`.

    # Count the valid starts along each mapped dim. A collapsed slice reads one element even where its size is 0.
    starts = [data.extent(dim) - (1 if dim in collapsed else sizes[dim]) + 1 for dim in mapped]
    partners = {paired[place]: batching[place] for place in range(len(paired))}
    # Describe each dim of the result by its extent, its stride in `x`, and its dim in `start_indices` or None.
    dims: list[Any] = [(index.extent(dim), data.stride(partners[dim]) if dim in partners else 0, dim) for dim in batch]
    for place, dim in zip(offsets, within, strict=True):
        dims.insert(place, (sizes[dim], data.stride(dim), None))
    shape = [extent for extent, _, _ in dims]
    if 0 in shape or not backend_for(data).holds_data:
        # No gather will read the indices, but a bad one is still an error.
        for entry, count in enumerate(starts):
            if mode == "raise":
                entries = _vector_entry(index, vector_dim, entry)
                driver_for(index).check(lookup(entries, count, 0, mode, "start_indices"))
    if 0 not in shape and not data.count():
        raise IndexError(f"x has shape {data.shape}, so no start in start_indices gives a slice with elements")

    index = on_backend_of(index, data, "start_indices")
    steps = [0 if dim is None else index.stride(dim) for _, _, dim in dims]
    lookups = []
    for entry, count in enumerate(starts):
        entries = _vector_entry(index, vector_dim, entry).restrided(shape, steps)
        lookups.append(lookup(entries, count, data.stride(mapped[entry]), mode, "start_indices"))
    return run_gather(data.restrided(shape, [stride for _, stride, _ in dims]), tuple(lookups), data, data.dtype, out)


def _vector_entry(index: View, vector_dim: int, entry: int) -> View:
    """Return a view of one `entry` of every index vector. Scalar indices are their own only entry."""
    return index.selected(vector_dim, entry) if vector_dim < index.ndim else index


def _sorted_dims(values: Any, ndim: int, name: str) -> tuple[int, ...]:
    """Return the argument `name` as distinct dims, and refuse them unless they are in ascending order."""
    dims = distinct_dims(values, ndim, name)
    if len(dims) > 1 and list(dims) != sorted(dims):
        raise ValueError(f"{name} is {dims}, but it must be in ascending order")
    return dims


def _checked_slice_sizes(slice_sizes: Any, data: View) -> tuple[int, ...]:
    sizes = checked_size(slice_sizes, "slice_sizes")
    if len(sizes) != data.ndim or any([sizes[dim] > data.extent(dim) for dim in range(data.ndim)]):
        raise ValueError(
            f"slice_sizes is {sizes}, but it needs one size for each extent {data.shape} of x, none larger"
        )
    return sizes


def _checked_offset_dims(offset_dims: Any, within: int, batch: int) -> tuple[int, ...]:
    """Return `offset_dims`, checked for a result with `within` dims inside a slice and `batch` other dims."""
    dims = integers(offset_dims, "offset_dims")
    if len(dims) != within:
        raise ValueError(
            f"offset_dims is {dims}, but it needs {within} entries: one for each dim of x that is not in "
            "collapsed_slice_dims or operand_batching_dims"
        )
    if within + batch > 64:
        raise ValueError(f"the result would have {within + batch} dims, but an array has 64 at most")
    return _sorted_dims(dims, within + batch, "offset_dims")


def _check_operand_dims(
    data: View, sizes: tuple[int, ...], collapsed: tuple[int, ...], batching: tuple[int, ...], mapped: tuple[int, ...]
) -> None:
    """Refuse lists of the dims of `x` that contradict each other or the sizes of a slice."""
    for name, dims in (("collapsed_slice_dims", collapsed), ("start_index_map", mapped)):
        if batching and set(dims) & set(batching):
            raise ValueError(f"{name} is {dims} and operand_batching_dims is {batching}, but no dim may be in both")
    for name, dims in (("collapsed_slice_dims", collapsed), ("operand_batching_dims", batching)):
        if any([sizes[dim] > 1 for dim in dims]):
            raise ValueError(f"slice_sizes is {sizes}, but it must be 1 at most in {name} {dims}")


def _check_index_dims(
    data: View,
    index: View,
    vector_dim: int,
    batching: tuple[int, ...],
    mapped: tuple[int, ...],
    paired: tuple[int, ...],
) -> None:
    """Refuse lists of dims that do not fit the shape of `start_indices`.

    `batching`, `mapped` and `paired` are the checked `operand_batching_dims`, `start_index_map` and
    `start_indices_batching_dims`.
    """
    length = index.extent(vector_dim) if vector_dim < index.ndim else 1
    if len(mapped) != length:
        raise ValueError(
            f"start_index_map is {mapped}, but it needs one dim for each of the {length} entries of an index vector "
            f"(start_indices has shape {index.shape} and index_vector_dim is {vector_dim})"
        )
    if vector_dim in paired:
        raise ValueError(f"start_indices_batching_dims is {paired}, but it must not hold index_vector_dim {vector_dim}")
    if [data.extent(dim) for dim in batching] != [index.extent(dim) for dim in paired]:
        raise ValueError(
            f"operand_batching_dims {batching} of x, of shape {data.shape}, must have the extents of "
            f"start_indices_batching_dims {paired} of start_indices, of shape {index.shape}"
        )
