"""The ops that are one reorder of oneDNN, through its C API. The reorder is planned ahead, on NumPy's arrays."""

import ctypes
import ctypes.util
import itertools
import weakref
from collections.abc import Callable
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p

import numpy as np
from benchmarks.jobs import Job

from peers.with_numpy import NumPy

library = ctypes.CDLL(ctypes.util.find_library("dnnl"))
library.dnnl_version.restype = ctypes.POINTER(c_int * 3)
library.dnnl_fmt_tag2str.restype = ctypes.c_char_p
__version__ = ".".join(map(str, library.dnnl_version().contents))

# These are constants of oneDNN's headers.
CPU, IN_ORDER = 1, 1
SOURCE, TARGET = 1, 17
INVALID_ARGUMENTS, UNIMPLEMENTED = 2, 3
MOST_DIMS = 12
TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5, "uint8": 6}

OPS = {"copy", "to_copy", "view_copy", "permute_copy", "transpose_copy", "slice_copy", "select_copy"}
OPS |= {"pixel_shuffle", "pixel_unshuffle", "reorder"}
Call = Callable[[], np.ndarray]


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class OneDNN(NumPy):
    """NumPy's peer derives each op's view. Where that peer would copy the view, this one returns a call that does."""

    def __init__(self) -> None:
        self.engine = _create("engine_create", CPU, c_size_t(0))
        self.stream = _create("stream_create", self.engine, IN_ORDER)
        # The numbers of the blocked layouts differ between releases, so they are looked up by name.
        names = (library.dnnl_fmt_tag2str(number).decode() for number in itertools.count())
        self.tags = list(itertools.takewhile("format_tag_last".__ne__, names))

    def prepare(self, job: Job, out: np.ndarray | None = None) -> Call:
        if job.op not in OPS or not (out is None or out.flags.c_contiguous):
            raise NotImplementedError
        return job.bind(self, out)()

    def finish(self, view: np.ndarray, out: np.ndarray | None, dtype: str | None = None) -> Call:
        return self.regroup(view, view.shape, out, dtype)

    def regroup(self, view: np.ndarray, shape: tuple, out: np.ndarray | None, dtype: str | None = None) -> Call:
        result = np.empty(shape, dtype or view.dtype) if out is None else out
        target = result.reshape(view.shape)
        if view.dtype == target.dtype and view.itemsize == 8:  # It reorders no 8-byte type, so each is two int32.
            view = view[..., None].view("int32")
            target = target[..., None].view("int32")
        return self._planned(view, _strided(target), result, is_new=out is None)

    def reorder(
        self, x: np.ndarray, src: str, dst: str, dtype: str | None = None, out: np.ndarray | None = None, **others
    ) -> Call:
        if others or not src.isalpha():
            raise NotImplementedError
        letters = list(dict.fromkeys(filter(str.isalpha, dst.lower())))
        view = x.transpose([src.index(letter) for letter in letters])
        if dst.isalpha():
            return self.finish(view, out, dtype)
        # oneDNN calls the dims a, b, c and so on, so its name for "nChw8c" is "aBcd8b".
        ours, theirs = "".join(letters), "abcdefghijkl"[: len(letters)]
        tag = dst.translate(str.maketrans(ours + ours.upper(), theirs + theirs.upper()))
        if tag not in self.tags:
            raise NotImplementedError
        result = NumPy().reorder(x, src, dst, dtype=dtype) if out is None else out
        kind = _type(result.dtype)
        layout = _create("memory_desc_create_with_tag", view.ndim, _dims(view.shape), kind, self.tags.index(tag))
        return self._planned(view, layout, result, is_new=out is None)

    def _planned(self, view: np.ndarray, layout: c_void_p, result: np.ndarray, is_new: bool) -> Call:
        """The reorder from `view` to `layout`. It fills `result`, or with `is_new` a new array that is like it."""
        source_layout = _strided(view)
        plan = _create("reorder_primitive_desc_create", source_layout, self.engine, layout, self.engine, None)
        primitive = _create("primitive_create", plan)
        source = _create("memory_create", source_layout, self.engine, c_void_p(view.ctypes.data))
        target = _create("memory_create", layout, self.engine, c_void_p(result.ctypes.data))
        arguments = (Argument * 2)((SOURCE, source), (TARGET, target))

        def call(kept: tuple = (view, source, target)) -> np.ndarray:  # `arguments` does not keep these alive.
            made = result
            if is_new:
                made = np.empty_like(result)
                library.dnnl_memory_set_data_handle(target, c_void_p(made.ctypes.data))
            library.dnnl_primitive_execute(primitive, self.stream, 2, arguments)
            library.dnnl_stream_wait(self.stream)
            return made

        return call


def _create(function: str, *arguments: object) -> c_void_p:
    """Call a function that makes an object. The object is destroyed when the handle that this returns is dropped."""
    handle = c_void_p()
    status = getattr(library, f"dnnl_{function}")(byref(handle), *arguments)
    if status in (INVALID_ARGUMENTS, UNIMPLEMENTED):
        raise NotImplementedError
    if status:
        raise RuntimeError(f"dnnl_{function} returned {status}")
    kind = function.partition("_create")[0].removeprefix("reorder_")
    weakref.finalize(handle, getattr(library, f"dnnl_{kind}_destroy"), c_void_p(handle.value))
    return handle


def _strided(x: np.ndarray) -> c_void_p:
    """oneDNN's description of an array's layout."""
    if not (0 < x.ndim <= MOST_DIMS and x.flags.aligned):
        raise NotImplementedError
    strides = [stride // x.itemsize if extent > 1 else 1 for extent, stride in zip(x.shape, x.strides, strict=True)]
    if min(strides) <= 0:
        raise NotImplementedError
    return _create("memory_desc_create_with_strides", x.ndim, _dims(x.shape), _type(x.dtype), _dims(strides))


def _dims(values: tuple | list) -> ctypes.Array:
    return (c_int64 * MOST_DIMS)(*values)


def _type(dtype: np.dtype) -> int:
    if dtype.name not in TYPES or not dtype.isnative:
        raise NotImplementedError
    return TYPES[dtype.name]
