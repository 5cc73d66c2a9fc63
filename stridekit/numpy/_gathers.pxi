# Functions that pick by indices.

# Before 2.3 NumPy wants an axis. `...` is none, so the call is then passed on.
cdef object LAST_AXIS = -1 if np.lib.NumpyVersion(np.__version__) >= "2.3.0" else ...


@before_numpy
def take(a, indices, axis=None, out=None, mode="raise"):
    if not is_ordinary(a) or mode not in ("raise", "wrap", "clip") or out is not None and not is_writable(out):
        return NotImplemented
    cdef View data = view_of(a), index = integer_view(indices)
    cdef Py_ssize_t dim = 0 if axis is None else dim_of(axis, data.ndim)
    if index.ndim == 0 and (axis is None or data.ndim == 1):
        return NotImplemented  # The result is a scalar.
    if axis is None:
        data = flattened(data)
    try:
        return taken(data, dim, index, "clip" if mode == "clip" else "wrap", "indices", data.dtype, out)
    except IndexError:
        if mode != "wrap":
            raise
    # A lookup wraps only once, from below.
    return taken(data, dim, wrapped(index, data.extents[dim]), "raise", "indices", data.dtype, out)


@before_numpy
def take_along_axis(arr, indices, axis=LAST_AXIS):
    if not is_ordinary(arr) or not is_ordinary(indices) or not cnp.PyArray_ISINTEGER(indices):
        return NotImplemented
    cdef View data = view_of(arr), index = view_of(indices), like = index
    if index.ndim != (1 if axis is None else data.ndim):
        return NotImplemented
    if axis is None:
        data, axis = flattened(data), 0
    cdef Py_ssize_t dim = dim_of(axis, data.ndim)
    for other in range(data.ndim):
        if other != dim and index.extents[other] == 1:
            like = like.repeated(other, data.extents[other])
    source = broadcast(data.repeated(dim, 1), like)
    target = new_like(like, data.dtype, agreed_order([index], True))  # NumPy lays it out after the indices.
    server(data).gather(target, source, (lookup(like, data.extents[dim], data.steps[dim], "wrap", "indices"),))
    return target.array


cdef View wrapped(View index, Py_ssize_t extent):
    result = np.array(index.array, INTP, order="C")
    cdef Py_ssize_t* values = <Py_ssize_t*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t place, value, count = index.count()
    with nogil:
        for place in range(count):
            value = values[place]
            value += extent * ((value < 0) - (value >= extent))  # Most need no division.
            values[place] = value if 0 <= value < extent else value % extent
    return view_of(result)
