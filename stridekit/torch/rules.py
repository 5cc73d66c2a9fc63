"""The ops for which PyTorch's rules are not NumPy's. Each adapts its arguments for the op of its name."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import stridekit
from stridekit._dtypes import is_float, is_number
from stridekit._inputs import SEQUENCES, as_array
from stridekit.backends.table import foreign_backend, host_backend
from stridekit.ops._support.arguments import checked_dtype
from stridekit.ops._support.loans import Loans
from stridekit.ops._support.values import literal
from stridekit.ops.joins import listed
from stridekit.ops.selects import WithResultDtype
from stridekit.torch.batches import collate
from stridekit.torch.dtypes import NUMBERS, dtype_of, promoted, ready_for_cast, result_type, with_default_dtype
from stridekit.torch.keys import in_numpys_terms
from stridekit.torch.results import PACKED_MARK, as_tensors

RULES: dict[str, Callable[..., Any]] = {"collate": collate}

_dtype_attribute = operator.attrgetter("dtype")


def _rule(function: Callable[..., Any]) -> Callable[..., Any]:
    """List a function in `RULES`, as the rule of the op that has its name."""
    RULES[function.__name__] = function
    return function


@_rule
def index(x: Any, key: Any, *, out: Any = None) -> Any:
    loans = Loans(False)
    view, key = in_numpys_terms(loans.lend(x, "x", None), key, loans)
    return stridekit.index(view, key, out=out)


@_rule
def assign(x: Any, key: Any, value: Any) -> Any:
    loans = Loans(False)
    array = loans.lend(x, "x", None)
    if not isinstance(array, np.ndarray) and foreign_backend(type(array)) is None:
        return stridekit.assign(x, key, value)  # The op raises the error that says why `x` cannot be written to.
    view, key = in_numpys_terms(array, key, loans)
    value = ready_for_cast(loans.lend(value, "value", None), array.dtype)
    if isinstance(value, np.ndarray) and _needs_unsafe_cast(value.dtype, array.dtype):
        value = stridekit.to_copy(value, array.dtype)
    written = stridekit.assign(view, key, value)
    return loans.returned(array) if isinstance(array, np.ndarray) else written


def _needs_unsafe_cast(source: np.dtype, target: np.dtype) -> bool:
    """Return whether an assignment casts real numbers in a way that PyTorch allows and NumPy's "same_kind" does not."""
    is_real = is_number(source) and source.kind != "c"
    return is_real and is_number(target) and not np.can_cast(source, target, "same_kind")


@_rule
def where(condition: Any, x: Any, y: Any, *, out: Any = None) -> Any:
    x = _operand(x, "x")
    y = _operand(y, "y")
    dtype = result_type(x, y)
    if dtype is None:
        return stridekit.where(condition, x, y, out=out)
    target = checked_dtype(dtype)
    x = _ready_operand(x, "x", dtype)
    y = _ready_operand(y, "y", dtype)
    if x.dtype == target and y.dtype == target:
        return stridekit.where(condition, x, y, out=out)
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray) and "where" not in host_backend().overrides:
        # The op casts a portion at a time, which spares a copy of the whole operand.
        x = x.view(WithResultDtype)
        x.result_dtype = target
    else:
        x = x if x.dtype == target else stridekit.to_copy(x, target)
        y = y if y.dtype == target else stridekit.to_copy(y, target)
    return stridekit.where(condition, x, y, out=out)


def _operand(value: Any, name: str) -> Any:
    """Return an array or one of Python's numbers. PyTorch takes a NumPy scalar for such a number."""
    if isinstance(value, (np.number, np.bool)):
        return value.item()
    if type(value) in NUMBERS or foreign_backend(type(value)) is not None:
        return value
    return as_array(with_default_dtype(Loans(False).lend(value, name, None)), name)


def _ready_operand(value: Any, name: str, dtype: Any) -> Any:
    """Return an array whose cast to `dtype` gives the values that PyTorch's cast of `value` would."""
    if type(value) in NUMBERS:
        return literal(ready_for_cast(value, dtype), name, checked_dtype(dtype)).numpy()
    if dtype == torch.float16 and value.dtype.kind in "iu":
        return value  # PyTorch rounds to float32 first, but that changes no integer within float16's range.
    return ready_for_cast(value, dtype)


@_rule
def add(a: Any, b: Any, *, alpha: Any = 1, out: Any = None) -> Any:
    """Let PyTorch compute the sum, since its rounding is not NumPy's."""
    if any([foreign_backend(type(value)) is not None for value in (a, b, out)]):
        return stridekit.add(a, b, alpha=alpha, out=out)
    operands = [_operand(a, "a"), _operand(b, "b")]
    np.broadcast_shapes(*[np.shape(operand) for operand in operands])  # A mismatch is a ValueError, as in every op.
    tensors = [_addend(given, operand) for given, operand in zip((a, b), operands, strict=True)]
    try:
        total = torch.add(*tensors, alpha=alpha)
    except RuntimeError as error:
        raise TypeError(f"PyTorch cannot add these: {error}") from None
    return total.contiguous() if out is None else stridekit.copy(total, out=out)


def _addend(given: Any, operand: Any) -> Any:
    """Return what `torch.add` gets for the argument `given`, which `_operand` has read as `operand`."""
    if isinstance(given, torch.Tensor):
        return given
    return operand if type(operand) in NUMBERS else as_tensors(stridekit.copy(operand), "add")


@_rule
def cat(arrays: Any, dim: Any = 0, *, dtype: Any = None, casting: Any = None, out: Any = None) -> Any:
    return _joined(stridekit.cat, arrays, dim, dtype, casting, out)


@_rule
def stack(arrays: Any, dim: Any = 0, *, dtype: Any = None, casting: Any = None, out: Any = None) -> Any:
    return _joined(stridekit.stack, arrays, dim, dtype, casting, out)


def _joined(op: Callable[..., Any], arrays: Any, dim: Any, dtype: Any, casting: Any, out: Any) -> Any:
    """Call `cat` or `stack` with the dtype and the rounding that PyTorch would use for these inputs."""
    if type(arrays) is not list and type(arrays) is not tuple:
        arrays = listed(Loans(True).lend(arrays, "arrays", None))
    target = dtype_of(out) if dtype is None else dtype
    if target is None and arrays:
        types = set(map(type, arrays))
        dtypes = set(map(_dtype_attribute if types == {torch.Tensor} else dtype_of, arrays))
        if len(dtypes) == 1 and len(types) == 1 and hasattr(arrays[0], "dtype"):
            return op(arrays, dim, casting=casting, out=out)
        dtype = promoted(dtypes)
        target = dtype
        if dtype is not None:
            arrays = [with_default_dtype(item) for item in arrays]
        if dtype is not None and casting is None:
            casting = "unsafe"  # NumPy's rules forbid some of PyTorch's promotions, such as int64 to bfloat16.
    if target is not None and is_float(checked_dtype(target)) and casting in (None, "same_kind", "unsafe"):
        arrays = [ready_for_cast(item, target) for item in arrays]
    return op(arrays, dim, dtype=dtype, casting=casting, out=out)


@_rule
def to_copy(x: Any, dtype: Any = None, *, out: Any = None, **keywords: Any) -> Any:
    return stridekit.to_copy(ready_for_cast(x, dtype_of(out) if dtype is None else dtype), dtype, out=out, **keywords)


@_rule
def pad(x: Any, widths: Any, mode: Any = "constant", value: Any = 0, *, out: Any = None) -> Any:
    return stridekit.pad(x, widths, mode, _number_for(x, value), out=out)


@_rule
def scatter(x: Any, dim: Any, index: Any, source: Any, *, out: Any = None) -> Any:
    return stridekit.scatter(x, dim, index, _number_for(x, source), out=out)


def _number_for(x: Any, value: Any) -> Any:
    """Round a Python float as PyTorch would before it stores the float in `x`. Return any other value as it is."""
    return ready_for_cast(value, dtype_of(x)) if type(value) is float and not isinstance(x, SEQUENCES) else value


@_rule
def as_strided_copy(x: Any, size: Any, stride: Any, storage_offset: Any = None, *, out: Any = None) -> Any:
    if storage_offset is not None and isinstance(x, torch.Tensor) and x.storage_offset():
        raise TypeError(
            "storage_offset is given, but x does not start its storage, from which PyTorch counts; "
            "use stridekit.as_strided_copy to count from the start of x"
        )
    return stridekit.as_strided_copy(x, size, stride, 0 if storage_offset is None else storage_offset, out=out)


@_rule
def empty(size: Any, dtype: Any = None, **keywords: Any) -> Any:
    return stridekit.empty(size, torch.get_default_dtype() if dtype is None else dtype, **keywords)


@_rule
def empty_strided(size: Any, stride: Any, dtype: Any = None, **keywords: Any) -> Any:
    return stridekit.empty_strided(size, stride, torch.get_default_dtype() if dtype is None else dtype, **keywords)


@_rule
def dequantize(*arguments: Any, **keywords: Any) -> Any:
    zero_point = arguments[2] if len(arguments) > 2 else keywords.get("zero_point")
    codes = arguments[0] if arguments else keywords.get("q")
    if hasattr(zero_point, PACKED_MARK) and keywords.get("packed") is None and dtype_of(codes) == torch.uint8:
        raise ValueError(
            "zero_point is that of packed 4-bit codes; pass packed with their dtype, or pass the result of "
            "quantize_dynamic whole, as in dequantize(q)"
        )
    return stridekit.dequantize(*arguments, **keywords)
