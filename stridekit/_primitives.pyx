"""What the primitives are given besides views: conversions, lookups and the parts of a join."""

cimport cython
cimport numpy as cnp

from stridekit._view cimport Borrowed, View, borrow, host_view

cnp.import_array()

cdef extern from *:
    bint __builtin_add_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* total)


@cython.final
cdef class Conversion:
    """Conversion(rule, scale=None, shift=None, nan=None)

    How a copy turns each source value `x` into the target's dtype. `scale` and `shift` are both given or both
    `None`: views with the pair's shape, in the float dtype that the arithmetic is done in.

    ================ ==========================================================================================
    ``"cast"``       As ``astype``, but floats saturate at an integer's limits and NaN becomes 0.
    ``"round"``      `x`, or ``x * scale + shift``; to an integer it rounds half to even and saturates.
    ``"quantize"``   ``rint(x / scale) + shift``, saturated; `shift` alone for NaN and where `scale` is 0.
    ``"dequantize"`` ``(x - shift) * scale``.
    ``"pack"``       ``x & 0x0F | x >> 4 & 0xF0``, on unsigned integers.
    ``"unpack"``     ``x & 0x0F | x << 4 & 0x0F00``, on unsigned integers, cut to the target's width.
    ================ ==========================================================================================

    Under every rule, a float dtype that has no infinity saturates. Under ``"round"``, `nan` may be the integer that
    NaN becomes, which is then no fault.
    """

    def __init__(self, str rule, View scale=None, View shift=None, nan=None, tuple limits=None):
        self.rule, self.scale, self.shift, self.nan = rule, scale, shift, nan
        self.limits = limits  # For the rule "encode", with which our own backends serve the primitive of that name.


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Lookup:
    """One term of a gather: each value of `index`, a view with the target's shape, adds ``value * stride`` bytes.

    Values from 0 to ``extent - 1`` are good. For the others, `mode` says what to do: ``"raise"`` `error(value)`,
    ``"clip"`` to the nearest good one, or ``"wrap"``: add `extent` to a negative value, and raise if it is still bad.
    """

    def error(self, value):
        """The `IndexError` for a bad value."""
        low = -self.extent if self.mode == "wrap" else 0
        fits = f"it must be from {low} to {self.extent - 1}" if self.extent else "there is nothing to take"
        return IndexError(f"{self.name} has the value {value}, which is out of range; {fits}")


cpdef Lookup lookup(View index, Py_ssize_t extent, Py_ssize_t stride, str mode, str name):
    cdef Lookup made = Lookup.__new__(Lookup)
    made.index, made.extent, made.stride, made.mode, made.name = index, extent, stride, mode, name
    return made


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Parts:
    """The (target, source) pairs that join `items` into `whole` along `dim`, or cut `whole` into them.

    An item is a View or a NumPy array; one that lacks `dim` fills a single index of it. The CPU reads the fields
    and never makes the pairs.
    """

    cdef View view(self, Py_ssize_t number):
        item = self.items[number]
        return item if type(item) is View else host_view(item, self.whole.backend)

    cdef Py_ssize_t end_of(self, const Borrowed* part, Py_ssize_t start, Py_ssize_t number, Py_ssize_t width) except -1:
        """Where an item ends along `dim`. Since the op checked it, another thread may have reshaped it, so whatever
        reads an item asks this first. Its elements must have `width` bytes, unless that is -1."""
        cdef bint lacks = part.ndim == self.whole.ndim - 1
        cdef bint fits = (lacks or part.ndim == self.whole.ndim and not self.stacks) and width in (-1, part.itemsize)
        cdef Py_ssize_t left = self.whole.extents[self.dim] - start, extent = 1, spare
        for dim in range(self.whole.ndim if fits else 0):
            if dim != self.dim:
                spare = self.whole.extents[dim] - part.extents[dim - (lacks and dim > self.dim)]
                fits &= spare == 0 or spare > 0 and self.pads
            elif not lacks:
                extent = part.extents[dim]
        if not fits or extent > left or extent < left and number == len(self.items) - 1:
            raise ValueError("the shape of an input changed during the call")
        return start + extent

    cpdef View item(self, Py_ssize_t number, Py_ssize_t width=-1):
        """Of a stack."""
        part = self.view(number)
        fields = borrow(part)
        self.end_of(&fields, number, number, width)
        return part

    cdef View slot(self, View part, Py_ssize_t start):
        if part.ndim < self.whole.ndim:
            return self.whole.selected(self.dim, start)
        return self.whole.sliced(self.dim, start, part.extents[self.dim])

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        cdef Py_ssize_t number, start = 0
        for number in range(len(self.items)):
            part = self.view(number)
            fields = borrow(part)
            end = self.end_of(&fields, start, number, -1)
            slot, start = self.slot(part, start), end
            if part.count():
                yield (slot, part) if self.joins else (part, slot)


cpdef Parts parts(View whole, Py_ssize_t dim, list items, bint joins):
    cdef Parts made = Parts.__new__(Parts)
    made.whole = whole
    made.items = items
    made.dim, made.joins = dim, joins
    return made


cpdef Parts stacked(View whole, list items, bint pads):
    """Items that each fill one index of dim 0; or if it `pads`, a part of that."""
    cdef Parts made = parts(whole, 0, items, True)
    made.stacks, made.pads = True, pads
    return made


cpdef Py_ssize_t joined_extent(list items, Py_ssize_t dim) except? -1:
    """The sum of the extents along `dim` (or the count, for -1); -1 if the shapes differ elsewhere."""
    cdef Borrowed part, first = borrow(items[0])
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
    """Along each dim; `None` if the items differ in their number of dims."""
    cdef Py_ssize_t[64] largest
    cdef Borrowed part = borrow(items[0])
    cdef Py_ssize_t ndim = part.ndim
    if ndim > 64:
        raise ValueError(f"arrays[0] has {ndim} dims, but an array has 64 at most")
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
    """The dtype that all the items have, or `None`."""
    cdef void* first = borrow(items[0]).dtype
    cdef void* other
    for item in items:
        other = borrow(item).dtype
        if other != first and <object>other != <object>first:
            return None
    return <object>first


cpdef list distinct_dtypes(list items):
    """In the order in which they first come."""
    cdef dict found = {}
    cdef cnp.dtype dtype, before = None
    for item in items:
        dtype = <cnp.dtype>borrow(item).dtype
        if cnp.PyTypeNum_ISSTRING(dtype.type_num):  # Each such array has a dtype of its own, which is slow to hash.
            found.setdefault((dtype.itemsize << 8 | dtype.type_num) << 8 | dtype.byteorder, dtype)
        elif dtype is not before:
            found[dtype] = before = dtype
    return list(found.values())
