"""Choosing chunks, and running a kernel on each."""

import functools
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.tokenize import tokenize

import stridekit as sk
from stridekit.ops._support.records import has_gaps

Lengths = tuple[int, ...]  # Of the chunks along one dim.
Operand = tuple[Any, Iterable[Hashable] | None]  # An array and a label for each of its dims; `None` for a constant.


def on_chunks(
    kernel: Callable[..., Any], dtype: np.dtype, chunks: Mapping[Any, Lengths], *operands: Operand
) -> da.Array:
    """``kernel(*chunks of the operands)`` for each chunk of a result, whose dims are the labels in `chunks`.

    Dims with one label have as many chunks each, and a dim whose label the result lacks has one.
    """
    chunks = {str(label): lengths for label, lengths in chunks.items()}  # Dask sorts labels.
    labelled = [(array, None if labels is None else tuple(map(str, labels))) for array, labels in operands]
    known = {label for _, labels in labelled for label in labels or ()}
    return da.blockwise(
        functools.partial(_run, kernel, repr(dtype)),
        tuple(chunks),
        *itertools.chain.from_iterable(labelled),
        token=getattr(kernel, "func", kernel).__name__.strip("_"),
        meta=np.empty((0,) * len(chunks), dtype),
        adjust_chunks={label: lengths for label, lengths in chunks.items() if label in known},
        new_axes={label: lengths for label, lengths in chunks.items() if label not in known},
        align_arrays=False,
    )


def task_name(label: str, dtype: np.dtype, *parts: Any) -> str:
    """The same for equal calls only. Dask's own names do not tell apart the dtypes of `ml_dtypes`, or records."""
    return f"{label}-{tokenize(repr(dtype), *parts)}"


def from_host(array: np.ndarray, chunks: Any) -> da.Array:
    return da.from_array(array, chunks, name=task_name("array", array.dtype, array, chunks))


def unset(like: Any, chunks: tuple[Lengths, ...]) -> da.Array:
    """A lazy `empty`."""
    sides = [one_each(lengths, dim) for dim, lengths in enumerate(chunks)]
    return on_chunks(functools.partial(_empty, like.dtype), like.dtype, dict(enumerate(chunks)), *sides)


def _empty(dtype: np.dtype, *sides: np.ndarray) -> np.ndarray:
    return sk.empty([side.item() for side in sides], dtype, backend="cpu")


def with_zero_gaps(result: Any) -> Any:
    """An op's result or results. Dask's own steps keep what lies in a record's gaps, so such chunks are copied."""
    if type(result) is tuple:
        return tuple(map(with_zero_gaps, result))
    if not isinstance(result, da.Array) or not has_gaps(result.dtype):
        return result
    return on_chunks(sk.copy, result.dtype, chunks_of(result), whole(result))


def _run(kernel: Callable[..., np.ndarray], dtype: str, *chunks: Any) -> np.ndarray:
    """`dtype` is here to be part of the task's name: see `task_name`."""
    return kernel(*map(_unnested, chunks))


def _unnested(chunk: Any) -> Any:
    """Dask puts a chunk in one list for each label that the result lacks. Its `concatenate=True` would copy."""
    return _unnested(chunk[0]) if isinstance(chunk, list) else chunk


def whole(x: da.Array) -> Operand:
    """With each dim labelled by its number."""
    return x, range(x.ndim)


def chunks_of(x: da.Array) -> dict[Any, Lengths]:
    return dict(enumerate(x.chunks))


def one_each(values: Iterable[int], label: Hashable) -> Operand:
    """An operand that tells each chunk along a dim a number of its own, as an array of one element."""
    return da.from_array(np.array(list(values), np.int64), 1), (label,)


def cut_at(ends: Iterable[int]) -> Lengths:
    return tuple(end - start for start, end in itertools.pairwise(sorted({0, *ends})))


def divided(lengths: Lengths, block: int) -> Lengths:
    return tuple(-(-length // block) for length in lengths)


def aligned(x: da.Array, blocks: Mapping[int, int]) -> da.Array:
    """With each chunk edge that cuts a block moved back to that block's start. The others stay."""
    chunks = list(x.chunks)
    for dim, block in blocks.items():
        chunks[dim] = cut_at([x.shape[dim], *(end - end % block for end in itertools.accumulate(x.chunks[dim][:-1]))])
    return rechunked(x, tuple(chunks))


def rechunked(x: da.Array, chunks: tuple[Lengths, ...]) -> da.Array:
    return x if x.chunks == chunks else x.rechunk(chunks)


def uncut(x: da.Array, dims: Collection[int]) -> da.Array:
    """In one chunk along `dims`, and thinner along the others where that keeps chunks to Dask's usual size."""
    if all(x.numblocks[dim] == 1 for dim in dims):
        return x
    return x.rechunk(auto_chunks(x, {dim: -1 for dim in dims}))


def auto_chunks(like: Any, fixed: Mapping[int, Any] | None = None) -> tuple[Lengths, ...]:
    """Dask's choice, for any dtype and for empty arrays too."""
    asked = tuple((fixed or {}).get(dim, "auto" if like.size else -1) for dim in range(like.ndim))
    return normalize_chunks(asked, like.shape, dtype=np.dtype(f"V{like.dtype.itemsize or 1}"))


def reshaped(x: da.Array, shape: Sequence[int]) -> da.Array:
    try:
        return x.reshape(tuple(shape))
    except NotImplementedError:  # Dask merges dims or splits them, but does not regroup them in one step.
        return x.reshape(-1).reshape(tuple(shape))


def along(x: da.Array, dim: int, key: Any) -> da.Array:
    return x[(*[slice(None)] * dim, key)]
