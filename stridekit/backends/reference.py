"""The `numpy` backend: the primitives in plain NumPy. It serves the dtypes that the CPU kernels do not."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from stridekit._primitives import Conversion, Lookup
from stridekit._view import View, host_view
from stridekit.backends.backend import Backend
from stridekit.backends.codings import Coding, decode_in_steps, encode_in_steps
from stridekit.backends.rules import convert, needs_rule, noting_faults
from stridekit.backends.schemes import find_scales

CHUNK = 1 << 15  # The primitives work on this many elements at a time, so that temporary arrays stay small.

backend = Backend("numpy", np.ndarray)
backend.takes_nan = True


@backend.primitive("view")
def view(array: np.ndarray) -> View:
    return host_view(array, None)


@backend.primitive("allocate")
def allocate(size: Sequence[int], stride: Sequence[int], dtype: np.dtype, device: int) -> np.ndarray:
    strides = [step * dtype.itemsize for step in stride]
    elements = View(None, np.uint8, size, stride)
    if elements.is_nested() and elements.bounds[1] == elements.count():  # Only a dense array can own its data.
        return np.ndarray(size, dtype, strides=strides)
    return view(np.empty(elements.bounds[1], dtype)).restrided(size, strides).numpy()


@backend.primitive("copy")
def copy(pairs: Iterable[tuple[View, View]], conversion: Conversion | None) -> None:
    for target, source in pairs:
        if conversion is None:
            np.copyto(*_squeezed_arrays(_records_as_bytes(target), _records_as_bytes(source)))
        elif needs_rule(conversion.rule, source.dtype, target.dtype):
            scales = [scale for scale in (conversion.scale, conversion.shift) if scale is not None]
            with _chunks(*_squeezed_arrays(target, source, *scales)) as chunks:
                for into, values, *factors in chunks:
                    into[...] = convert(
                        conversion.rule, values, target.dtype, *factors, nan=conversion.nan, limits=conversion.limits
                    )
        else:
            with noting_faults():
                into, values = _squeezed_arrays(target, source)
                np.copyto(into, values, casting="unsafe")


@backend.primitive("gather")
def gather(target: View, source: View, lookups: Sequence[Lookup]) -> None:
    for into, where, table, key in _keyed_chunks(target, source, lookups):
        _assign(into, where, table, key)


@backend.primitive("scatter")
def scatter(target: View, source: View, lookups: Sequence[Lookup]) -> None:
    for values, where, table, key in _keyed_chunks(source, target, lookups):
        _assign(table, key, values, where)


@backend.primitive("select")
def select(target: View, mask: View, chosen: View, other: View) -> None:
    into, flags, first, second = _squeezed_arrays(
        _records_as_bytes(target), mask, _records_as_bytes(chosen), _records_as_bytes(other)
    )
    np.copyto(into, second)
    np.copyto(into, first, where=flags)


@backend.primitive("triangle")
def triangle(target: View, source: View, diagonal: int, upper: bool) -> None:
    rows, columns = source.shape[-2:]
    # Whether a cell is kept depends on column - row alone, so the mask is a view of one line.
    line = np.full(rows + columns, not upper)
    edge = rows + diagonal - 1 if upper else rows + diagonal
    line[max(edge, 0) :] = upper
    mask = view(line).restrided((rows, columns), (-1, 1), rows - 1)
    into = _records_as_bytes(target).numpy()
    into[...] = np.zeros((), into.dtype)
    np.copyto(into, _records_as_bytes(source).numpy(), where=mask.numpy())


@backend.primitive("encode")
def encode(codes: View | None, values: View, scale: View, shift: View, coding: Coding) -> None:
    encode_in_steps(backend.driver, find_scales, codes, values, scale, shift, coding)


@backend.primitive("decode")
def decode(values: View, codes: View, scale: View, shift: View, coding: Coding) -> None:
    decode_in_steps(backend.driver, values, codes, scale, shift, coding)


@backend.primitive("from_numpy")
def from_numpy(array: np.ndarray, device: int) -> np.ndarray:
    return array


@backend.primitive("to_numpy")
def to_numpy(array: np.ndarray) -> np.ndarray:
    return array


def _records_as_bytes(view: View) -> View:
    """Return a view of records as plain bytes, so that their padding is copied too.

    A view of any other dtype, or of records that hold references, is returned as it is.
    """
    return view.retyped(np.dtype(f"V{view.itemsize}")) if view.dtype.names and not view.dtype.hasobject else view


def _keyed_chunks(plain: View, indexed: View, lookups: Sequence[Lookup]) -> Iterator[tuple[Any, ...]]:
    """Yield ``(array, where, table, key)`` for each chunk of a gather or a scatter, in C order.

    `indexed` is the side that the lookups apply to, and `plain` is the other side. ``array[where]`` is a chunk of
    `plain`, and ``table[key]`` is the matching elements of `indexed`. The table has one more dim for each lookup.
    """
    array, *indices = _squeezed_arrays(_records_as_bytes(plain), *(lookup.index for lookup in lookups))
    table = _records_as_bytes(indexed).permuted(_long_dims(plain))
    for lookup in lookups:
        table = table.inserted(table.ndim, lookup.extent, lookup.stride)
    kept = [dim for dim in range(table.ndim) if table.stride(dim) or dim >= array.ndim]
    for start in range(0, array.size, CHUNK):
        places = np.arange(start, min(start + CHUNK, array.size))
        where: Any = np.unravel_index(places, array.shape) if array.ndim else ()
        key: Any = [*where, *(resolved(lookup, index[where]) for lookup, index in zip(lookups, indices, strict=True))]
        yield array, where, table.permuted(tuple(kept)).numpy(), [key[dim] for dim in kept]


def _assign(into: np.ndarray, where: Any, table: np.ndarray, key: Any) -> None:
    """Do ``into[where] = table[key]``."""
    if into.dtype.kind != "T":
        into[(*where, ...)] = table[(*key, ...)]
        return
    # Before NumPy 2.3.2, indexing a StringDType array with arrays corrupts it.
    for indices in np.broadcast(0, *where, *key):
        into[indices[1 : 1 + len(where)]] = table[indices[1 + len(where) :]]


def _long_dims(view: View) -> tuple[int, ...]:
    """Return the dims whose extent is not 1."""
    return tuple(dim for dim in range(view.ndim) if view.extent(dim) != 1)


def _squeezed_arrays(*views: View) -> Any:
    """Return views as NumPy arrays without their dims of extent 1. A view may have more dims than NumPy allows."""
    return [view.permuted(_long_dims(view)).numpy() for view in views]


def _chunks(target: np.ndarray, *sources: np.ndarray) -> np.nditer:
    """Return an iterator over matching 1-d chunks of the arrays, which writes the target's chunks back."""
    access: Any = [["writeonly"]] + [["readonly"]] * len(sources)
    return np.nditer([target, *sources], ["external_loop", "buffered", "zerosize_ok"], access, buffersize=CHUNK)


def resolved(lookup: Lookup, values: np.ndarray) -> np.ndarray:
    """Return a lookup's indices as int64, wrapped or clipped as its mode says. Raise its error for a bad one."""
    values = np.asarray(values)
    # Unsigned values are capped before the cast, so that the largest uint64 does not turn into -1.
    index = (np.minimum(values, np.uint64(2**63 - 1)) if values.dtype.kind == "u" else values).astype(np.int64)
    if lookup.mode == "wrap":
        index = index + (index < 0) * lookup.extent  # The extent is added only to negative indices, so none overflows.
    elif lookup.mode == "clip":
        index = np.clip(index, 0, max(lookup.extent - 1, 0))
    bad = (index < 0) | (index >= lookup.extent)
    if bad.any():
        raise lookup.error(int(values[bad].flat[0]))
    return index
