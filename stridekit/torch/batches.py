"""`collate` with PyTorch's dtypes. In a `DataLoader`'s worker it writes straight into new shared memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import stridekit
from stridekit._inputs import as_array
from stridekit.backends.table import foreign_backend
from stridekit.ops._support.arguments import checked_dtype
from stridekit.ops._support.samples import collate_samples
from stridekit.ops.collate import BatchMaker
from stridekit.ops.joins import joined_dtype, listed
from stridekit.torch.dtypes import promoted, torch_dtype
from stridekit.torch.results import as_tensors


def collate(arrays: Any, src: Any = None, dst: Any = None, **keywords: Any) -> Any:
    samples = arrays if isinstance(arrays, (list, tuple)) else listed(arrays)
    return collate_samples(samples, {"src": src, "dst": dst, **keywords}, _collate_arrays)


def _collate_arrays(items: Sequence[Any], out: Any = None, **keywords: Any) -> Any:
    """Return the batch of one field, with its lengths if they are asked for."""
    shared_tensors: list[torch.Tensor] = []

    def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray | None:
        is_tensor = dtype.isnative and torch_dtype(dtype) is not None
        if torch.utils.data.get_worker_info() is None or not is_tensor or 0 in shape:
            return None
        shared_tensors.append(_shared_tensor(shape, torch_dtype(dtype)))
        return as_array(shared_tensors[0], "out")

    is_new_tensor = out is None and not any(map(foreign_backend, set(map(type, items))))
    result = stridekit.collate(items, out=BatchMaker(_promoted, allocate) if is_new_tensor else out, **keywords)
    batch, lengths = result if isinstance(result, tuple) else (result, None)
    if is_new_tensor:
        batch = shared_tensors[0] if shared_tensors else as_tensors(batch, "collate")
    return batch if lengths is None else (batch, as_tensors(lengths, "collate"))


def _shared_tensor(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """Return a new tensor in shared memory. PyTorch's public `share_memory_` would copy the whole tensor first."""
    storage = torch.UntypedStorage._new_shared(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape)


def _promoted(dtypes: list[np.dtype]) -> np.dtype:
    """Return PyTorch's common dtype for these dtypes, or NumPy's if PyTorch lacks one of them."""
    common = promoted({torch_dtype(dtype) for dtype in dtypes})
    return joined_dtype(dtypes, None, None) if common is None else checked_dtype(common)
