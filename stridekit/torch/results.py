"""Turns an op's results into tensors, which share the memory that the op has filled."""

from typing import Any

import numpy as np
import torch

import stridekit
from stridekit._dtypes import integer_range
from stridekit.torch.dtypes import torch_dtype

# No tensor has a 4-bit dtype, so this attribute tells that a zero point belongs to packed codes.
PACKED_MARK = "is_of_packed_codes"


def as_tensors(result: Any, op_name: str) -> Any:
    """Return an array as a tensor, a tuple with its arrays as tensors, and anything else as it is."""
    if isinstance(result, np.ndarray):
        return _as_tensor(result, op_name)
    if isinstance(result, stridekit.QuantizedArray):
        return with_tensor_parameters(result._replace(values=as_tensors(result.values, op_name)), op_name)
    if type(result) is tuple:  # A named tuple is a batch of `collate`, whose fields are tensors already.
        return tuple([as_tensors(item, op_name) for item in result])
    return result


def with_tensor_parameters(q: stridekit.QuantizedArray, op_name: str) -> stridekit.QuantizedArray:
    """Return `q` with tensors for its scale and zero point. Zero points of fewer than 8 bits get a byte each."""
    zero_point = q.zero_point
    if isinstance(zero_point, np.ndarray):
        limits = integer_range(zero_point.dtype)
        if limits and torch_dtype(zero_point.dtype) is None:
            zero_point = zero_point.astype(np.int8 if limits[0] < 0 else np.uint8)
        zero_point = _as_tensor(zero_point, op_name)
        if q.packed is not None:
            setattr(zero_point, PACKED_MARK, True)
    return q._replace(scale=as_tensors(q.scale, op_name), zero_point=zero_point)


def _as_tensor(array: np.ndarray, op_name: str) -> Any:
    dtype = torch_dtype(array.dtype)
    if dtype is None:
        raise TypeError(f"{op_name}: the result has dtype {array.dtype}, which no tensor has; use stridekit.{op_name}")
    if not array.dtype.isnative:
        array = stridekit.to_copy(array, array.dtype.newbyteorder(), memory_format="preserve")
    if issubclass(array.dtype.type, (np.number, np.bool)):
        return torch.from_numpy(array)
    # `from_numpy` does not know the dtypes of ml_dtypes, so their bytes go across as integers.
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
