"""Decides for which casts the kernels give NumPy's values, and keeps NumPy's warnings about those casts."""

cimport numpy as cnp

from stridekit._engine.plan.formats cimport F16, F64, FLOATING, INTEGER, Format
from stridekit._engine.plan.inner_loops cimport ROW_GRAIN
from stridekit._engine.plan.steps cimport OVERFLOW, fits_float32
from stridekit._engine.recipes cimport format_of
from stridekit._faults cimport end_watch, report, start_watch
from stridekit._kernels cimport end_gil_hold, start_gil_hold
from stridekit._primitives cimport Conversion
from stridekit._view cimport View
from stridekit.numpy._attempts cimport MOST_UNDER_GIL, strict_context
from stridekit.numpy._orders cimport in_order
from stridekit.ops._support.results cimport backend_for, driver_for
from stridekit.ops.casts cimport kept_order

import numpy as np

from stridekit._errors import raise_if_foreign
from stridekit.backends.cpu.primitives import copy_pairs
from stridekit.backends.driver import CAST

cnp.import_array()

cdef object dtype_type = np.dtype

# NumPy casts fewer elements than this in the time that it takes to ask for its error state.
cdef Py_ssize_t FEW_TO_WATCH = 4096
# A cast that NumPy may have to finish goes in at most so many portions, each of at least so many elements.
cdef Py_ssize_t MOST_CAST_PORTIONS = 16
cdef Py_ssize_t LEAST_CAST_PORTION = 1 << 17


cdef object parsed_dtype(dtype):
    """Return `np.dtype(dtype)`. Raise `TypeError` for any form that might hold the deprecated code "a", and so warn."""
    if type(dtype) is str:
        if dtype.lstrip("<>=|").startswith("a") or "," in dtype or "(" in dtype:
            raise TypeError
    elif not isinstance(dtype, (dtype_type, type)):
        raise TypeError
    return dtype_type(dtype)


cdef CastTraits cast_between(cnp.dtype source, cnp.dtype target) except *:
    """Return the traits of the cast from `source` to `target`."""
    if source is target or source == target:
        return SAME
    cdef Format given = format_of(source)
    cdef Format wanted = format_of(target)
    if not given.width or not wanted.width:
        return UNCOVERED
    if is_extension(source) or is_extension(target):
        if not is_like_ml_dtypes(&given, &wanted) or not np.can_cast(source, target, "unsafe"):
            return UNCOVERED
    if given.kind == FLOATING and given.width > 1 and hides_signals(source, target):
        # A search for signalling NaNs pays only where NumPy's cast is much slower than a sum.
        return MAY_SIGNAL if source.type_num == cnp.NPY_FLOAT and is_extension(target) else UNCOVERED
    if wanted.kind != FLOATING:
        return MAY_SATURATE if given.kind == FLOATING and wanted.kind == INTEGER else CONVERTS
    if wanted.width == 1:
        return MAY_SATURATE
    narrows = given.storage != wanted.storage and (given.storage == F64 or wanted.storage == F16)
    return MAY_UNDERFLOW if given.kind == FLOATING and narrows else CONVERTS


cdef inline bint is_extension(cnp.dtype dtype) noexcept:
    """Return whether a dtype comes from outside NumPy, as those of ml_dtypes do."""
    return cnp.PyTypeNum_ISUSERDEF(dtype.type_num)


cdef bint hides_signals(cnp.dtype source, cnp.dtype target) except -1:
    """Return whether NumPy warns of a signalling NaN in this cast, while the kernels do not.

    That holds for casts to bool, casts to bfloat16, and casts from a dtype of ml_dtypes to float64.
    """
    if target.type_num == cnp.NPY_BOOL:
        return True
    if is_extension(target):
        return target.itemsize == 2 and not is_extension(source)
    return is_extension(source) and target.type_num == cnp.NPY_DOUBLE


cdef bint may_signal(View source) except -1:
    """Return whether `source` may hold a signalling NaN that NumPy would report. A sum faults if it meets one."""
    if source.dtype != np.float32 or np.geterr()["invalid"] == "ignore":
        return False
    try:
        strict_context().run(np.add.reduce, source.distinct().numpy(), None)
    except FloatingPointError as error:
        raise_if_foreign(error)
        return True
    return False


cdef inline bint is_like_ml_dtypes(const Format* source, const Format* target) noexcept:
    """Return whether the kernels give the same values as ml_dtypes for this cast.

    ml_dtypes rounds twice from anything wider than float32, and has rules of its own for unsigned floats.
    """
    if source.is_swapped or target.is_swapped or target.kind == FLOATING and not target.is_signed:
        return False
    return fits_float32(source) or source.kind != FLOATING and target.kind != FLOATING


cdef CastTraits allowed_cast(source, target, casting) except *:
    """Return the traits of a cast, or `UNCOVERED` if NumPy's rule `casting` forbids it."""
    cdef CastTraits cast = cast_between(source, target)
    return cast if cast == SAME and casting == "same_kind" or np.can_cast(source, target, casting) else UNCOVERED


cdef bint covers(CastTraits cast, View like) except -1:
    """Return whether the kernels may do a cast with these traits, on an array of the size and backend of `like`."""
    if cast & UNCOVERED or cast & MAY_SATURATE and backend_for(like).primitives["copy"] is not copy_pairs:
        return False
    return not cast & MAY_UNDERFLOW or like.count() >= FEW_TO_WATCH and np.geterr()["under"] == "ignore"


cdef bint is_quiet_cast(source, target) except -1:
    """Return whether the kernels give NumPy's values for a cast, and no value can make it fault.

    NumPy reports the faults of a cast around an inner loop in its own name or in the loop's, or drops them.
    """
    cdef CastTraits cast = cast_between(source, target)
    if cast == SAME:
        return True
    # The kernels quieten a signalling NaN of float16, which NumPy's cast keeps for the loop to report.
    return cast == CONVERTS and source.char != "e" and (target.char != "e" or source.itemsize == 1)


cdef Conversion conversion_for(CastTraits cast):
    return None if cast == SAME else CAST


cdef cast_into(View target, View source, CastTraits cast, result):
    """Cast `source` into `target` and return `result`. Return `NotImplemented` if NumPy must do the cast again."""
    if cast & MAY_SIGNAL and may_signal(source):
        return NotImplemented
    if cast & MAY_SATURATE and target.has_integers() and target.count() >= 2 * LEAST_CAST_PORTION:
        cast_until_a_fault(target, source)
        return result
    cdef int outer = start_watch()
    cdef bint held = start_gil_hold(target.count() <= MOST_UNDER_GIL)
    try:
        driver_for(target).move(target, source, conversion_for(cast))
    finally:
        end_gil_hold(held)
    cdef int faults = end_watch(outer)
    if faults & ~OVERFLOW:
        return NotImplemented
    if faults and not is_extension(target.dtype):  # ml_dtypes does not warn of an overflow.
        report(faults)
    return result


cdef cast_until_a_fault(View target, View source):
    """Cast floats to integers in portions. NumPy does the first portion that has a value out of range, and the rest.

    NumPy's integers for such values are its own, so it would otherwise have to do the whole cast again.
    """
    order = kept_order(target)
    target = in_order(target, order)
    source = in_order(source, order)
    if target.is_contiguous() and source.is_contiguous():
        target = target.reshaped((target.count(),))
        source = source.reshaped((source.count(),))
    cdef Py_ssize_t extent = target.extents[0]
    cdef Py_ssize_t rows = extent // min(target.count() // LEAST_CAST_PORTION, MOST_CAST_PORTIONS) + 1
    cdef Py_ssize_t top, count
    cdef int outer
    if target.ndim == 1:  # NumPy's integers differ between its vectors and the elements that are left over.
        rows += -rows % ROW_GRAIN
    for top in range(0, extent, rows):
        count = min(rows, extent - top)
        outer = start_watch()
        driver_for(target).move(target.sliced(0, top, count), source.sliced(0, top, count), CAST)
        if end_watch(outer):
            count = extent - top
            np.copyto(target.sliced(0, top, count).numpy(), source.sliced(0, top, count).numpy(), "unsafe")
            return


cdef promoted(list dtypes):
    """Return NumPy's dtype for a mix of `dtypes`.

    Even a single dtype may change: it gets the native byte order, and a record loses its gaps.
    """
    return dtypes[0] if len(dtypes) == 1 and dtypes[0].isbuiltin else np.result_type(*dtypes)
