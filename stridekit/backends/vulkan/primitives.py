"""The `vulkan` backend's primitives that run shaders."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stridekit._faults import note
from stridekit._primitives import Conversion, Lookup
from stridekit._view import View
from stridekit.backends.codings import Coding, decode_in_steps, encode_in_steps
from stridekit.backends.vulkan import arrays
from stridekit.backends.vulkan.conversions import check_factors, conversion_code, is_watched
from stridekit.backends.vulkan.device import Device, Dispatch, get_device
from stridekit.backends.vulkan.formats import format_of, words
from stridekit.backends.vulkan.jobs import dispatches, in_widest_units, loop_nest_of
from stridekit.backends.vulkan.shaders import ElementCode

_MOVE = ElementCode(("move",))
_TRIANGLE = ElementCode(("triangle",))
_GATHER = ElementCode(("gather",), skips=True)
_MODES = ("raise", "wrap", "clip")  # resolve.wgsl numbers the modes in this order.
_OFFSET = np.dtype(np.uint32)


def copy(pairs: Sequence[tuple[View, View]], conversion: Conversion | None) -> None:
    if not pairs:
        return
    device = get_device(pairs[0][0].device)
    # Every pair is planned before any is run, so that refusing one pair leaves all the targets as they were.
    work = [dispatch for pair in pairs for dispatch in _copy_dispatches(device, *pair, conversion)]
    if conversion is not None and any(is_watched(conversion, source.dtype, target.dtype) for target, source in pairs):
        note(device.run_watched(work)[0])
    else:
        device.run(work)


def gather(target: View, source: View, lookups: Sequence[Lookup]) -> None:
    if not target.count():
        return
    device = get_device(target.device)
    nest = loop_nest_of(target, source, _resolve_offsets(device, target, lookups))
    nest = in_widest_units(nest, math.gcd(*(term.stride for term in lookups)))
    into, table, offsets = nest.operands
    table = table._replace(jumps=tuple((term.extent - 1) * term.stride for term in lookups))
    device.run(dispatches(device, _GATHER, nest._replace(operands=(into, table, offsets))))


def triangle(target: View, source: View, diagonal: int, upper: bool) -> None:
    device = get_device(target.device)
    sign = 1 if upper else -1
    # This view has no memory. Its address says how far an element lies inside the triangle, and is negative outside.
    depth = View(None, np.uint8, target.shape, [*[0] * (target.ndim - 2), -sign, sign], -sign * diagonal)
    device.run(dispatches(device, _TRIANGLE, in_widest_units(loop_nest_of(target, source, depth))))


def encode(codes: View | None, values: View, scale: View, shift: View, coding: Coding) -> None:
    encode_in_steps(values.backend.driver, _find_scales, codes, values, scale, shift, coding)


def decode(values: View, codes: View, scale: View, shift: View, coding: Coding) -> None:
    decode_in_steps(values.backend.driver, values, codes, scale, shift, coding)


def _find_scales(values: View, scale: View, shift: View, coding: Coding) -> None:
    raise NotImplementedError(
        "backend 'vulkan' cannot find scales; pass them to quantize, or move the data with to_copy(x, backend='cpu')"
    )


def _copy_dispatches(device: Device, target: View, source: View, conversion: Conversion | None) -> Iterator[Dispatch]:
    """Return the dispatches that copy or convert one pair. Any scales are checked first."""
    if conversion is None or (conversion.scale is None and source.dtype == target.dtype and _is_plain(conversion)):
        return dispatches(device, _MOVE, in_widest_units(loop_nest_of(target, source)))
    element_code = conversion_code(device, conversion, source.dtype, target.dtype)
    if conversion.scale is None or conversion.shift is None:
        return dispatches(device, element_code, loop_nest_of(target, source))
    check_factors(device, conversion.rule, conversion.scale, conversion.shift, source.dtype, target.dtype)
    return dispatches(device, element_code, loop_nest_of(target, source, conversion.scale, conversion.shift))


def _is_plain(conversion: Conversion) -> bool:
    """Return whether a conversion's rule changes nothing when it has no scale and the dtypes are equal."""
    return conversion.rule in ("cast", "round")


def _resolve_offsets(device: Device, like: View, lookups: Sequence[Lookup]) -> View:
    """Check the indices, and return a view of the byte offset that the lookups add at each element of `like`.

    Along a dim in which no index varies, the offset is computed and stored only once.
    """
    shape = [extent if any(term.index.stride(dim) for term in lookups) else 1 for dim, extent in enumerate(like.shape)]
    steps = [math.prod(shape[dim + 1 :]) if extent > 1 else 0 for dim, extent in enumerate(shape)]
    offsets = View(None, _OFFSET, shape, [0] * len(shape), memory=device.zeros)
    work: list[Dispatch] = []
    for code, term in enumerate(lookups):
        earlier = offsets
        offsets = arrays.view(arrays.allocate(shape, steps, _OFFSET, like.device))
        element_code = ElementCode(("wide", "numbers", "resolve"), (("SOURCE", format_of(term.index.dtype)),))
        arguments = (*words(term.extent), term.stride, _MODES.index(term.mode), code)
        work += dispatches(device, element_code, loop_nest_of(offsets, term.index, earlier), arguments)
    if fault := device.run_checked(work):
        term = lookups[fault.code]
        is_negative = term.index.dtype.kind == "i" and fault.bits >= 2**63
        raise term.error(fault.bits - 2**64 if is_negative else fault.bits)
    return offsets.restrided(like.shape, offsets.strides)
