"""What all of Dask's overrides share: the backend, its refusals, and the `meta` run that checks a call."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np

import stridekit as sk
from stridekit._inputs import as_array, refuse_richer
from stridekit.backends.dask.chunks import (
    auto_chunks,
    cut_at,
    from_host,
    lazy_empty,
    rechunked,
    task_name,
    with_zero_gaps,
)
from stridekit.ops._support.sources import outline
from stridekit.ops.casts import format_name

backend = sk.register_backend("dask", da.Array)


@backend.primitive("from_numpy")
def from_numpy(array: np.ndarray, device: int) -> da.Array:
    return from_host(array, auto_chunks(array))


@backend.primitive("to_numpy")
def to_numpy(array: da.Array) -> np.ndarray:
    values = array.compute()
    # Dask hands back some 0-d results as scalars, and joins byte-swapped chunks in native order.
    return np.asarray(values, array.dtype)


def lazy(build: Callable[..., Any]) -> Callable[..., Any]:
    """Register ``build(like, **arguments)`` as the override of the op that has the same name.

    The override first runs the op on `meta` arrays, which checks the arguments. `build` then gets that run's result as
    `like`, and the arguments by name, with their defaults filled in. It is not called if the result is one empty array.
    """
    op = getattr(sk, build.__name__)
    signature = inspect.signature(op)

    @backend.impl(build.__name__)
    def override(*positional: Any, **keywords: Any) -> Any:
        call = signature.bind(*positional, **keywords)
        call.apply_defaults()
        arguments = call.arguments
        first_name = next(iter(signature.parameters))
        place = arguments.pop("backend", None)
        if place is not None and sk.get_backend(place) is not backend:
            return NotImplemented  # The call moves data off Dask, which `to_numpy` does.
        refuse_memory(arguments.pop("out", None), arguments.get("memory_format"))
        if place is not None and not isinstance(arguments[first_name], da.Array) and first_name in op.data:
            return NotImplemented  # The call moves data to Dask, which `from_numpy` does.
        if first_name == op.like:
            arguments[first_name] = outline(arguments[first_name])
        elif first_name in op.data and op is not sk.add:  # As arrays, the scalars of `add` would widen its result.
            arguments[first_name] = as_dask(arguments[first_name], first_name)
        for name in arguments.keys() & {"repeats", "widths", "key"}:  # These decide the result's shape.
            arguments[name] = computed(arguments[name])
        on_meta = {"backend": "meta"} if "backend" in signature.parameters else {}
        with np.errstate(over="ignore", invalid="ignore"):  # Faults are reported later, when the chunks are computed.
            like = op(**{name: stand_in(value, name) for name, value in arguments.items()}, **on_meta)
        if not isinstance(like, tuple) and not like.size:
            return _empty_result(like, op, arguments)
        arguments = {name: without_empty_chunks(value) for name, value in arguments.items()}
        return with_zero_gaps(build(like, **arguments))

    return build


def computed(value: Any) -> Any:
    """Return a value with any Dask array in it computed. Tuples are searched too."""
    if type(value) is tuple:
        return tuple(map(computed, value))
    return to_numpy(value) if isinstance(value, da.Array) else value


def refuse_memory(out: Any, memory_format: Any) -> None:
    """Raise `NotImplementedError` if a call asks for an `out` or for a memory format other than C order."""
    if out is not None:
        raise NotImplementedError(
            "backend 'dask' takes no out=, since its results are lazy; use the result, or write it with da.store"
        )
    if memory_format is not None and format_name(memory_format) in ("channels_last", "F"):
        raise no_strides_error(f"memory_format={memory_format!r}")


def no_strides_error(asked: str) -> NotImplementedError:
    """Return the error for an argument that asks for strides, which a Dask array does not have."""
    return NotImplementedError(
        f"backend 'dask' takes no {asked}, since its arrays have no memory format; use permute_copy or reorder"
    )


def as_dask(x: Any, name: str) -> da.Array:
    """Return `x` as a Dask array. Host data becomes one chunk, and is not copied."""
    if isinstance(x, da.Array):
        return x
    array = as_array(stand_in(x, name), name)
    return da.from_delayed(dask.delayed(array, task_name("table", array.dtype, array)), array.shape, array.dtype)


def stand_in(value: Any, name: str) -> Any:
    """Return an argument with a `meta` array in place of each Dask array, so that the op can check it."""
    if isinstance(value, (list, tuple)) and any(isinstance(item, da.Array) for item in value):
        if name != "arrays":
            raise TypeError(f"{name} is a {type(value).__name__} that holds Dask arrays; join them with stack first")
        return [stand_in(item, f"{name}[{place}]") for place, item in enumerate(value)]
    if not isinstance(value, da.Array):
        return value
    if math.isnan(value.size):
        raise ValueError(f"{name} has shape {value.shape}, but it must be known; call {name}.compute_chunk_sizes()")
    refuse_richer(type(value._meta), name)
    return sk.empty(value.shape, value.dtype, backend="meta")


def without_empty_chunks(value: Any) -> Any:
    """Return a Dask array rechunked to have no empty chunks. Return any other value as it is."""
    if isinstance(value, da.Array) and value.size:
        return rechunked(value, tuple(cut_at(np.cumsum(lengths).tolist()) for lengths in value.chunks))
    return value


def _empty_result(like: Any, op: Callable[..., Any], arguments: dict[str, Any]) -> da.Array:
    """Return an op's result that has no elements. Lazy indices are still checked when it is computed."""
    (first_name, x), *rest = arguments.items()
    if not any(isinstance(value, da.Array) and name.endswith(("index", "indices")) for name, value in rest):
        return lazy_empty(like, tuple((extent,) for extent in like.shape))
    zeros = dask.delayed(np.broadcast_to, pure=True)(np.zeros((), x.dtype), x.shape)
    name = task_name(op.__name__, like.dtype, arguments)
    return da.from_delayed(
        dask.delayed(op)(**{**arguments, first_name: zeros}, dask_key_name=name), like.shape, like.dtype
    )
