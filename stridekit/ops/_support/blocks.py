"""Working out which values of a quantized array share a scale.

Throughout, `blocks` maps each dim that the caller has named, in rising order, to the length of a block along it. The
lengths are 0 if the caller gave no `block_size`, and then each index of a named dim has a scale of its own.
"""

from typing import Any

from stridekit._view import View
from stridekit.ops._support.arguments import checked_dim, distinct_dims, integers, positive
from stridekit.ops._support.results import on_backend_of


def checked_blocks(dim: Any, block_size: Any, source: View) -> dict[int, int]:
    """Return `blocks` for an op's arguments `dim` and `block_size`."""
    if dim is None and block_size is None:
        return {}
    if dim is None:
        raise ValueError(f"block_size is {block_size}, but it needs dim, to say along which dims the blocks lie")
    if type(dim) is int and (block_size is None or type(block_size) is int):
        return {checked_dim(dim, source.ndim): 0 if block_size is None else positive(block_size, "block_size")}
    dims = distinct_dims(dim, source.ndim, "dim")
    if block_size is None:
        return dict.fromkeys(sorted(dims), 0)
    sizes = integers(block_size, "block_size")
    if len(sizes) != 1 and len(sizes) != len(dims):
        raise ValueError(f"block_size is {block_size}, but it must have one entry, or one for each of dim {dim}")
    return {along: positive(sizes[dims.index(along) % len(sizes)], "block_size") for along in sorted(dims)}


def has_lengths(blocks: dict[int, int]) -> bool:
    """Return whether the caller gave a `block_size`. The first length tells, since all are 0 or none is."""
    for length in blocks.values():
        return length > 0
    return False


def grid_of(source: View, blocks: dict[int, int]) -> View:
    """Return a view that has one index for each block of `source`. Only its shape has a meaning."""
    for dim, length in blocks.items():
        if length:
            source = source.repeated(dim, -(-source.extent(dim) // length))
    return source


def scale_shape(grid: View, blocks: dict[int, int]) -> tuple[int, ...]:
    """Return the shape of the scales as the caller sees them. Without `block_size` it has only the named dims."""
    return grid.shape if has_lengths(blocks) else tuple([grid.extent(dim) for dim in blocks])


def spread_factor(factor: View, name: str, source: View, blocks: dict[int, int]) -> View:
    """Return a scale or a zero point on the backend of `source`, in the shape of `grid_of(source, blocks)`.

    The factor may be a scalar, have the shape that `scale_shape` gives, or have all the grid's dims and broadcast.
    """
    factor = on_backend_of(factor, source, name)
    grid = grid_of(source, blocks)
    if factor.ndim <= 1 and factor.count() == 1:
        return factor.permuted(()).spread(grid, 0)
    if has_lengths(blocks):
        if factor.has_shape_of(grid):
            return factor
    elif len(blocks) == factor.ndim == 1:
        for dim in blocks:
            if factor.extent(0) == grid.extent(dim):
                return factor.spread(grid, dim)
    elif factor.shape == scale_shape(grid, blocks):
        for dim in range(grid.ndim):
            if dim not in blocks:
                factor = factor.inserted(dim, grid.extent(dim))
        return factor
    if factor.ndim != grid.ndim:
        raise _shape_error(factor, name, grid, blocks)
    spread = factor
    for dim in range(grid.ndim):
        if factor.extent(dim) == 1 and dim not in blocks:
            spread = spread.repeated(dim, grid.extent(dim))
        elif factor.extent(dim) != grid.extent(dim) or (blocks and not has_lengths(blocks) and dim not in blocks):
            raise _shape_error(factor, name, grid, blocks)
    return spread


def _shape_error(factor: View, name: str, grid: View, blocks: dict[int, int]) -> ValueError:
    """Return the error for a factor whose shape does not fit, which says what shape would."""
    dims, lengths = [each[0] if len(each) == 1 else each for each in (tuple(blocks), tuple(blocks.values()))]
    if blocks:
        given = f"dim {dims} and block_size {lengths}" if has_lengths(blocks) else f"dim {dims}"
        fits = f"for {given} it must be a scalar or {scale_shape(grid, blocks)}"
    else:
        fits = (
            f"without dim it must be a scalar, or have {grid.ndim} dims and broadcast against {grid.shape}; "
            "pass dim for a scale per channel, and block_size too for one per block"
        )
    return ValueError(f"{name} has shape {factor.shape}, but {fits}")


def pieces(target: View, source: View, scales: View, zeros: View, blocks: dict[int, int]) -> list[tuple[View, ...]]:
    """Return pieces of (target, source, scales, zeros), in each of which the four views have one shape.

    Each dim with blocks is split into one dim that counts the blocks and one that runs within a block, along which the
    scales and zeros repeat. A last block that is cut short has another shape, so it goes into a piece of its own.
    """
    result: list[tuple[View, ...]] = [(target, source, scales, zeros)]
    added_dims = 0
    for source_dim, block in blocks.items():
        if block <= 1:
            continue
        dim = source_dim + added_dims
        added_dims += 1
        whole_blocks = source.extent(source_dim) // block
        remainder = source.extent(source_dim) % block
        unsplit = result
        result = []
        for first, count, length in ((0, whole_blocks, block), (whole_blocks, 1, remainder)):
            if not (count and length):
                continue
            for into, values, scale, zero in unsplit:
                data = [view.sliced(dim, first * block, 0).split(dim, count, length) for view in (into, values)]
                factors = [view.sliced(dim, first, count).inserted(dim + 1, length) for view in (scale, zero)]
                result.append((*data, *factors))
    return result
