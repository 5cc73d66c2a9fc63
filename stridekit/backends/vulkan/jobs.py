"""From views to dispatches: simplify the loops, cut them to fit the bindings, and choose a walk."""

import itertools
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from stridekit._engine.control import normal_form
from stridekit._view import View
from stridekit.backends.vulkan.device import ALIGNMENT, OPERANDS, Device, Dispatch, Window
from stridekit.backends.vulkan.shaders import THREADS, TILE_CELLS, Kernel, Shader, lanes

_WIDEST = 16  # Bytes in one load or store.
_MEMORY_BURST = 32  # Bytes that a GPU fetches for any read.


class Operand(NamedTuple):
    buffer: Any  # None for one that only counts.
    offset: int
    width: int
    jumps: tuple[int, ...] = ()  # How far each lookup can move an address, in bytes.


class Dim(NamedTuple):
    extent: int
    strides: tuple[int, ...]  # For each operand.


class Job(NamedTuple):
    """Loops, innermost first, over a target, a source and up to two more operands."""

    operands: tuple[Operand, ...]
    dims: tuple[Dim, ...]

    def bounds(self, slot: int) -> tuple[int, int]:
        """The bytes that an operand reaches, from a place where a binding can begin."""
        operand = self.operands[slot]
        extents = [2] * len(operand.jumps) + [dim.extent for dim in self.dims]
        strides = [*operand.jumps, *(dim.strides[slot] for dim in self.dims)]
        low, high = View(None, f"V{operand.width}", extents, strides, operand.offset).bounds
        return low - low % ALIGNMENT, high + -high % _WIDEST

    def sliced(self, place: int, start: int, stop: int) -> "Job":
        strides = self.dims[place].strides
        operands = tuple(
            operand._replace(offset=operand.offset + start * stride)
            for operand, stride in zip(self.operands, strides, strict=True)
        )
        return Job(operands, (*self.dims[:place], Dim(stop - start, strides), *self.dims[place + 1 :]))


def job_of(*views: View) -> Job:
    """Element by element over views of one shape."""
    operands = tuple(Operand(view.memory, view.offset, view.itemsize if view.memory else 0) for view in views)
    dims = map(Dim, views[0].shape, zip(*(view.strides for view in views), strict=True))
    return _normal(operands, dims)


def in_widest_units(job: Job, granule: int = 0) -> Job:
    """A job that only moves bytes from source to target, in the largest units that it allows.

    A unit also divides `granule`.
    """
    target, source, *others = job.operands
    bytewise = (1, 1, *[0] * len(others))
    dims = list(_normal(job.operands, [Dim(target.width, bytewise), *job.dims]).dims)
    width = 1
    if dims[0].strides == bytewise:
        outer = (stride for dim in dims[1:] for stride in dim.strides[:2])
        width = math.gcd(_WIDEST, granule, target.offset, source.offset, dims[0].extent, *outer)
        dims[0] = Dim(dims[0].extent // width, (width, width, *bytewise[2:]))
    return _normal((target._replace(width=width), source._replace(width=width), *others), dims)


def dispatches(device: Device, kernel: Kernel, job: Job, arguments: Sequence[int] = ()) -> Iterator[Dispatch]:
    """The dispatches that run a kernel over a job. It finds `arguments`, up to 8 words, in ``job.arguments``."""
    if any(dim.extent == 0 for dim in job.dims):
        return
    for piece in _pieces(job, device.largest_window):
        tiling = None if kernel.skips else _tiling(piece)
        dims, tile_shift, count = tiling or (piece.dims, 0, math.prod(dim.extent for dim in piece.dims))
        groups = count if tiling else -(-count // (THREADS * lanes(piece.operands[0].width)))
        shader = Shader(kernel, tuple(operand.width for operand in piece.operands), tiling is not None)
        fields = [*_padded(arguments, 8), count, len(dims), tile_shift, 0]
        for dim in dims:
            fields += [*_padded(dim.strides, OPERANDS), dim.extent, 0, 0, 0]
        for windows in itertools.product(*(_windows(piece, slot, device) for slot in range(OPERANDS))):
            origin = [operand.offset - window.offset for operand, window in zip(piece.operands, windows, strict=False)]
            words = [word % 2**32 for word in (*_padded(origin, OPERANDS), *fields)]
            yield Dispatch(shader, windows, struct.pack(f"{len(words)}I", *words), groups)


def _normal(operands: Sequence[Operand], dims: Iterable[Dim]) -> Job:
    """In the CPU's normal form, but with one dim at least."""
    offsets, loops = normal_form([operand.offset for operand in operands], dims)
    return Job(
        tuple(operand._replace(offset=offset) for operand, offset in zip(operands, offsets, strict=True)),
        tuple(itertools.starmap(Dim, loops)) or (Dim(1, (0,) * len(operands)),),
    )


def _pieces(job: Job, limit: int) -> Iterator[Job]:
    """Halve the job until each operand fits a binding. That cannot help one that lookups move about in."""
    for slot, operand in enumerate(job.operands):
        low, high = job.bounds(slot)
        if high - low > limit and operand.buffer and not operand.jumps:
            spans = [(dim.extent - 1) * abs(dim.strides[slot]) for dim in job.dims]
            place = spans.index(max(spans))
            extent = job.dims[place].extent
            middle = extent // 2 if extent < 256 else extent // 256 * 128  # Keeps words and tiles whole.
            yield from _pieces(job.sliced(place, 0, middle), limit)
            yield from _pieces(job.sliced(place, middle, extent), limit)
            return
    yield job


def _windows(job: Job, slot: int, device: Device) -> list[Window]:
    if slot >= len(job.operands) or job.operands[slot].buffer is None:
        return [Window(device.zeros, 0, device.zeros.size)]
    (low, high), limit = job.bounds(slot), device.largest_window
    return [Window(job.operands[slot].buffer, start, min(limit, high - start)) for start in range(low, high, limit)]


def _tiling(job: Job) -> tuple[tuple[Dim, ...], int, int] | None:
    """The dims, tile shift and count of tiles for walk_tiles.wgsl, if the source runs across the target."""
    along, *others = job.dims
    width = job.operands[0].width
    nearer = [dim for dim in others if 0 < abs(dim.strides[1]) < min(abs(along.strides[1]), _MEMORY_BURST)]
    if not nearer or width == _WIDEST:  # Such a tile would pass the 16 KiB of workgroup memory that all devices have.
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
