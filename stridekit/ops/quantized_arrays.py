"""`QuantizedArray`, which holds quantized codes with their scales and all else that `dequantize` needs."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from stridekit._dtypes import integer_range
from stridekit._view import View
from stridekit.ops._support.arguments import Array, Ints, checked_dtype, distinct_dims, integers


class _Parts(NamedTuple):
    """The three fields of a `QuantizedArray` that make up its tuple."""

    values: Array
    scale: Any
    zero_point: Any


class _ZeroOfPackedCodes(int):
    """A zero point of 0 that says that its codes are packed.

    ``dequantize(*q)`` loses the attribute `packed`, and packed codes look like codes of uint8. This type lets
    `refuse_packed` notice the mistake.
    """


class QuantizedArray(_Parts):
    """Quantized codes that stand for ``(values - zero_point) * scale``, which ``dequantize(q)`` computes.

    It is a named tuple of `values`, `scale` and `zero_point`. It also has the attributes `dim`, `block_size` and
    `packed`, which hold the keywords of `dequantize` and are kept by pickling, copying and ``_replace``.
    """

    dim: Ints | None = None
    block_size: Ints | None = None
    packed: np.dtype | None = None

    def __new__(
        cls,
        values: Array,
        scale: Any,
        zero_point: Any,
        *,
        dim: Ints | None = None,
        block_size: Ints | None = None,
        packed: Any = None,
    ) -> Self:
        self = super().__new__(cls, values, scale, zero_point)
        self.dim = dim
        self.block_size = block_size
        self.packed = None if packed is None or packed is False else checked_dtype(packed, "packed")
        return self

    def __iter__(self) -> Iterator[Any]:
        if self.packed is not None and type(self.zero_point) is int and self.zero_point == 0:
            return iter((self.values, self.scale, _ZeroOfPackedCodes()))
        return super().__iter__()

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self[:]  # A slice does not go through `__iter__`, so it has the plain zero point.

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self[:], strict=True))

    def _replace(self, /, **changes: Any) -> Self:
        return type(self)(**(self._asdict() | vars(self) | changes))

    __replace__ = _replace


def unpacked_arguments(*arguments: Any, **keywords: Any) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """Turn the arguments of `dequantize` on a `QuantizedArray` into those of the same call on its parts.

    The result is the positional arguments and the keywords, or `None` if `q` is not a `QuantizedArray`.
    """
    q = arguments[0] if arguments else keywords.pop("q", None)
    if not isinstance(q, QuantizedArray):
        return None
    if len(arguments) > 1 or keywords.keys() & {"scale", "zero_point"}:
        raise TypeError("q is a QuantizedArray, which has its own scale and zero_point; pass dtype and out by name")
    for name in ("dim", "block_size", "packed"):
        stored = getattr(q, name)
        given = keywords.get(name)
        if stored is None:
            continue
        if given is not None and _normalized(name, given, q) != _normalized(name, stored, q):
            raise ValueError(f"{name} is {given!r}, but q was made with {stored!r}; leave it out")
        keywords[name] = stored
    return tuple(q), keywords


def _normalized(name: str, value: Any, q: QuantizedArray) -> Any:
    """Return the value of the keyword `name` in a form in which two spellings of it compare equal."""
    if name == "packed":
        return value is not False and checked_dtype(value, name).name
    if name == "dim":
        return set(distinct_dims(value, np.ndim(q.values), name))
    return set(integers(value, name))


def refuse_packed(codes: View, zero_point: Any) -> None:
    """Refuse bytes that are about to be read as one code each, if their zero point shows that they hold two."""
    if codes.dtype != np.uint8:
        return
    dtype = getattr(zero_point, "dtype", None)
    has_four_bits = isinstance(dtype, np.dtype) and integer_range(dtype) in ((0, 15), (-8, 7))
    if has_four_bits or type(zero_point) is _ZeroOfPackedCodes:
        raise ValueError(
            "q has dtype uint8, but its zero_point is that of 4-bit codes; pass packed with their dtype, or pass the "
            "result of quantize_dynamic whole, as in dequantize(q)"
        )
