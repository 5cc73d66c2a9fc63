"""Which values share a scale. `blocks` has a length for each named dim, in order, which is 0 without `block_size`."""

from typing import Any

from stridekit._view import View
from stridekit.ops._support.arguments import checked_dim, distinct_dims, integers, positive
from stridekit.ops._support.results import on_backend_of


def checked_blocks(dim: Any, block_size: Any, source: View) -> dict[int, int]:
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
    for length in blocks.values():
        return length > 0
    return False


def grid_of(source: View, blocks: dict[int, int]) -> View:
    """A view with one index for each block."""
    for dim, length in blocks.items():
        if length:
            source = source.repeated(dim, -(-source.extent(dim) // length))
    return source


def scale_shape(grid: View, blocks: dict[int, int]) -> tuple[int, ...]:
    return grid.shape if has_lengths(blocks) else tuple([grid.extent(dim) for dim in blocks])


def spread_factor(factor: View, name: str, source: View, blocks: dict[int, int]) -> View:
    """A scale or a zero point on the backend of `source`, and in its shape but with one entry for each block."""
    factor, grid = on_backend_of(factor, source, name), grid_of(source, blocks)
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
            factor = factor if dim in blocks else factor.inserted(dim, grid.extent(dim))
        return factor
    if factor.ndim != grid.ndim:
        raise _misfit(factor, name, grid, blocks)
    spread = factor
    for dim in range(grid.ndim):
        if factor.extent(dim) == 1 and dim not in blocks:
            spread = spread.repeated(dim, grid.extent(dim))
        elif factor.extent(dim) != grid.extent(dim) or (blocks and not has_lengths(blocks) and dim not in blocks):
            raise _misfit(factor, name, grid, blocks)
    return spread


def _misfit(factor: View, name: str, grid: View, blocks: dict[int, int]) -> ValueError:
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
    """The four in one shape, with each dim of blocks split in two. Blocks that are cut short make other pieces."""
    found: list[tuple[View, ...]] = [(target, source, scales, zeros)]
    place = 0  # How many dims have been added.
    for named, block in blocks.items():
        if block > 1:
            dim, place, whole, rest = (
                named + place,
                place + 1,
                source.extent(named) // block,
                source.extent(named) % block,
            )
            wholes, found = found, []
            for first, count, length in ((0, whole, block), (whole, 1, rest)):
                for into, values, scale, zero in wholes if count and length else ():
                    data = [seen.sliced(dim, first * block, 0).split(dim, count, length) for seen in (into, values)]
                    factors = [seen.sliced(dim, first, count).inserted(dim + 1, length) for seen in (scale, zero)]
                    found.append((*data, *factors))
    return found
