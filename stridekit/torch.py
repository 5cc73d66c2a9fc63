"""stridekit's ops with PyTorch's tensors as results, which share the memory that the op has filled."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import stridekit
from stridekit.backends.backend import OPS

__all__ = sorted(OPS)


@functools.cache
def _torch_dtype(dtype: np.dtype) -> Any:
    """`None` if PyTorch has no such dtype. Its int4 and the like are names without arithmetic."""
    own = getattr(torch, dtype.name, None)
    is_shell = "int" in dtype.name and dtype.kind not in "iu"
    return own if isinstance(own, torch.dtype) and not is_shell else None


def _as_tensors(result: Any, name: str) -> Any:
    if isinstance(result, stridekit.QuantizedArray):
        return result._replace(**{field: _as_tensors(part, name) for field, part in result._asdict().items()})
    if isinstance(result, tuple):
        return tuple([_as_tensors(item, name) for item in result])
    if not isinstance(result, np.ndarray):
        return result
    dtype = _torch_dtype(result.dtype)
    if dtype is None:
        raise TypeError(f"{name}: the result has dtype {result.dtype}, which no tensor has; use stridekit.{name}")
    if not result.dtype.isnative:
        result = stridekit.to_copy(result, result.dtype.newbyteorder(), memory_format="preserve")
    if issubclass(result.dtype.type, (np.number, np.bool)):
        return torch.from_numpy(result)
    return torch.from_numpy(result.view(f"i{result.itemsize}")).view(dtype)


def _with_tensors(op: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(op, updated=())
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        result = op(*arguments, **keywords)
        out = keywords.get("out")
        has_out = out is not None and (op is not stridekit.rearrange or result is out)  # There it may name an axis.
        is_given = has_out or result is (arguments[0] if arguments else keywords.get("x"))
        if is_given and isinstance(result, stridekit.QuantizedArray):
            scale, zero_point = _as_tensors(result[1:], op.__name__)
            return result._replace(scale=scale, zero_point=zero_point)
        return result if is_given else _as_tensors(result, op.__name__)

    wrapper.__module__ = __name__
    return wrapper


globals().update({name: _with_tensors(getattr(stridekit, name)) for name in __all__})
