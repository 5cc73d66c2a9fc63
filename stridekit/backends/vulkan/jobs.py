"""From views to dispatches: simplify the loops, cut them to fit the bindings, and choose a walk."""

import itertools
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from stridekit._engine.control import normal_form
from stridekit._view import View
from stridekit.backends.vulkan.device import ALIGNMENT, OPERANDS, Binding, Device, Dispatch
from stridekit.backends.vulkan.shaders import THREADS, TILE_CELLS, ElementCode, Shader, lanes

_WIDEST_UNIT = 16  # One load or store moves at most this many bytes.
_MEMORY_BURST = 32  # A GPU fetches this many bytes for any read.
_ARGUMENT_WORDS = 8  # The struct `Job` in job.wgsl has room for this many words of arguments.


class Operand(NamedTuple):
    """An array that a shader reads or writes."""

    buffer: Any  # This is None if the shader uses only the operand's address, as a counter.
    offset: int  # The first element is this many bytes into the buffer.
    width: int  # An element has this many bytes.
    jumps: tuple[int, ...] = ()  # Each lookup of a gather can move an address by up to this many bytes.


class Dim(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # Each operand has one stride, in bytes.


class LoopNest(NamedTuple):
    """Nested loops, innermost first, over a target, a source and up to two more operands."""

    operands: tuple[Operand, ...]
    dims: tuple[Dim, ...]

    def bounds(self, slot: int) -> tuple[int, int]:
        """Return the start and the end of the bytes that an operand reaches, widened to what a binding can cover."""
        operand = self.operands[slot]
        extents = [2] * len(operand.jumps) + [dim.extent for dim in self.dims]
        strides = [*operand.jumps, *(dim.strides[slot] for dim in self.dims)]
        low, high = View(None, f"V{operand.width}", extents, strides, operand.offset).bounds
        return low - low % ALIGNMENT, high + -high % _WIDEST_UNIT

    def sliced(self, place: int, start: int, stop: int) -> "LoopNest":
        """Return the nest with the loop at `place` limited to the indices from `start` up to `stop`."""
        strides = self.dims[place].strides
        operands = tuple(
            operand._replace(offset=operand.offset + start * stride)
            for operand, stride in zip(self.operands, strides, strict=True)
        )
        return LoopNest(operands, (*self.dims[:place], Dim(stop - start, strides), *self.dims[place + 1 :]))


def loop_nest_of(*views: View) -> LoopNest:
    """Return the loops that visit views of one shape element by element."""
    operands = tuple(Operand(view.memory, view.offset, view.itemsize if view.memory else 0) for view in views)
    dims = map(Dim, views[0].shape, zip(*(view.strides for view in views), strict=True))
    return _in_normal_form(operands, dims)


def in_widest_units(nest: LoopNest, granule: int = 0) -> LoopNest:
    """Return the loops of a plain move, rewritten to move the widest units that their alignment allows.

    The unit's width also divides `granule`, which a gather sets to the common divisor of its lookups' strides.
    """
    target, source, *others = nest.operands
    bytewise = (1, 1, *[0] * len(others))
    dims = list(_in_normal_form(nest.operands, [Dim(target.width, bytewise), *nest.dims]).dims)
    width = 1
    if dims[0].strides == bytewise:
        outer = (stride for dim in dims[1:] for stride in dim.strides[:2])
        width = math.gcd(_WIDEST_UNIT, granule, target.offset, source.offset, dims[0].extent, *outer)
        dims[0] = Dim(dims[0].extent // width, (width, width, *bytewise[2:]))
    return _in_normal_form((target._replace(width=width), source._replace(width=width), *others), dims)


def dispatches(
    device: Device, element_code: ElementCode, nest: LoopNest, arguments: Sequence[int] = ()
) -> Iterator[Dispatch]:
    """Yield the dispatches that run `element_code` over a loop nest.

    The shader finds `arguments`, which are up to 8 words, in ``job.arguments``.
    """
    if any(dim.extent == 0 for dim in nest.dims):
        return
    for piece in _pieces(nest, device.largest_binding):
        tiling = None if element_code.skips else _tiling(piece)
        dims, tile_shift, count = tiling or (piece.dims, 0, math.prod(dim.extent for dim in piece.dims))
        groups = count if tiling else -(-count // (THREADS * lanes(piece.operands[0].width)))
        shader = Shader(element_code, tuple(operand.width for operand in piece.operands), tiling is not None)
        fields = [*_padded(arguments, _ARGUMENT_WORDS), count, len(dims), tile_shift, 0]
        for dim in dims:
            fields += [*_padded(dim.strides, OPERANDS), dim.extent, 0, 0, 0]
        for bindings in itertools.product(*(_bindings(piece, slot, device) for slot in range(OPERANDS))):
            origin = [
                operand.offset - binding.offset for operand, binding in zip(piece.operands, bindings, strict=False)
            ]
            words = [word % 2**32 for word in (*_padded(origin, OPERANDS), *fields)]
            yield Dispatch(shader, bindings, struct.pack(f"{len(words)}I", *words), groups)


def _in_normal_form(operands: Sequence[Operand], dims: Iterable[Dim]) -> LoopNest:
    """Return a loop nest in the same normal form as the CPU's, but with at least one loop."""
    offsets, loops = normal_form([operand.offset for operand in operands], dims)
    return LoopNest(
        tuple(operand._replace(offset=offset) for operand, offset in zip(operands, offsets, strict=True)),
        tuple(itertools.starmap(Dim, loops)) or (Dim(1, (0,) * len(operands)),),
    )


def _pieces(nest: LoopNest, limit: int) -> Iterator[LoopNest]:
    """Halve a loop nest until each operand fits a binding of `limit` bytes, and yield the pieces.

    Halving cannot shrink a gather's source, since an index may lead anywhere in it. `_bindings` covers that case.
    """
    for slot, operand in enumerate(nest.operands):
        low, high = nest.bounds(slot)
        if high - low > limit and operand.buffer and not operand.jumps:
            spans = [(dim.extent - 1) * abs(dim.strides[slot]) for dim in nest.dims]
            place = spans.index(max(spans))
            extent = nest.dims[place].extent
            # A long loop is cut at a multiple of 128, which keeps words and tiles whole.
            middle = extent // 2 if extent < 256 else extent // 256 * 128
            yield from _pieces(nest.sliced(place, 0, middle), limit)
            yield from _pieces(nest.sliced(place, middle, extent), limit)
            return
    yield nest


def _bindings(nest: LoopNest, slot: int, device: Device) -> list[Binding]:
    """Return the bindings that together cover an operand. Only a gather's source can need more than one."""
    if slot >= len(nest.operands) or nest.operands[slot].buffer is None:
        return [Binding(device.zeros, 0, device.zeros.size)]
    low, high = nest.bounds(slot)
    limit = device.largest_binding
    return [Binding(nest.operands[slot].buffer, start, min(limit, high - start)) for start in range(low, high, limit)]


def _tiling(nest: LoopNest) -> tuple[tuple[Dim, ...], int, int] | None:
    """Return the dims, the tile shift and the number of tiles for walk_tiles.wgsl, or `None` to walk by rows.

    Tiles pay off when the source is contiguous, or nearly so, along another loop than the target is.
    """
    along, *others = nest.dims
    width = nest.operands[0].width
    nearer = [dim for dim in others if 0 < abs(dim.strides[1]) < min(abs(along.strides[1]), _MEMORY_BURST)]
    # A tile of the widest units would exceed the 16 KiB of workgroup memory that all devices have.
    if not nearer or width == _WIDEST_UNIT:
        return None
    across = min(nearer, key=lambda dim: abs(dim.strides[1]))
    shift = (min(across.extent, 32) - 1).bit_length()
    size = (TILE_CELLS >> shift) * lanes(width), 1 << shift
    if 4 * min(along.extent, size[0]) * min(across.extent, size[1]) < size[0] * size[1]:
        return None  # Most of each tile would be empty.
    others.remove(across)
    tiles = -(-along.extent // size[0]) * -(-across.extent // size[1]) * math.prod(dim.extent for dim in others)
    return (along, across, *others), shift, tiles


def _padded(words: Sequence[int], length: int) -> list[int]:
    return [*words, *[0] * (length - len(words))]
