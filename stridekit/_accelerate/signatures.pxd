"""Sums up the arguments of a call as one number, its "signature", so that a hook can recognise a call that recurs.

An estimate takes microseconds when its code is cold, which adds up if a loop makes the same call many times. So the
hooks remember the signatures of the calls in which NumPy is as quick. A signature covers all that an estimate depends
on. If two calls share one by chance, the second goes to NumPy, and that costs only time.
"""

cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport uint64_t

from stridekit._accelerate.keys cimport PySlice_Check, PySliceObject
from stridekit._accelerate.rules cimport (
    HAS_GIL, NumpyCall, Py_SIZE, PyDict_CheckExact, PyList_CheckExact, PyLong_CheckExact, PyTuple_CheckExact,
    is_array, small_integer,
)


cdef extern from *:
    bint PyDict_Next(PyObject* keywords, Py_ssize_t* place, PyObject** name, PyObject** value)
    bint PyFloat_Check(PyObject* value)
    PyObject** PySequence_Fast_ITEMS(PyObject* items)

cdef enum:
    SIGNED_ITEMS = 8  # A list or a tuple is known by its length and by this many of its first items.

cdef struct Signature:
    uint64_t number
    bint has_mask  # This says whether an argument is an array of bools, whose values an estimate may depend on.


cdef inline Signature signature_of(NumpyCall call, uint64_t start) noexcept:
    """Return the signature of a call. `start` sums up all else that its estimate depends on."""
    cdef Signature signature = Signature(start, False)
    cdef Py_ssize_t place = 0
    cdef Py_ssize_t count = call.count
    cdef PyObject* name
    cdef PyObject* value
    if call.keywords != NULL and PyDict_CheckExact(call.keywords):
        while PyDict_Next(call.keywords, &place, &name, &value):
            mix(&signature, <size_t>name)
            add_argument(&signature, value)
    elif call.keywords != NULL:
        count += Py_SIZE(call.keywords)
        add_argument(&signature, call.keywords)
    add_argument(&signature, call.first)
    for place in range(count):
        add_argument(&signature, call.rest[place])
    return signature


cdef inline void add_argument(Signature* signature, PyObject* argument) noexcept:
    """Add an argument. A list is looked into only under the GIL, since another thread could else change it."""
    cdef PyObject** items = &argument
    cdef Py_ssize_t count = 1
    if PyTuple_CheckExact(argument) or PyList_CheckExact(argument) and HAS_GIL:
        items = PySequence_Fast_ITEMS(argument)
        count = Py_SIZE(argument)
        mix(signature, count)
    for place in range(min(count, <Py_ssize_t>SIGNED_ITEMS)):
        add_item(signature, items[place])


cdef inline void add_item(Signature* signature, PyObject* item) noexcept:
    mix(signature, <size_t>item.ob_type)
    if is_array(item):
        add_layout(signature, <cnp.ndarray>item)
    elif PyLong_CheckExact(item):
        mix(signature, small_integer(item))
    elif PyTuple_CheckExact(item) or PyList_CheckExact(item):
        mix(signature, Py_SIZE(item))
    elif PySlice_Check(item):
        mix(signature, small_integer((<PySliceObject*>item).start))
        mix(signature, small_integer((<PySliceObject*>item).stop))
        mix(signature, small_integer((<PySliceObject*>item).step))
    elif not PyFloat_Check(item) and not cnp.PyArray_CheckScalar(<object>item):
        mix(signature, <size_t>item)  # A name, a dtype or a ufunc is known by its address.


cdef inline void add_layout(Signature* signature, cnp.ndarray array) noexcept:
    signature.has_mask |= cnp.PyArray_ISBOOL(array)
    mix(signature, 2 * cnp.PyArray_TYPE(array) + cnp.PyArray_ISNOTSWAPPED(array))
    mix(signature, cnp.PyArray_ITEMSIZE(array))
    for dim in range(cnp.PyArray_NDIM(array)):
        mix(signature, cnp.PyArray_DIM(array, dim))
        mix(signature, cnp.PyArray_STRIDE(array, dim))


cdef inline void mix(Signature* signature, uint64_t part) noexcept:
    """Add a part to a signature. The product with a large odd number spreads each bit over the higher ones."""
    signature.number = ((signature.number ^ signature.number >> 32) + part) * 0x9E3779B97F4A7C15ULL
