"""The arguments that primitives take besides views: conversions, lookups and the parts of a join."""

cimport cython
cimport numpy as cnp

from stridekit._view cimport Borrowed, View, borrow, host_view

cnp.import_array()

cdef enum:
    MOST_DIMS = 64  # NumPy allows an array no more dims than this.

cdef extern from *:
    bint __builtin_add_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total)


@cython.final
cdef class Conversion:
    """Conversion(rule, scale=None, shift=None, nan=None)

    A conversion says how a copy turns each source value `x` into the target's dtype. `rule` is one of the names below.
    `scale` and `shift` are either both `None`, or both views with the shape of the source and the target. Their dtype
    is the float in which the arithmetic is done.

    ================ ==========================================================================================
    ``"cast"``       As ``astype``, but floats saturate at an integer's limits and NaN becomes 0.
    ``"round"``      `x`, or ``x * scale + shift``; to an integer it rounds half to even and saturates.
    ``"quantize"``   ``rint(x / scale) + shift``, saturated; `shift` alone for NaN and where `scale` is 0.
    ``"dequantize"`` ``(x - shift) * scale``.
    ``"pack"``       ``x & 0x0F | x >> 4 & 0xF0``, on unsigned integers.
    ``"unpack"``     ``x & 0x0F | x << 4 & 0x0F00``, on unsigned integers, cut to the target's width.
    ================ ==========================================================================================

    Under every rule, a float dtype that has no infinity saturates. Under ``"round"``, `nan` may give the integer that
    NaN becomes. A NaN is then not reported as an invalid value.
    """

    def __init__(self, str rule, View scale=None, View shift=None, nan=None, tuple limits=None):
        self.rule = rule
        self.scale = scale
        self.shift = shift
        self.nan = nan
        self.limits = limits


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Lookup:
    """A lookup tells a gather where to read along one dim of its source.

    `index` is a view of integers with the target's shape. Each of its values moves the place that is read by
    ``value * stride`` bytes, and the moves of a gather's lookups add up.

    The values from 0 to ``extent - 1`` are in range. `mode` says what happens to any other: ``"raise"`` raises
    `error(value)`, ``"clip"`` takes the nearest value in range, and ``"wrap"`` adds `extent` to a negative value and
    raises if it is still out of range.
    """

    def error(self, value):
        """Return the `IndexError` for a value that is out of range."""
        low = -self.extent if self.mode == "wrap" else 0
        fits = f"it must be from {low} to {self.extent - 1}" if self.extent else "there is nothing to take"
        return IndexError(f"{self.name} has the value {value}, which is out of range; {fits}")


cpdef Lookup lookup(View index, Py_ssize_t extent, Py_ssize_t stride, str mode, str name):
    """Return a new Lookup. This is quicker than a call of the class would be."""
    cdef Lookup made = Lookup.__new__(Lookup)
    made.index = index
    made.extent = extent
    made.stride = stride
    made.mode = mode
    made.name = name
    return made


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Parts:
    """The copies that join `items` into `whole` along `dim`, or that cut `whole` into them.

    An item is a View or a NumPy array. An item that lacks `dim` fills a single index of it. Iterating gives a
    (target, source) pair for each item that is not empty. The CPU reads the fields instead, and never makes the pairs.
    """

    cdef View view(self, Py_ssize_t number):
        """Return item `number` as a View, without checking its shape."""
        item = self.items[number]
        return item if type(item) is View else host_view(item, self.whole.backend)

    cdef Py_ssize_t end_of(self, const Borrowed* part, Py_ssize_t start, Py_ssize_t number, Py_ssize_t width) except -1:
        """Return the index along `dim` at which item `number` ends, given its fields and the index of its start.

        Another thread may have reshaped the item since the op checked it, so all code that reads an item calls this
        first. It raises if the item no longer fits, or if its itemsize is not `width`. A `width` of -1 allows any.
        """
        cdef bint lacks_dim = part.ndim == self.whole.ndim - 1
        cdef bint has_dim = part.ndim == self.whole.ndim and not self.stacks
        cdef bint fits = (lacks_dim or has_dim) and width in (-1, part.itemsize)
        cdef Py_ssize_t remaining = self.whole.extents[self.dim] - start
        cdef Py_ssize_t extent = 1
        cdef Py_ssize_t part_dim, padding
        if fits:
            for dim in range(self.whole.ndim):
                if dim != self.dim:
                    part_dim = dim - 1 if lacks_dim and dim > self.dim else dim
                    padding = self.whole.extents[dim] - part.extents[part_dim]
                    fits &= padding == 0 or (padding > 0 and self.pads)
                elif has_dim:
                    extent = part.extents[dim]
        if not fits or extent > remaining or (extent < remaining and number == len(self.items) - 1):
            raise ValueError("the shape of an input changed during the call")
        return start + extent

    cpdef View item(self, Py_ssize_t number, Py_ssize_t width=-1):
        """Return item `number` of a stack as a View, after checking its shape and `width` as `end_of` does."""
        part = self.view(number)
        fields = borrow(part)
        self.end_of(&fields, number, number, width)
        return part

    cdef View slot(self, View part, Py_ssize_t start):
        """Return the region of `whole` that belongs to an item which begins at index `start` of `dim`."""
        if part.ndim < self.whole.ndim:
            return self.whole.selected(self.dim, start)
        return self.whole.sliced(self.dim, start, part.extents[self.dim])

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        cdef Py_ssize_t number
        cdef Py_ssize_t start = 0
        for number in range(len(self.items)):
            part = self.view(number)
            fields = borrow(part)
            end = self.end_of(&fields, start, number, -1)
            slot = self.slot(part, start)
            start = end
            if part.count():
                yield (slot, part) if self.joins else (part, slot)


cpdef Parts parts(View whole, Py_ssize_t dim, list items, bint joins):
    """Return the Parts that join `items` into `whole` along `dim`, or that cut it into them if `joins` is False."""
    cdef Parts made = Parts.__new__(Parts)
    made.whole = whole
    made.items = items
    made.dim = dim
    made.joins = joins
    return made


cpdef Parts stacked(View whole, list items, bint pads):
    """Return the Parts in which each item fills one index of dim 0. With `pads`, an item may fill only a part of it."""
    cdef Parts made = parts(whole, 0, items, True)
    made.stacks = True
    made.pads = pads
    return made


cpdef Py_ssize_t joined_extent(list items, Py_ssize_t dim) except? -1:
    """Return the sum of the items' extents along `dim`, or -1 if their shapes differ along another dim.

    A `dim` of -1 stands for a stack: the shapes must be equal, and the result is the number of items.
    """
    cdef Borrowed part
    cdef Borrowed first = borrow(items[0])
    cdef Py_ssize_t total = 0
    for item in items:
        part = borrow(item)
        if part.ndim != first.ndim:
            return -1
        for other in range(part.ndim):
            if other != dim and part.extents[other] != first.extents[other]:
                return -1
        if __builtin_add_overflow(total, 1 if dim < 0 else part.extents[dim], &total):
            raise ValueError(f"the extents of arrays along dim {dim} add up to more than 64 bits hold")
    return total


cpdef list largest_extents(list items):
    """Return the largest extent of any item along each dim, or `None` if the items differ in their number of dims."""
    cdef Py_ssize_t[MOST_DIMS] largest
    cdef Borrowed part = borrow(items[0])
    cdef Py_ssize_t ndim = part.ndim
    if ndim > MOST_DIMS:
        raise ValueError(f"arrays[0] has {ndim} dims, but an array has {MOST_DIMS} at most")
    for dim in range(ndim):
        largest[dim] = 0
    for item in items:
        part = borrow(item)
        if part.ndim != ndim:
            return None
        for dim in range(ndim):
            largest[dim] = max(largest[dim], part.extents[dim])
    return [largest[dim] for dim in range(ndim)]


cpdef shared_dtype(list items):
    """Return the dtype that all the items have, or `None` if their dtypes differ."""
    cdef void* first = borrow(items[0]).dtype
    cdef void* other
    for item in items:
        other = borrow(item).dtype
        if other != first and <object>other != <object>first:
            return None
    return <object>first


cpdef list distinct_dtypes(list items):
    """Return each of the items' dtypes once, in the order in which they first appear."""
    cdef dict found = {}
    cdef cnp.dtype dtype
    cdef cnp.dtype previous = None
    for item in items:
        dtype = <cnp.dtype>borrow(item).dtype
        if cnp.PyTypeNum_ISSTRING(dtype.type_num):
            # Each array of strings has a new dtype object, which is slow to hash, so one integer serves as its key.
            found.setdefault((dtype.itemsize << 8 | dtype.type_num) << 8 | dtype.byteorder, dtype)
        elif dtype is not previous:
            found[dtype] = dtype
            previous = dtype
    return list(found.values())
