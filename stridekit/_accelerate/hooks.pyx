"""The hooks that `accelerate` puts into NumPy. All that stridekit assumes of NumPy's objects is in this file.

Each hook is one pointer, swapped inside one of NumPy's objects, so references that the program already holds see it. A
hook offers a large call to an attempt, and hands any other call to the function that it replaced. If a copy of a hook's
pointer outlives `unhook`, it hands every call on.

A large record array that NumPy makes may lie in recycled memory, so each hook zeroes the gaps between its fields.

These are the pointers that are swapped:

    methods      the definition that their descriptor points to, where even specialised bytecode looks on each call
    built-ins    their definition too; and Python's hash of a built-in, which would else change with its C function
    functions    the `vectorcall` of the object that dispatches to `__array_function__`
    ufuncs       their `vectorcall`; and the C functions of `reduce` and `accumulate`, which bound methods share
    x[key]       the mapping slots of `ndarray` and `memmap`, and the wrappers through which `super()` reaches them
    memory       the default of the context variable that holds NumPy's allocator, which holds for every thread
"""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from stridekit._accelerate.keys cimport has_indices, picks_few, picks_much
from stridekit._accelerate.offers cimport Hook, Timing, offer_to, stop_timing
from stridekit._accelerate.reshapes cimport reshaped_view
from stridekit._accelerate.rules cimport (
    ACCUMULATE, ARGMAX, ARGMIN, ARGSORT, ARRAY, AS_ANY_ARRAY, AS_ARRAY, AS_C, AS_F, ASTYPE, BY_FIRST, BY_SECOND, CHOOSE,
    COMPRESS, COPY, EMPTY, EMPTY_LIKE, FLATTEN, HOOK_KINDS, JOIN, KEY_FACTOR, NONZERO, PARTITION, RAVEL, REDUCE, REPEAT,
    RESHAPE, SORT, TAKE, TOBYTES, TOFILE, UFUNC, WHERE, HookKind, NumpyCall, PyList_CheckExact, PyLong_CheckExact,
    PyTuple_CheckExact, bytes_of, is_builtin, is_large,
)
from stridekit._accelerate.signatures cimport Signature, signature_of
from stridekit._engine.runtime.cache cimport SMALLEST_BLOCK
from stridekit._engine.runtime.pool cimport thread_limit
from stridekit._vectorcall cimport PyVectorcall_NARGS
from stridekit.numpy._attempts cimport clear_numpys_gaps
from stridekit.numpy._estimates cimport attempting, has_found_no_gain
from stridekit.numpy._operands cimport memmap

import sys
import types
from functools import partial

import numpy as np
from numpy.fft import _pocketfft_umath

from stridekit import _accelerate
from stridekit._accelerate import files, lanes
from stridekit._accelerate.elementwise import elementwise
from stridekit._accelerate.loops import UFUNCS
from stridekit._accelerate.methods import METHODS
from stridekit._accelerate.reductions import reduce
from stridekit._accelerate.subscripts import getitem, setitem
from stridekit._engine.runtime.memory import handlers
from stridekit.numpy._functions import FUNCTIONS
from stridekit.ops._support.records import has_gaps

cnp.import_array()

cdef extern from *:
    """
    /* Each kind of hook has a C function for each calling convention, into which its size test is inlined. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #define INLINED static CYTHON_INLINE PyObject*
    INLINED on_method(int, PyObject*, PyObject**, Py_ssize_t, PyObject*, PyObject*);
    INLINED on_function(int, PyObject*, PyObject**, size_t, PyObject*);
    #define APART static __attribute__((noinline))
    APART PyObject* on_large_method(int, PyObject*, PyObject**, Py_ssize_t, PyObject*, PyObject*);
    APART PyObject* on_large_function(int, PyObject*, PyObject**, size_t, PyObject*);
    APART int on_unusual_write(PyObject*, PyObject*, PyObject*);
    /* These numbers are the values of HookKind. */
    #define METHODS(make) make(0) make(1) make(2) make(3) make(4) make(5) make(6) make(7) make(8) make(9) \
        make(10) make(11) make(12) make(13) make(14) make(15) make(16) make(17) make(18)
    #define BUILTINS(make) make(19) make(20) make(21) make(22) make(23) make(24)
    #define FUNCTIONS(make) make(25) make(26) make(27) make(28) make(29) make(30)
    #define METHOD(n) \
        static PyObject* fast_##n(PyObject* self, PyObject** values, Py_ssize_t count, PyObject* names) { \
            return on_method(n, self, values, count, NULL, names); \
        } \
        static PyObject* hook_##n(PyObject* self, PyObject* values, PyObject* keywords) { \
            return on_method(n, self, &PyTuple_GET_ITEM(values, 0), Py_SIZE(values), values, keywords); \
        }
    #define BUILTIN(n) \
        static PyObject* hook_##n(PyObject* module, PyObject** values, Py_ssize_t count, PyObject* names) { \
            return on_function(n, module, values, count, names); \
        }
    #define FUNCTION(n) \
        static PyObject* hook_##n(PyObject* function, PyObject** values, size_t flags, PyObject* names) { \
            return on_function(n, function, values, flags, names); \
        }
    #define HOOK(n) (void*)hook_##n,
    #define FAST(n) (void*)fast_##n,
    METHODS(METHOD) BUILTINS(BUILTIN) FUNCTIONS(FUNCTION)
    static void *hooks[] = {METHODS(HOOK) BUILTINS(HOOK) FUNCTIONS(HOOK)}, *fast_hooks[] = {METHODS(FAST)};
    static PyObject* nonzero_hook(PyObject* self, PyObject* values) {
        return values ? hook_16(self, values, NULL) : fast_16(self, NULL, 0, NULL);
    }
    """
    void* nonzero_hook  # `nonzero` takes no keywords. Newer NumPys give it NULL for its empty arguments.
    void** hooks
    void** fast_hooks

    enum:
        METH_NOARGS, METH_VARARGS, METH_KEYWORDS, METH_FASTCALL

    ctypedef struct PyMethodDef:
        void* ml_meth
        int ml_flags

    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method

    ctypedef struct PyCFunctionObject:
        PyMethodDef* m_ml

    ctypedef struct PyWrapperDescrObject:
        void* d_wrapped

    ctypedef struct PyMappingMethods:
        void* mp_subscript
        void* mp_ass_subscript

    ctypedef struct Type "PyTypeObject":
        PyMappingMethods* tp_as_mapping
        Py_ssize_t tp_vectorcall_offset
        void* tp_hash

    Type PyCFunction_Type

    PyObject* Py_NotImplemented
    void Py_XDECREF(PyObject* value)
    void* PyVectorcall_Function(object function)

ctypedef PyObject* (*Vectorcall)(PyObject*, PyObject**, size_t, PyObject*) noexcept
ctypedef PyObject* (*FastCall)(PyObject*, PyObject**, Py_ssize_t, PyObject*) noexcept
ctypedef PyObject* (*TupleCall)(PyObject*, PyObject*, PyObject*) noexcept
ctypedef PyObject* (*Subscript)(PyObject*, PyObject*) noexcept
ctypedef int (*Assignment)(PyObject*, PyObject*, PyObject*) noexcept
ctypedef Py_hash_t (*Hash)(PyObject*) noexcept
ctypedef PyObject* (*Clearing)(int, PyObject*) noexcept
ctypedef PyObject* (*Offer)(void*, PyObject*, PyObject**, Py_ssize_t, PyObject*, Timing*) noexcept

METHOD_KINDS = {
    "copy": COPY, "flatten": FLATTEN, "tobytes": TOBYTES, "compress": COMPRESS, "astype": ASTYPE, "reshape": RESHAPE,
    "ravel": RAVEL, "take": TAKE, "repeat": REPEAT, "choose": CHOOSE, "tofile": TOFILE, "sort": SORT,
    "argsort": ARGSORT, "partition": PARTITION, "argmax": ARGMAX, "argmin": ARGMIN, "nonzero": NONZERO,
}
# The other functions of `stridekit.numpy` only call a method or one of these.
FUNCTION_KINDS = {
    "array": ARRAY, "asarray": AS_ARRAY, "asanyarray": AS_ANY_ARRAY, "ascontiguousarray": AS_C, "asfortranarray": AS_F,
    **dict.fromkeys(["concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"], JOIN),
    **dict.fromkeys(["copyto", "tril", "triu", "tile", "roll", "pad", "putmask"], BY_FIRST),
    **dict.fromkeys(["take_along_axis", "put_along_axis", "save"], BY_SECOND),
    "where": WHERE,
    "empty": EMPTY, "empty_like": EMPTY_LIKE,  # These two have no attempt, and are hooked only to zero their gaps.
}

cdef enum:
    REMEMBERED_BITS = 8  # This many bits of a signature give its place in `left_to_numpy`.

cdef void* originals[HOOK_KINDS]  # These are NumPy's own C functions, one for each kind of hook.
cdef PyMethodDef definitions[HOOK_KINDS]  # These are copies of NumPy's definitions that call our hooks.
cdef void* numpys_read  # This is NumPy's own function for ``x[key]``.
cdef void* numpys_write  # This is NumPy's own function for ``x[key] = value``.
cdef void* pythons_hash  # This is Python's own hash of a built-in function.
# The key is the address of a NumPy function, of an entry of `definitions`, or of `numpys_read` or `numpys_write`.
cdef dict known_hooks = {}
cdef Py_ssize_t least_bytes = 0  # A call that moves fewer bytes goes straight to NumPy.
cdef uint64_t left_to_numpy[1 << REMEMBERED_BITS]  # These are the signatures of calls in which NumPy is as quick.
cdef list open_profiles = _accelerate.OPEN_PROFILES
cdef bint is_hooked = False
cdef list swaps = []  # Each swap holds an address, NumPy's pointer and our pointer. The list is filled once.


# The hooks below handle raw pointers, so that a small call costs only a test and a jump, and so that an error gains no
# frame in its traceback. They call the functions that use Python objects through a cast, for the same reason.

cdef inline PyObject* on_method "on_method"(
    int kind, PyObject* owner, PyObject** values, Py_ssize_t count, PyObject* packed, PyObject* keywords
) noexcept:
    """Handle a call of a method. `packed` is the tuple of arguments, or NULL if the method is called without one."""
    if is_large(<HookKind>kind, NumpyCall(owner, values, count, keywords), least_bytes):
        return on_large_method(kind, owner, values, count, packed, keywords)
    return numpys_method(kind, owner, values, count, packed, keywords)


cdef PyObject* on_large_method "on_large_method"(
    int kind, PyObject* owner, PyObject** values, Py_ssize_t count, PyObject* packed, PyObject* keywords
) noexcept:
    cdef Timing timing = Timing(NULL, 0)
    result = reshaped_view(NumpyCall(owner, values, count, keywords)) if kind == RESHAPE else Py_NotImplemented
    if result == Py_NotImplemented:
        result = offer(kind, &definitions[kind], NumpyCall(owner, values, count, keywords), &timing)
    if result == Py_NotImplemented:
        result = numpys_method(kind, owner, values, count, packed, keywords)
    return timed(result, &timing)


cdef inline PyObject* numpys_method(
    int kind, PyObject* owner, PyObject** values, Py_ssize_t count, PyObject* packed, PyObject* keywords
) noexcept:
    if packed == NULL:
        return checked_for_gaps(kind, (<FastCall>originals[kind])(owner, values, count, keywords))
    return checked_for_gaps(kind, (<TupleCall>originals[kind])(owner, packed, keywords))


cdef inline PyObject* on_function "on_function"(
    int kind, PyObject* owner, PyObject** values, size_t flags, PyObject* names
) noexcept:
    """Handle a call of a function. `owner` is the module of a built-in, and otherwise the function itself."""
    cdef Py_ssize_t count = PyVectorcall_NARGS(flags)
    if count and is_large(<HookKind>kind, NumpyCall(values[0], values + 1, count - 1, names), least_bytes):
        return on_large_function(kind, owner, values, flags, names)
    return numpys_function(kind, owner, values, flags, names)


cdef PyObject* on_large_function "on_large_function"(
    int kind, PyObject* owner, PyObject** values, size_t flags, PyObject* names
) noexcept:
    cdef Timing timing = Timing(NULL, 0)
    place = <void*>&definitions[kind] if is_builtin(kind) else <void*>owner
    result = offer(kind, place, NumpyCall(values[0], values + 1, PyVectorcall_NARGS(flags) - 1, names), &timing)
    if result == Py_NotImplemented:
        result = numpys_function(kind, owner, values, flags, names)
    return timed(result, &timing)


cdef inline PyObject* numpys_function(
    int kind, PyObject* owner, PyObject** values, size_t flags, PyObject* names
) noexcept:
    if is_builtin(kind):
        return checked_for_gaps(kind, (<FastCall>originals[kind])(owner, values, PyVectorcall_NARGS(flags), names))
    return checked_for_gaps(kind, (<Vectorcall>originals[kind])(owner, values, flags, names))


cdef inline PyObject* checked_for_gaps(int kind, PyObject* result) noexcept:
    """Return NumPy's `result`, with zeros in its gaps if it is a large, new record array."""
    if kind == UFUNC or SORT <= kind <= ACCUMULATE:  # These make no records.
        return result
    if result == NULL or not cnp.PyArray_Check(<object>result):
        return result
    if cnp.PyArray_TYPE(<cnp.ndarray>result) != cnp.NPY_VOID or not is_hooked:
        return result
    if cnp.PyArray_NBYTES(<cnp.ndarray>result) < SMALLEST_BLOCK:
        return result
    return (<Clearing><void*>with_zero_gaps)(kind, result)


cdef object with_zero_gaps(int kind, PyObject* stolen):
    """Take over the reference `stolen` to a record array, and return an array like it whose gaps are zero."""
    result = <object>stolen
    Py_XDECREF(stolen)
    if kind == EMPTY and type(result) is cnp.ndarray and has_gaps(result.dtype) and not result.dtype.hasobject:
        # NumPy's zeros leave fresh pages untouched, as its empty arrays do.
        shape = result.shape
        dtype = result.dtype
        order = "C" if result.flags.c_contiguous else "F"
        del result
        return np.zeros(shape, dtype, order)
    clear_numpys_gaps(result)
    return result


cdef Py_hash_t on_hash(PyObject* function) noexcept:
    """Return the hash that a built-in had before it was hooked, so that sets and dicts still find it."""
    cdef PyCFunctionObject as_it_was = (<PyCFunctionObject*>function)[0]
    cdef PyMethodDef definition
    if &definitions[<int>ARRAY] <= as_it_was.m_ml <= &definitions[<int>EMPTY]:
        definition.ml_meth = originals[as_it_was.m_ml - &definitions[0]]
        as_it_was.m_ml = &definition
    for kind in range(<int>REDUCE, <int>ACCUMULATE + 1):
        if as_it_was.m_ml.ml_meth == fast_hooks[kind]:
            definition.ml_meth = originals[kind]
            as_it_was.m_ml = &definition
    return (<Hash>pythons_hash)(<PyObject*>&as_it_was)


cdef PyObject* on_read(PyObject* array, PyObject* key) noexcept:
    """Handle ``array[key]``."""
    return (<Subscript>(<void*>on_gather if has_indices(key) else numpys_read))(array, key)


cdef PyObject* on_gather(PyObject* array, PyObject* key) noexcept:
    """Handle ``array[key]`` for a key that holds indices."""
    cdef Timing timing = Timing(NULL, 0)
    result = Py_NotImplemented
    if not picks_few(array, key, least_bytes) and picks_much(array, key, KEY_FACTOR * least_bytes):
        result = offer(TAKE, &numpys_read, NumpyCall(array, &key, 1, NULL), &timing)
    if result == Py_NotImplemented:
        result = checked_for_gaps(TAKE, (<Subscript>numpys_read)(array, key))
    return timed(result, &timing)


cdef int on_write(PyObject* array, PyObject* key, PyObject* value) noexcept:
    """Handle ``array[key] = value``, or ``del array[key]`` if `value` is NULL. A write of one number is usual."""
    cdef bint is_usual = value == NULL or picks_few(array, key, least_bytes)
    if not is_usual and not has_indices(key):
        is_usual = bytes_of(value) < 0 and not PyList_CheckExact(value) and not PyTuple_CheckExact(value)
    return (<Assignment>(numpys_write if is_usual else <void*>on_unusual_write))(array, key, value)


cdef int on_unusual_write "on_unusual_write"(PyObject* array, PyObject* key, PyObject* value) noexcept:
    """Handle ``array[key] = value`` for a key that holds indices, or a value that has several elements."""
    cdef Timing timing = Timing(NULL, 0)
    cdef PyObject* rest[2]
    cdef bint is_much = bytes_of(value) >= least_bytes
    if not is_much and not PyLong_CheckExact(key):
        is_much = picks_much(array, key, KEY_FACTOR * least_bytes)
    if not is_much:
        return (<Assignment>numpys_write)(array, key, value)
    rest[0] = key
    rest[1] = value
    result = offer(TAKE, &numpys_write, NumpyCall(array, &rest[0], 2, NULL), &timing)
    cdef int status = -1 if result == NULL else 0
    if result == Py_NotImplemented:
        status = (<Assignment>numpys_write)(array, key, value)
    else:
        Py_XDECREF(result)
    timed(NULL, &timing)
    return status


cdef PyObject* offer(int kind, void* place, NumpyCall call, Timing* timing) noexcept:
    """Offer a call to the hook at `place`. Return a result, NULL at an error, or a borrowed NotImplemented."""
    cdef Signature signature = signature_of(call, <size_t>place + thread_limit())
    cdef uint64_t* remembered = &left_to_numpy[signature.number >> (64 - REMEMBERED_BITS)]
    if remembered[0] == signature.number and least_bytes and not open_profiles:
        return Py_NotImplemented
    if attempting().is_open or not is_hooked:  # A call that an attempt itself makes to NumPy goes straight to NumPy.
        return Py_NotImplemented
    result = (<Offer><void*>offer_at)(place, call.first, call.rest, call.count, call.keywords, timing)
    if result == Py_NotImplemented:
        Py_XDECREF(result)
        if has_found_no_gain() and (kind == UFUNC or kind == REDUCE or not signature.has_mask):
            remembered[0] = signature.number
    return result


cdef object offer_at(void* place, first, PyObject** rest, Py_ssize_t count, PyObject* keywords, Timing* timing):
    return offer_to(<Hook>known_hooks[<size_t>place], first, rest, count, keywords, timing)


cdef inline PyObject* timed(PyObject* result, Timing* timing) noexcept:
    """End the timing of a call, if a profile has started one, and return the call's result."""
    if timing.tallies != NULL:
        stop_timing(timing, result)
    return result


# The functions below put the hooks in and take them out. Their caller holds a lock.

def hook(Py_ssize_t least):
    """Offer calls that move `least` bytes or more to the attempts. On an unknown NumPy, raise and change nothing."""
    global is_hooked, least_bytes
    if not swaps:
        swaps.extend(planned_swaps())
    for address, numpys, _ in swaps:
        expect((<void**><size_t>address)[0] == <void*><size_t>numpys, "something else has hooked it")
    is_hooked = True
    least_bytes = least
    for address, _, ours in swaps:
        (<void**><size_t>address)[0] = <void*><size_t>ours


def all_hooks():
    """Return the hooks that have attempts, once NumPy has been hooked."""
    return list(known_hooks.values())


def unhook():
    """Put back each of NumPy's pointers, unless something else has replaced ours meanwhile."""
    global is_hooked
    is_hooked = False
    for address, numpys, ours in reversed(swaps):
        replace(<void*><size_t>address, <void*><size_t>ours, <void*><size_t>numpys)
    cdef list classes = [np.ndarray]
    while classes:  # A subclass that was made under `accelerate` has its own copies of our pointers.
        array_class = classes.pop()
        replace(&(<Type*>array_class).tp_as_mapping.mp_subscript, <void*>on_read, numpys_read)
        replace(&(<Type*>array_class).tp_as_mapping.mp_ass_subscript, <void*>on_write, numpys_write)
        classes += type.__subclasses__(array_class)


cdef void replace(void* address, void* old, void* new) noexcept:
    """Store the pointer `new` at `address`, if that still holds `old`."""
    if (<void**>address)[0] == old:
        (<void**>address)[0] = new


cdef expect(bint holds, str otherwise):
    """Raise `RuntimeError`, with `otherwise` as the reason, unless an assumption about NumPy holds."""
    if not holds:
        raise RuntimeError(
            f"accelerate: NumPy {np.__version__} on {sys.implementation.name} is not as stridekit knows it, since "
            f"{otherwise}; nothing was changed, and `import stridekit.numpy as np` still works"
        )


cdef tuple swap(void* address, void* ours):
    """Return the entry of `swaps` that would put the pointer `ours` at `address`."""
    return <size_t>address, <size_t>(<void**>address)[0], <size_t>ours


cdef list planned_swaps():
    """Check NumPy's internals and return all the swaps, without making any of them."""
    global pythons_hash
    expect(sys.implementation.name == "cpython" and np.__version__.startswith("2."), "that is not NumPy 2 on CPython")
    pythons_hash = PyCFunction_Type.tp_hash
    cdef list found = [swap(&PyCFunction_Type.tp_hash, <void*>on_hash), *key_swaps(), memory_swap()]
    for name, kind in METHOD_KINDS.items():
        found.append(method_swap(name, kind))
    for name, kind in FUNCTION_KINDS.items():
        found.append(function_swap(name, kind))
    found.append(ufunc_method_swap("reduce", REDUCE, reduce))
    found.append(ufunc_method_swap("accumulate", ACCUMULATE, lanes.accumulate))
    for ufunc in UFUNCS:
        found.append(vectorcall_swap(ufunc.__name__, ufunc, UFUNC, partial(elementwise, ufunc)))
    for ufunc in vars(_pocketfft_umath).values():
        if type(ufunc) is np.ufunc:
            found.append(vectorcall_swap(f"fft.{ufunc.__name__}", ufunc, UFUNC, partial(lanes.transform, ufunc)))
    return found


cdef add_hook(void* place, str name, original, attempt):
    if attempt is not None:
        known_hooks[<size_t>place] = Hook(name, original, attempt, _accelerate.is_tested(np.__version__))


cdef tuple method_swap(str name, int kind):
    descriptor = vars(np.ndarray).get(name)
    expect(type(descriptor) is types.MethodDescriptorType, f"ndarray.{name} is not a method in C")
    cdef PyMethodDef** definition = &(<PyMethodDescrObject*>descriptor).d_method
    cdef int flags = definition[0].ml_flags
    add_hook(&definitions[kind], f"x.{name}", descriptor, METHODS[name])
    if kind == NONZERO and (flags == METH_VARARGS or flags == METH_NOARGS):
        return definition_swap(definition, kind, nonzero_hook)
    cdef bint is_fast = flags == METH_FASTCALL | METH_KEYWORDS
    expect(is_fast or flags == METH_VARARGS | METH_KEYWORDS, f"ndarray.{name} takes no keywords")
    return definition_swap(definition, kind, fast_hooks[kind] if is_fast else hooks[kind])


cdef tuple ufunc_method_swap(str name, int kind, attempt):
    """Return the swap of the C function inside NumPy's own definition. `sum` and the like call bound methods of it."""
    descriptor = vars(np.ufunc).get(name)
    expect(type(descriptor) is types.MethodDescriptorType, f"ufunc.{name} is not a method in C")
    cdef PyMethodDef* definition = (<PyMethodDescrObject*>descriptor).d_method
    expect(definition.ml_flags == METH_FASTCALL | METH_KEYWORDS, f"ufunc.{name} is called in another way")
    add_hook(&definitions[kind], f"ufunc.{name}", descriptor, attempt)
    originals[kind] = definition.ml_meth
    return swap(&definition.ml_meth, fast_hooks[kind])


cdef tuple function_swap(str name, int kind):
    function = FUNCTIONS[name].original if name in FUNCTIONS else getattr(np, name)
    attempt = FUNCTIONS[name].attempt if name in FUNCTIONS else files.save if name == "save" else None
    type_name = "builtin_function_or_method" if is_builtin(kind) else "_ArrayFunctionDispatcher"
    is_numpys = type(function).__name__ == type_name and PyVectorcall_Function(function) != NULL
    expect(is_numpys, f"np.{name} has been replaced")
    if not is_builtin(kind):
        return vectorcall_swap(name, function, kind, attempt)
    definition = &(<PyCFunctionObject*>function).m_ml
    expect(definition[0].ml_flags == METH_FASTCALL | METH_KEYWORDS, f"np.{name} is called in another way")
    add_hook(&definitions[kind], name, function, attempt)
    return definition_swap(definition, kind, hooks[kind])


cdef tuple vectorcall_swap(str name, function, int kind, attempt):
    """Return the swap of the `vectorcall` of a function or a ufunc. All those of one kind must have the same."""
    cdef void* shared = PyVectorcall_Function(function)
    cdef bint is_alike = originals[kind] == NULL or originals[kind] == shared
    expect(shared != NULL and is_alike, f"np.{name} is called in another way")
    originals[kind] = shared
    add_hook(<void*>function, name, function, attempt)
    return swap(<char*><void*>function + (<Type*>(<PyObject*>function).ob_type).tp_vectorcall_offset, hooks[kind])


cdef tuple definition_swap(PyMethodDef** definition, int kind, void* hook):
    """Return the swap that points a method or a built-in at a copy of its definition that calls `hook`."""
    originals[kind] = definition[0].ml_meth
    definitions[kind] = definition[0][0]
    definitions[kind].ml_meth = hook
    return swap(definition, &definitions[kind])


cdef list key_swaps():
    """Return the swaps that hook ``x[key]`` and ``x[key] = value``."""
    global numpys_read, numpys_write
    cdef PyMappingMethods* slots = (<Type*>cnp.ndarray).tp_as_mapping
    numpys_read = slots.mp_subscript
    numpys_write = slots.mp_ass_subscript
    add_hook(&numpys_read, "x[key]", np.ndarray.__getitem__, getitem)
    add_hook(&numpys_write, "x[key] = value", np.ndarray.__setitem__, setitem)
    cdef list found = [swap(&slots.mp_subscript, <void*>on_read), swap(&slots.mp_ass_subscript, <void*>on_write)]
    for name in ("__getitem__", "__setitem__", "__delitem__"):
        wrapper = vars(np.ndarray).get(name)
        reads = name == "__getitem__"
        expect(type(wrapper) is types.WrapperDescriptorType, f"ndarray.{name} is not a slot")
        wrapped = &(<PyWrapperDescrObject*>wrapper).d_wrapped
        expect(wrapped[0] == (numpys_read if reads else numpys_write), f"ndarray.{name} is not its mapping slot")
        found.append(swap(wrapped, <void*>on_read if reads else <void*>on_write))
    if (<Type*>memmap).tp_as_mapping.mp_ass_subscript == numpys_write:
        found.append(swap(&(<Type*>memmap).tp_as_mapping.mp_ass_subscript, <void*>on_write))
    return found


cdef tuple memory_swap():
    """Return the swap that makes our allocator NumPy's default in every thread."""
    variable, numpys, ours = handlers()
    # In Python's struct of a context variable, the default follows the object's header and the name.
    cdef PyObject** default = <PyObject**>(<PyObject*>variable + 1) + 1
    cdef bint fits = type(variable).__basicsize__ >= <char*>(default + 1) - <char*><void*>variable
    expect(fits and default[0] == <PyObject*>numpys, "its allocator is kept elsewhere")
    return swap(default, <void*>ours)
