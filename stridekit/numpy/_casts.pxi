# The casts for which the kernels give NumPy's values, and how NumPy's warnings about them are kept.

cdef enum Cast:  # From the easiest to the hardest, so that the maximum speaks for several.
    SAME
    QUIET
    MAY_OVERFLOW
    UNCOVERED

ctypedef fused float_bits:
    int16_t
    int32_t

cdef Py_ssize_t FEW_TO_WATCH = 4096  # NumPy casts fewer elements in the time that it takes to ask for its error state.


cdef Cast cast_between(cnp.dtype source, cnp.dtype target) except *:
    if source is target or source == target:
        return SAME
    if not is_real(source) or not is_real(target):
        # From anything wider, `ml_dtypes` rounds twice.
        names = {(<object>source).type.__name__, (<object>target).type.__name__}
        return QUIET if names == {"bfloat16", "float32"} and source.isnative and target.isnative else UNCOVERED
    if cnp.PyTypeNum_ISFLOAT(source.type_num):
        if cnp.PyTypeNum_ISINTEGER(target.type_num):
            return UNCOVERED
        return MAY_OVERFLOW if cnp.PyTypeNum_ISFLOAT(target.type_num) and target.itemsize < source.itemsize else QUIET
    return MAY_OVERFLOW if target.type_num == cnp.NPY_FLOAT16 and source.itemsize > 1 else QUIET


cdef inline bint is_real(cnp.dtype dtype) noexcept:
    return cnp.NPY_BOOL <= dtype.type_num <= cnp.NPY_DOUBLE or dtype.type_num == cnp.NPY_FLOAT16


cdef Cast allowed_cast(source, target, casting) except *:
    cdef Cast cast = cast_between(source, target)
    return cast if cast == SAME and casting == "same_kind" or np.can_cast(source, target, casting) else UNCOVERED


cdef bint covers(Cast cast, View like, dtype) except -1:
    if cast != MAY_OVERFLOW:
        return cast != UNCOVERED
    return like.count() >= FEW_TO_WATCH and dtype.isnative and np.geterr()["under"] == "ignore"


cdef bint can_watch(Cast cast, out) except -1:
    """Whether `vouched` could look through an array of the caller's."""
    return cast != MAY_OVERFLOW or cnp.PyArray_ISONESEGMENT(out) and cnp.PyArray_ISALIGNED(out)


cdef Conversion conversion_for(Cast cast):
    return None if cast == SAME else CAST


cdef vouched(Cast cast, View target, result):
    """`result`, unless the dense `target` shows that NumPy might have warned. Then it must do the cast again."""
    if cast != MAY_OVERFLOW or np.geterr()["over"] == "ignore":
        return result
    if target.itemsize == 2:
        infinite = has_infinity[int16_t](<int16_t*>(target.data + target.offset), target.count(), 0x7C00, 0x7FFF)
    else:
        infinite = has_infinity[int32_t](<int32_t*>(target.data + target.offset), target.count(), 255 << 23, 0x7FFFFFFF)
    return NotImplemented if infinite else result


cdef bint has_infinity(float_bits* values, Py_ssize_t count, float_bits infinity, float_bits magnitude) noexcept:
    cdef float_bits found = 0
    cdef Py_ssize_t place
    with nogil:
        for place in range(count):
            found |= -<float_bits>(<float_bits>(values[place] & magnitude) == infinity)
    return found != 0


cdef promoted(list dtypes):
    """NumPy's dtype for a mix of these. Even one alone may change: to native byte order, or a record with no gaps."""
    return dtypes[0] if len(dtypes) == 1 and dtypes[0].isbuiltin else np.result_type(*dtypes)
