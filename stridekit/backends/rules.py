"""The conversion rules, in NumPy."""

import numpy as np

from stridekit._dtypes import integer_range, is_float, is_number, number_range, part_dtype
from stridekit._engine.plan.formats import format_of
from stridekit._faults import INVALID, OVERFLOW, note


def needs_rule(rule: str, source: np.dtype, target: np.dtype) -> bool:
    """Return whether a conversion must go through `convert`. NumPy's `astype` does the others correctly."""
    if rule not in ("cast", "round") or (format_of(source) and format_of(target)):
        return True
    if not (is_number(source) and is_number(target)):
        return False
    rounds_twice = source.char in "gG" and target.char == "e"
    return rounds_twice or target.kind in "iu" or _is_extension(source) or _is_extension(target)


def noting_faults() -> np.errstate:
    """Return a context in which NumPy's overflow and invalid values are noted, for the op to report later."""
    return np.errstate(all="ignore", over="call", invalid="call", call=lambda _, flags: note(flags))


@np.errstate(all="ignore")
def convert(
    rule: str,
    x: np.ndarray,
    dtype: np.dtype,
    scale: np.ndarray | None = None,
    shift: np.ndarray | None = None,
    *,
    nan: int | None = None,
    limits: tuple[float, float] | None = None,
) -> np.ndarray:
    """Return `x` converted to `dtype` under one of the rules of `Conversion`."""
    if rule in ("pack", "unpack"):
        x = x.astype(np.uint16)
        return (x & 0x0F | (x >> 4 & 0xF0 if rule == "pack" else x << 4 & 0x0F00)).astype(dtype)
    if x.dtype.type is dtype.type and scale is None:
        return x.astype(dtype)
    values = x = _in_numpys_types(x)
    if x.dtype.kind == "c" and dtype.kind != "b" and part_dtype(dtype) is None:
        values = x = x.astype(x.real.dtype)  # NumPy warns here that the imaginary part is lost.
    if rule == "encode" and scale is not None and shift is not None:
        return _encoded(x.astype(scale.dtype), dtype, scale, shift, limits)
    if scale is not None and shift is not None:
        values = _scaled(rule, x if x.dtype.kind == "c" else x.astype(scale.dtype), scale, shift)
        if nan is None:
            _note_if(INVALID, np.isnan(x) if rule == "quantize" else np.isnan(values) & ~np.isnan(x))
    if limits := integer_range(dtype):
        if nan is not None:
            whole = _to_integer(np.where(np.isnan(values), 0, values), *limits, rounds=True)
            return np.where(np.isnan(values), whole.dtype.type(nan), whole).astype(dtype)
        return _to_integer(values, *limits, rounds=rule != "cast").astype(dtype)
    if dtype.kind == "b":
        return values.astype(dtype)
    result = _to_float(values, dtype)
    _note_if(OVERFLOW, np.isinf(_in_numpys_types(result)) & np.isfinite(x))
    return result


def _note_if(fault: int, where: np.ndarray) -> None:
    """Note a fault for the op to report if any element of `where` is true."""
    if where.any():
        note(fault)


def _is_extension(number: np.dtype) -> bool:
    """Return whether a number dtype comes from outside NumPy, as those of `ml_dtypes` do."""
    return not issubclass(number.type, np.number | np.bool)


def _in_numpys_types(x: np.ndarray) -> np.ndarray:
    """Return an array of an extension dtype in a NumPy dtype that holds its values. Return any other as it is."""
    if not _is_extension(x.dtype):
        return x
    return x.astype(np.float32 if is_float(x.dtype) else np.int8 if integer_range(x.dtype) else np.complex64)


def _scaled(rule: str, x: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Do the arithmetic of the rule "quantize", "dequantize" or "round", and return the result as floats."""
    if rule == "quantize":
        steps = np.rint(x / scale)
        return np.where(np.isnan(steps) | (scale == 0), 0, steps) + shift
    return (x - shift) * scale if rule == "dequantize" else x * scale + shift


def _encoded(
    x: np.ndarray, dtype: np.dtype, scale: np.ndarray, shift: np.ndarray, limits: tuple[float, float] | None
) -> np.ndarray:
    """Return the codes for `x` under the rule "encode", which allows float codes, fractional shifts and limits."""
    steps = np.where(scale == 0, -0.0, x / scale)
    low, high = limits or number_range(dtype)
    if is_float(dtype):
        codes = _to_float(np.clip(np.where(np.isnan(x), x, steps + shift), low, high), dtype)
        return codes if low else np.where(codes == 0, np.zeros((), dtype), codes)  # -0 lies below a limit of 0.
    _note_if(INVALID, np.isnan(x))
    steps = np.where(np.isnan(x), 0, np.where(shift == np.rint(shift), np.rint(steps), steps))
    return _to_integer(steps + shift, int(low), int(high), rounds=True).astype(dtype)


def _to_integer(x: np.ndarray, low: int, high: int, rounds: bool) -> np.ndarray:
    """Return values that `astype` turns into the right integers from `low` to `high`.

    Floats are rounded or truncated, and always saturate. Integers saturate only if `rounds` is set, and wrap otherwise.
    """
    if x.dtype.kind != "f":
        x = x.astype(np.uint8) if x.dtype.kind == "b" else x
        source_range = np.iinfo(x.dtype)
        return np.clip(x, max(low, source_range.min), min(high, source_range.max)) if rounds else x
    x = (np.rint if rounds else np.trunc)(x.astype(np.promote_types(x.dtype, np.float64)))
    # NumPy casts by way of an integer of at least 32 bits, and reports only the values that do not fit that integer.
    cast_limit = 2.0**63 if high >= 2**32 else 2.0**31
    _note_if(INVALID, np.isnan(x) if rounds else ~((x >= -cast_limit) & (x < max(cast_limit, float(high + 1)))))
    wide = np.int64 if low else np.uint64
    whole = np.where((x >= low) & (x < float(high + 1)), x, 0).astype(wide)
    return np.where(x < low, wide(low), np.where(x >= float(high + 1), wide(high), whole))


def _to_float(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `x` in a float or complex dtype, rounded only once. A float dtype with no infinity saturates."""
    if not _is_extension(dtype):
        if x.dtype.char in "fd" and dtype.char in "fd":
            with np.errstate(invalid="call", call=lambda *_: note(INVALID)):  # A signalling NaN is invalid.
                return x.astype(dtype)
        # From a long double, NumPy goes to float16 by way of float32.
        return (_to_odd_float32(x) if x.dtype.char == "g" and dtype.char == "e" else x).astype(dtype)
    if (part := part_dtype(dtype)) is not None:
        halves = [_to_float(half, part.newbyteorder(dtype.byteorder)) for half in (x.real, x.imag)]
        return np.stack([half.view(np.uint16) for half in halves], -1).view(dtype)[..., 0]
    x = _to_odd_float32(x)
    row = format_of(dtype)
    if row is not None and not row.infinity:
        least, largest = np.array([0, row.largest], np.uint8).view(dtype).astype(np.float32)
        x = np.clip(x, -largest if row.is_signed else least, largest)
        if not row.nan:
            _note_if(INVALID, np.isnan(x))
    return x.astype(dtype)


def _to_odd_float32(x: np.ndarray) -> np.ndarray:
    """Return `x` as float32, rounded to odd: truncated, with the last bit set if anything was lost.

    Rounding that result to a narrower float gives what rounding `x` directly would.
    """
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        # Float64 would round a large integer. So its low 11 bits are first folded into the bit above them.
        sticky = x & ~x.dtype.type(0x7FF) | (x & 0x7FF != 0).astype(x.dtype) << 11
        x = np.where(np.abs(x.astype(np.float64)) < 2.0**53, x, sticky)
    x = x.astype(np.promote_types(x.dtype, np.float64))
    near = x.astype(np.float32)
    # Where the cast rounded away from zero, subtracting 1 from the bits gives the truncated value.
    bits = near.view(np.uint32) - (np.abs(near) > np.abs(x))
    return (bits | (near != x) & ~np.isnan(x)).view(np.float32)
