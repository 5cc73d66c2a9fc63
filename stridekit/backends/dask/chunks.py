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

Lengths = tuple[int, ...]  # These are the lengths of the chunks along one dim.
# An operand is an array with a label for each of its dims, or a constant with `None` in place of the labels.
Operand = tuple[Any, Iterable[Hashable] | None]


def on_chunks(
    kernel: Callable[..., Any], dtype: np.dtype, chunks: Mapping[Any, Lengths], *operands: Operand
) -> da.Array:
    """Return a lazy array, each of whose chunks is what `kernel` returns for the matching chunks of the operands.

    `chunks` maps the label of each of the result's dims to its chunk lengths. Dims that share a label must have the
    same number of chunks. An operand's dim whose label the result lacks must be in one chunk.
    """
    chunks = {str(label): lengths for label, lengths in chunks.items()}  # Dask sorts labels, so they need one type.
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
    """Return a task name that only equal calls share.

    Dask's own names do not tell apart the dtypes of `ml_dtypes`, or records, so the dtype's text is hashed too.
    """
    return f"{label}-{tokenize(repr(dtype), *parts)}"


def from_host(array: np.ndarray, chunks: Any) -> da.Array:
    """Return a NumPy array as a Dask array with the given chunks."""
    return da.from_array(array, chunks, name=task_name("array", array.dtype, array, chunks))


def lazy_empty(like: Any, chunks: tuple[Lengths, ...]) -> da.Array:
    """Return a lazy array with the dtype of `like` and the given chunks, whose values are not set."""
    sides = [number_per_chunk(lengths, dim) for dim, lengths in enumerate(chunks)]
    return on_chunks(functools.partial(_empty, like.dtype), like.dtype, dict(enumerate(chunks)), *sides)


def _empty(dtype: np.dtype, *sides: np.ndarray) -> np.ndarray:
    return sk.empty([side.item() for side in sides], dtype, backend="cpu")


def with_zero_gaps(result: Any) -> Any:
    """Return an op's result, or tuple of results, with zeros in the gaps between a record's fields.

    Dask's own steps keep whatever lies in those gaps, so each chunk of such a dtype goes through our `copy`.
    """
    if type(result) is tuple:
        return tuple(map(with_zero_gaps, result))
    if not isinstance(result, da.Array) or not has_gaps(result.dtype):
        return result
    return on_chunks(sk.copy, result.dtype, chunks_of(result), labelled_by_dim(result))


def _run(kernel: Callable[..., np.ndarray], dtype: str, *chunks: Any) -> np.ndarray:
    """Call a kernel on chunks. The unused `dtype` makes Dask's name for the task differ from dtype to dtype."""
    return kernel(*map(_unnested, chunks))


def _unnested(chunk: Any) -> Any:
    """Return a chunk without the lists that Dask wraps it in, one for each label that the result lacks.

    Dask's ``concatenate=True`` would remove them too, but it copies.
    """
    return _unnested(chunk[0]) if isinstance(chunk, list) else chunk


def labelled_by_dim(x: da.Array) -> Operand:
    """Return `x` as an operand in which each dim's label is its number."""
    return x, range(x.ndim)


def chunks_of(x: da.Array) -> dict[Any, Lengths]:
    """Return the chunk lengths of `x`, keyed by the number of each dim."""
    return dict(enumerate(x.chunks))


def number_per_chunk(values: Iterable[int], label: Hashable) -> Operand:
    """Return an operand that gives each chunk along a dim one of `values`, as an array of one element."""
    return da.from_array(np.array(list(values), np.int64), 1), (label,)


def cut_at(ends: Iterable[int]) -> Lengths:
    """Return the lengths of the chunks that end at the given positions, leaving out empty chunks."""
    return tuple(end - start for start, end in itertools.pairwise(sorted({0, *ends})))


def divided(lengths: Lengths, block: int) -> Lengths:
    """Return each length divided by `block`, rounded up."""
    return tuple(-(-length // block) for length in lengths)


def aligned(x: da.Array, blocks: Mapping[int, int]) -> da.Array:
    """Rechunk `x` so that no chunk edge cuts a block. `blocks` maps dims to the lengths of their blocks.

    An edge inside a block moves back to that block's start, and the other edges stay.
    """
    chunks = list(x.chunks)
    for dim, block in blocks.items():
        chunks[dim] = cut_at([x.shape[dim], *(end - end % block for end in itertools.accumulate(x.chunks[dim][:-1]))])
    return rechunked(x, tuple(chunks))


def rechunked(x: da.Array, chunks: tuple[Lengths, ...]) -> da.Array:
    return x if x.chunks == chunks else x.rechunk(chunks)


def in_one_chunk(x: da.Array, dims: Collection[int]) -> da.Array:
    """Rechunk `x` into one chunk along `dims`. The other dims are cut so that chunks keep Dask's usual size."""
    if all(x.numblocks[dim] == 1 for dim in dims):
        return x
    return x.rechunk(auto_chunks(x, {dim: -1 for dim in dims}))


def auto_chunks(like: Any, fixed: Mapping[int, Any] | None = None) -> tuple[Lengths, ...]:
    """Return the chunks that Dask would choose for an array, with those of the dims in `fixed` as given.

    Unlike Dask's own choice, this works for any dtype and for empty arrays.
    """
    asked = tuple((fixed or {}).get(dim, "auto" if like.size else -1) for dim in range(like.ndim))
    return normalize_chunks(asked, like.shape, dtype=np.dtype(f"V{like.dtype.itemsize or 1}"))


def reshaped(x: da.Array, shape: Sequence[int]) -> da.Array:
    try:
        return x.reshape(tuple(shape))
    except NotImplementedError:  # Dask merges dims or splits them, but does not regroup them in one step.
        return x.reshape(-1).reshape(tuple(shape))


def along(x: da.Array, dim: int, key: Any) -> da.Array:
    """Index one dim of `x` with `key`."""
    return x[(*[slice(None)] * dim, key)]
