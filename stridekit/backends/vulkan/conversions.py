"""The shader code for each rule of `Conversion`, and the check of scales that are already on the device."""

import numpy as np

from stridekit._dtypes import is_float, number_range
from stridekit._faults import INVALID, OVERFLOW
from stridekit._primitives import Conversion
from stridekit._view import View
from stridekit.backends.limits import factor_limits
from stridekit.backends.vulkan import arrays
from stridekit.backends.vulkan.device import Device, Dispatch
from stridekit.backends.vulkan.formats import format_of, has_format, words
from stridekit.backends.vulkan.jobs import dispatches, loop_nest_of
from stridekit.backends.vulkan.shaders import ElementCode

_FAULTS = ("OVERFLOW", f"{OVERFLOW}u"), ("INVALID", f"{INVALID}u")


def conversion_code(device: Device, conversion: Conversion, source: np.dtype, target: np.dtype) -> ElementCode:
    """Return the shader code that converts one element. Raise `NotImplementedError` if the device cannot do it."""
    rule = conversion.rule
    if rule in ("pack", "unpack"):
        return ElementCode(("nibbles",), (("PACKS", str(rule == "pack").lower()),))
    if not (has_format(source) and has_format(target)):
        raise NotImplementedError(
            f"backend 'vulkan' cannot convert {source} to {target}, only among bool, integers and real floats of "
            "up to 64 bits; move the data with to_copy(x, backend='cpu') first"
        )
    formats = ("SOURCE", format_of(source)), ("TARGET", format_of(target)), *_FAULTS
    if conversion.scale is None:
        return ElementCode(
            ("wide", "numbers", "faults", "convert"), (*formats, ("ROUNDS", str(rule == "round").lower()))
        )
    working = conversion.scale.dtype
    if working.itemsize == 8 and not device.has_float64:
        raise NotImplementedError(
            f"scaling {source} to {target} is done in float64, which {device.name} lacks; cast to float32 first, or "
            "move the data with to_copy(x, backend='cpu')"
        )
    low, high = conversion.limits or (number_range(target) if rule == "encode" else (0, 0))
    limits = ("LOWEST", f"Real({float(low)!r})"), ("HIGHEST", f"Real({float(high)!r})")
    constants = (*formats, *limits, ("WORKING", format_of(working)), ("RULE", rule.upper()))
    return ElementCode(("wide", "numbers", "faults", f"real{8 * working.itemsize}", "scale"), constants)


def is_watched(conversion: Conversion, source: np.dtype, target: np.dtype) -> bool:
    """Return whether a conversion can meet an overflow or an invalid value that `np.errstate` does not ignore."""
    widens = is_float(target) and target.itemsize >= max(source.itemsize, 4)
    if conversion.scale is None and (widens or not (is_float(source) or is_float(target))):
        return False
    return not np.geterr()["over"] == np.geterr()["invalid"] == "ignore"


def check_factors(device: Device, rule: str, scale: View, shift: View, source: np.dtype, target: np.dtype) -> None:
    """Raise `ValueError` if a scale, shift or zero point is out of range.

    The whole array behind each view is checked. An op may copy in several steps, and it must fail before the first of
    them changes `out`.
    """
    working = scale.dtype
    limits = factor_limits(working, {"quantize": target, "encode": target, "dequantize": source}.get(rule))
    element_code = ElementCode(("wide", "numbers", "check_range"), (("WORKING", format_of(working)),))
    bits = np.dtype(f"u{working.itemsize}")
    dummy_target = arrays.view(arrays.allocate((), (), np.dtype(np.uint32), scale.device))
    work: list[Dispatch] = []
    for code, factor in enumerate((scale, shift)):
        values = arrays.view(factor.array).distinct()
        lowest, highest = np.array([limits[code].low, limits[code].high], working).view(bits).tolist()
        nest = loop_nest_of(dummy_target.spread(values, 0), values)
        work += dispatches(device, element_code, nest, (*words(lowest), *words(highest), code))
    if fault := device.run_checked(work):
        value = np.array(fault.bits, bits).view(working).item()
        raise limits[fault.code].error(
            int(value) if limits[fault.code].name == "zero_point" and value.is_integer() else value
        )
