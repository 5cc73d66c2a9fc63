"""Copies that change the dtype, the order of dims in memory or the backend, and keep the shape."""

from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from stridekit._view import View
from stridekit.backends.table import foreign_backend
from stridekit.ops._support.arguments import Array, Ints, choice, permutation, result_dtype, torch_name
from stridekit.ops._support.dispatch import op
from stridekit.ops._support.results import converted
from stridekit.ops._support.sources import cast_source, outline_if_dataless
from stridekit.ops._support.transfers import run_with_transfer
from stridekit.ops.joins import is_stack, stack

# This table maps the names that NumPy and PyTorch give to memory formats onto ours.
_FORMAT_ALIASES = {
    "c": "contiguous",
    "contiguous_format": "contiguous",
    "preserve_format": "preserve",
    "channels_last_3d": "channels_last",
}


@op("x", "out", place="backend")
def to_copy(
    x: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    memory_format: str = "contiguous",
    backend: str | None = None,
    out: Array = None,
) -> Array:
    """Return a copy of `x` with another dtype, memory format or backend, made in one pass.

    Values are cast as by ``astype``, except from floats to integers: a value that is out of range becomes the nearest
    limit of the integer dtype, and NaN becomes 0.

    `memory_format` is the order of the result's dims in memory: ``"contiguous"`` (or ``"C"``), ``"F"``, ``"preserve"``
    (NumPy's order K) or ``"channels_last"`` (for NCL, NCHW and NCDHW).

    Examples
    --------
    >>> sk.to_copy([2.7, 300.0], "uint8")
    array([  2, 255], dtype=uint8)
    >>> sk.to_copy(np.zeros((1, 3, 2, 2), "uint8"), memory_format="channels_last").strides
    (12, 1, 6, 3)
    """
    arrays: Any = x
    if is_stack(x) and backend is None and foreign_backend(type(out)) is None and memory_format == "contiguous":
        # NumPy would stack the list before we cast it, whereas `stack` does both in one pass.
        first = cast_source(arrays[0], "x", dtype, out)
        return stack(arrays, dtype=result_dtype(dtype, out, first.dtype), casting="unsafe", out=out)
    source = cast_source(outline_if_dataless(x, backend, out), "x", dtype, out)
    kind = result_dtype(dtype, out, source.dtype)
    order = format_order(source, memory_format)
    if backend is None and out is None:
        return converted(source, kind, out, order)
    return run_with_transfer(converted, source, kind, out, order, backend)


@op("x", "out")
def to_dim_order_copy(
    x: ArrayLike, dim_order: Ints | None = None, *, dtype: DTypeLike | None = None, out: Array = None
) -> Array:
    """Return a copy of `x` whose dims lie in memory in the order `dim_order`, outermost first.

    The shape stays the same. With ``dim_order=None`` the copy has the order that `x` has.

    Examples
    --------
    >>> sk.to_dim_order_copy(np.zeros((2, 3), "uint8"), (1, 0)).strides
    (1, 2)
    """
    source = cast_source(x, "x", dtype, out)
    order = kept_order(source) if dim_order is None else permutation(dim_order, source.ndim, "dim_order")
    return converted(source, result_dtype(dtype, out, source.dtype), out, order)


def format_name(memory_format: Any) -> str:
    """Check a memory format, which may be spelled as in NumPy or PyTorch, and return our name for it."""
    if type(memory_format) is str and memory_format == "contiguous":
        return memory_format
    name = torch_name(memory_format)
    name = _FORMAT_ALIASES.get(name.lower(), name) if isinstance(name, str) else name
    return choice(name, "memory_format", ("contiguous", "preserve", "channels_last", "F", "C"))


def format_order(like: View, memory_format: Any) -> tuple[int, ...] | None:
    """Return the dims of `like` in the order of a memory format, outermost first, or `None` for C order."""
    name = format_name(memory_format)
    if name == "contiguous":
        return None
    if name == "F":
        return tuple(reversed(range(like.ndim)))
    if name == "preserve":
        return kept_order(like)
    if not 3 <= like.ndim <= 5:
        raise ValueError(f"memory_format is 'channels_last', which needs 3, 4 or 5 dims, but the shape is {like.shape}")
    return (0, *range(2, like.ndim), 1)


def kept_order(like: View) -> tuple[int, ...] | None:
    """Return the dims of `like` in their order in memory, outermost first, or `None` for C order.

    This is the order that NumPy calls K.
    """
    if like.is_contiguous():
        return None
    backwards = tuple(reversed(range(like.ndim)))
    if like.permuted(backwards).is_contiguous():
        return backwards
    longest_stride_first = sorted([(-abs(like.stride(dim)), dim) for dim in range(like.ndim)])
    return tuple([dim for _, dim in longest_stride_first])
