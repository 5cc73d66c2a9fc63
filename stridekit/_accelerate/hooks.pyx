"""The way into NumPy, and all that stridekit assumes of its insides.

Each hook is one pointer, swapped in an object that stays what it was. It offers a large call to an attempt, and hands
any other to the function that it replaced. A copy of a hook that outlives `unhook` only hands on.

Where NumPy makes a large record array, it may lie in recycled memory. So each hook that sees one clears its gaps.

    methods      the definition that their descriptor points to, where even specialised bytecode looks on each call
    built-ins    their definition too; and Python's hash of a built-in, which would else change with its C function
    functions    the `vectorcall` of the object that dispatches to `__array_function__`
    x[key]       the mapping slots of `ndarray` and `memmap`, and the wrappers through which `super()` reaches them
    memory       the default of the context variable that holds NumPy's allocator, which holds for every thread
"""

cimport numpy as cnp
from cpython.object cimport PyObject

from stridekit._engine.runtime.cache cimport SMALLEST_BLOCK
from stridekit._vectorcall cimport PyVectorcall_NARGS
from stridekit.backends.table cimport CPU, host_backend
from stridekit.numpy._functions cimport clear_numpys_gaps, tried
from stridekit.numpy._operands cimport memmap
from stridekit._accelerate.shortcuts cimport bare_result, is_bare, is_its_own_result, picked, reshaped_view
from stridekit._accelerate.rules cimport (
    ARRAY, AS_ANY_ARRAY, AS_ARRAY, AS_C, AS_F, ASTYPE, COMPRESS, COPY, EMPTY, EMPTY_LIKE, FIRST, FLATTEN, JOIN, RAVEL,
    REPEAT, RESHAPE, RULES, SECOND, TAKE, TOBYTES, WHERE, Call, PyDict_CheckExact, Rule, bytes_of, has_indices,
    is_array, is_builtin, is_large, picks_few, picks_much, starts_with_indices,
)

import sys
import types
from functools import partial

import numpy as np

from stridekit._engine.control import is_explaining
from stridekit._engine.runtime.memory import handlers
from stridekit.numpy._functions import FUNCTIONS
from stridekit._accelerate.subscripts import getitem, setitem
from stridekit._accelerate.methods import METHODS
from stridekit.ops._support.records import has_gaps

cnp.import_array()

cdef extern from *:
    """
    static _Thread_local int is_attempting;

    /* Each rule has C functions of its own, one for each calling convention, into which its test is inlined. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #define INLINED static CYTHON_INLINE PyObject*
    INLINED on_method(int, PyObject*, PyObject**, Py_ssize_t, PyObject*, PyObject*);
    INLINED on_function(int, PyObject*, PyObject**, size_t, PyObject*);
    static __attribute__((noinline)) PyObject* offer(void*, PyObject*, PyObject**, Py_ssize_t, PyObject*);
    static __attribute__((noinline)) int on_scatter(PyObject*, PyObject*, PyObject*);
    #define METHODS(make) make(0) make(1) make(2) make(3) make(4) make(5) make(6) make(7) make(8)
    #define BUILTINS(make) make(9) make(10) make(11) make(12) make(13) make(14)
    #define FUNCTIONS(make) make(15) make(16) make(17) make(18) make(19)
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
    """
    bint is_attempting
    void** hooks
    void** fast_hooks

    enum:
        METH_VARARGS, METH_KEYWORDS, METH_FASTCALL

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
    PyObject* Py_NewRef(PyObject* value)
    void Py_XDECREF(PyObject* value)
    object PyMethod_New(object function, object first)
    void* PyVectorcall_Function(object function)

ctypedef PyObject* (*Vectorcall)(PyObject*, PyObject**, size_t, PyObject*) noexcept
ctypedef PyObject* (*FastCall)(PyObject*, PyObject**, Py_ssize_t, PyObject*) noexcept
ctypedef PyObject* (*TupleCall)(PyObject*, PyObject*, PyObject*) noexcept
ctypedef PyObject* (*Subscript)(PyObject*, PyObject*) noexcept
ctypedef int (*Assignment)(PyObject*, PyObject*, PyObject*) noexcept
ctypedef Py_hash_t (*Hash)(PyObject*) noexcept
ctypedef PyObject* (*Clearing)(int, PyObject*) noexcept
ctypedef PyObject* (*Offer)(void*, PyObject*, PyObject**, Py_ssize_t, PyObject*) noexcept

METHOD_RULES = {
    "copy": COPY, "flatten": FLATTEN, "tobytes": TOBYTES, "compress": COMPRESS, "astype": ASTYPE, "reshape": RESHAPE,
    "ravel": RAVEL, "take": TAKE, "repeat": REPEAT,
}
# The other functions of `stridekit.numpy` only call a method or one of these.
FUNCTION_RULES = {
    "array": ARRAY, "asarray": AS_ARRAY, "asanyarray": AS_ANY_ARRAY, "ascontiguousarray": AS_C, "asfortranarray": AS_F,
    **dict.fromkeys(["concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"], JOIN),
    **dict.fromkeys(["copyto", "tril", "triu", "tile", "roll", "pad"], FIRST),
    **dict.fromkeys(["take_along_axis", "put_along_axis"], SECOND),
    "where": WHERE,
    "empty": EMPTY, "empty_like": EMPTY_LIKE,  # These two have no attempt; only their results matter.
}

cdef void* originals[RULES]
cdef PyMethodDef definitions[RULES]
cdef void* numpys_read
cdef void* numpys_write
cdef void* pythons_hash
cdef dict attempts = {}  # By the address of a function, or of what is kept here for a definition or a slot.
cdef Py_ssize_t least_bytes = 0
cdef bint is_hooked = False
cdef list swaps = []  # Each is an address, with NumPy's pointer and ours. They are made once, and never change.


# The hooks. They handle raw pointers, so that a small call is a test and a jump, and an error gains no frame.

cdef inline PyObject* on_method "on_method"(
    int rule, PyObject* array, PyObject** values, Py_ssize_t count, PyObject* packed, PyObject* keywords
) noexcept:
    cdef Call call = Call(array, values, count, keywords)
    if is_bare(<Rule>rule, call) and cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>array):
        return finished(rule, bare_result(<Rule>rule, array))
    if packed == NULL and is_its_own_result(<Rule>rule, call):
        return Py_NewRef(array)
    if is_array(array) and is_large(<Rule>rule, call, least_bytes):
        result = reshaped_view(call) if rule == RESHAPE else Py_NotImplemented
        if result == Py_NotImplemented:
            result = offer(&definitions[rule], array, values, count, keywords)
        if result != Py_NotImplemented:
            return result
    if (rule == TAKE or rule == REPEAT) and (result := picked(<Rule>rule, call)) != Py_NotImplemented:
        return finished(rule, result)
    if packed == NULL:
        return finished(rule, (<FastCall>originals[rule])(array, values, count, keywords))
    return finished(rule, (<TupleCall>originals[rule])(array, packed, keywords))


cdef inline PyObject* on_function "on_function"(
    int rule, PyObject* owner, PyObject** values, size_t flags, PyObject* names
) noexcept:
    """`owner` is a built-in's module, or else the function itself."""
    cdef Py_ssize_t count = PyVectorcall_NARGS(flags)
    if count and is_its_own_result(<Rule>rule, Call(values[0], values + 1, count - 1, names)):
        return Py_NewRef(values[0])
    if count and is_large(<Rule>rule, Call(values[0], values + 1, count - 1, names), least_bytes):
        place = <void*>&definitions[rule] if is_builtin(rule) else <void*>owner
        result = offer(place, values[0], values + 1, count - 1, names)
        if result != Py_NotImplemented:
            return result
    if count and is_bare(<Rule>rule, Call(values[0], values + 1, count - 1, names)):
        return finished(rule, bare_result(<Rule>rule, values[0]))
    if is_builtin(rule):
        return finished(rule, (<FastCall>originals[rule])(owner, values, count, names))
    return finished(rule, (<Vectorcall>originals[rule])(owner, values, flags, names))


cdef inline PyObject* finished(int rule, PyObject* result) noexcept:
    """What NumPy has returned, with zeros in the gaps if it is a large, new record array."""
    if result == NULL or not cnp.PyArray_Check(<object>result):
        return result
    if cnp.PyArray_TYPE(<cnp.ndarray>result) != cnp.NPY_VOID or not is_hooked:
        return result
    if cnp.PyArray_NBYTES(<cnp.ndarray>result) < SMALLEST_BLOCK:
        return result
    return (<Clearing><void*>with_zero_gaps)(rule, result)


cdef object with_zero_gaps(int rule, PyObject* stolen):
    result = <object>stolen
    Py_XDECREF(stolen)
    if rule == EMPTY and type(result) is cnp.ndarray and has_gaps(result.dtype) and not result.dtype.hasobject:
        # NumPy's zeros leave fresh pages untouched, as its empty arrays do.
        shape = result.shape
        dtype = result.dtype
        order = "C" if result.flags.c_contiguous else "F"
        del result
        return np.zeros(shape, dtype, order)
    clear_numpys_gaps(result)
    return result


cdef Py_hash_t on_hash(PyObject* function) noexcept:
    cdef PyCFunctionObject as_it_was = (<PyCFunctionObject*>function)[0]
    cdef PyMethodDef definition
    if &definitions[<int>ARRAY] <= as_it_was.m_ml <= &definitions[<int>EMPTY]:
        definition.ml_meth = originals[as_it_was.m_ml - &definitions[0]]
        as_it_was.m_ml = &definition
    return (<Hash>pythons_hash)(<PyObject*>&as_it_was)


cdef PyObject* on_read(PyObject* array, PyObject* key) noexcept:
    return (<Subscript>(<void*>on_gather if has_indices(key) else numpys_read))(array, key)


cdef PyObject* on_gather(PyObject* array, PyObject* key) noexcept:
    if starts_with_indices(key) and not picks_few(array, key, least_bytes) and picks_much(array, key, least_bytes):
        result = offer(&numpys_read, array, &key, 1, NULL)
        if result != Py_NotImplemented:
            return result
    return finished(TAKE, (<Subscript>numpys_read)(array, key))


cdef int on_write(PyObject* array, PyObject* key, PyObject* value) noexcept:
    if value != NULL and starts_with_indices(key):
        is_little = picks_few(array, key, least_bytes)
        return (<Assignment>(numpys_write if is_little else <void*>on_scatter))(array, key, value)
    cdef bint is_much = value != NULL and bytes_of(value) >= least_bytes
    return (<Assignment>(<void*>offer_write if is_much else numpys_write))(array, key, value)


cdef int on_scatter "on_scatter"(PyObject* array, PyObject* key, PyObject* value) noexcept:
    cdef bint is_much = picks_much(array, key, least_bytes)
    return (<Assignment>(<void*>offer_write if is_much else numpys_write))(array, key, value)


cdef int offer_write(PyObject* array, PyObject* key, PyObject* value) noexcept:
    cdef PyObject* rest[2]
    rest[0], rest[1] = key, value
    result = offer(&numpys_write, array, rest, 2, NULL)
    if result == Py_NotImplemented:
        return (<Assignment>numpys_write)(array, key, value)
    Py_XDECREF(result)
    return -1 if result == NULL else 0


cdef PyObject* offer "offer"(
    void* place, PyObject* first, PyObject** rest, Py_ssize_t count, PyObject* keywords
) noexcept:
    """An attempt's result, NULL for its exception, or a borrowed `NotImplemented`."""
    global is_attempting
    if is_attempting or not is_hooked:  # What an attempt asks of NumPy is NumPy's to do.
        return Py_NotImplemented
    is_attempting = True
    result = (<Offer><void*>attempted)(place, first, rest, count, keywords)
    is_attempting = False
    if result == Py_NotImplemented:
        Py_XDECREF(result)
    return result


cdef object attempted(void* place, first, PyObject** rest, Py_ssize_t count, PyObject* keywords):
    if host_backend() is not CPU or is_explaining():
        return NotImplemented
    bound = PyMethod_New(attempts[<size_t>place], first)
    if keywords != NULL and PyDict_CheckExact(keywords):
        return tried(partial(bound, **<dict>keywords), first, rest, count, NULL)
    return tried(bound, first, rest, count, keywords)


# Putting them in and taking them out. The caller holds a lock.

def hook(Py_ssize_t least):
    """Offer calls that move `least` bytes or more to the attempts. On an unknown NumPy, raise and change nothing."""
    global is_hooked, least_bytes
    if not swaps:
        swaps.extend(planned_swaps())
    for address, numpys, _ in swaps:
        expect((<void**><size_t>address)[0] == <void*><size_t>numpys, "something else has hooked it")
    is_hooked, least_bytes = True, least
    for address, _, ours in swaps:
        (<void**><size_t>address)[0] = <void*><size_t>ours


def unhook():
    global is_hooked
    is_hooked = False
    for address, numpys, ours in reversed(swaps):
        replace(<void*><size_t>address, <void*><size_t>ours, <void*><size_t>numpys)
    cdef list kinds = [np.ndarray]
    while kinds:  # A subclass copies the slots when it is made.
        kind = kinds.pop()
        replace(&(<Type*>kind).tp_as_mapping.mp_subscript, <void*>on_read, numpys_read)
        replace(&(<Type*>kind).tp_as_mapping.mp_ass_subscript, <void*>on_write, numpys_write)
        kinds += type.__subclasses__(kind)


cdef void replace(void* address, void* old, void* new) noexcept:
    if (<void**>address)[0] == old:
        (<void**>address)[0] = new


cdef expect(bint holds, str otherwise):
    if not holds:
        raise RuntimeError(
            f"accelerate: NumPy {np.__version__} on {sys.implementation.name} is not as stridekit knows it, since "
            f"{otherwise}; nothing was changed, and `import stridekit.numpy as np` still works"
        )


cdef tuple swap(void* address, void* ours):
    return <size_t>address, <size_t>(<void**>address)[0], <size_t>ours


cdef list planned_swaps():
    global pythons_hash
    expect(sys.implementation.name == "cpython" and np.__version__.startswith("2."), "that is not NumPy 2 on CPython")
    pythons_hash = PyCFunction_Type.tp_hash
    cdef list found = [swap(&PyCFunction_Type.tp_hash, <void*>on_hash), *key_swaps(), memory_swap()]
    for name, rule in METHOD_RULES.items():
        found.append(method_swap(name, rule))
    for name, rule in FUNCTION_RULES.items():
        found.append(function_swap(name, rule))
    return found


cdef tuple method_swap(str name, int rule):
    descriptor = vars(np.ndarray).get(name)
    expect(type(descriptor) is types.MethodDescriptorType, f"ndarray.{name} is not a method in C")
    cdef PyMethodDef** definition = &(<PyMethodDescrObject*>descriptor).d_method
    cdef bint is_fast = definition[0].ml_flags == METH_FASTCALL | METH_KEYWORDS
    expect(is_fast or definition[0].ml_flags == METH_VARARGS | METH_KEYWORDS, f"ndarray.{name} takes no keywords")
    return definition_swap(definition, rule, fast_hooks[rule] if is_fast else hooks[rule], METHODS[name])


cdef tuple function_swap(str name, int rule):
    function = FUNCTIONS[name].original if name in FUNCTIONS else getattr(np, name)
    attempt = FUNCTIONS[name].attempt if name in FUNCTIONS else None
    kind = "builtin_function_or_method" if is_builtin(rule) else "_ArrayFunctionDispatcher"
    expect(type(function).__name__ == kind and PyVectorcall_Function(function) != NULL, f"np.{name} has been replaced")
    if is_builtin(rule):
        definition = &(<PyCFunctionObject*>function).m_ml
        expect(definition[0].ml_flags == METH_FASTCALL | METH_KEYWORDS, f"np.{name} is called in another way")
        return definition_swap(definition, rule, hooks[rule], attempt)
    cdef void* shared = PyVectorcall_Function(function)
    expect(originals[rule] == NULL or originals[rule] == shared, f"np.{name} is called in another way")
    originals[rule], attempts[<size_t><void*>function] = shared, attempt
    return swap(<char*><void*>function + (<Type*>(<PyObject*>function).ob_type).tp_vectorcall_offset, hooks[rule])


cdef tuple definition_swap(PyMethodDef** definition, int rule, void* hook, attempt):
    attempts[<size_t>&definitions[rule]] = attempt
    originals[rule], definitions[rule] = definition[0].ml_meth, definition[0][0]
    definitions[rule].ml_meth = hook
    return swap(definition, &definitions[rule])


cdef list key_swaps():
    global numpys_read, numpys_write
    cdef PyMappingMethods* slots = (<Type*>cnp.ndarray).tp_as_mapping
    numpys_read, numpys_write = slots.mp_subscript, slots.mp_ass_subscript
    attempts[<size_t>&numpys_read], attempts[<size_t>&numpys_write] = getitem, setitem
    cdef list found = [swap(&slots.mp_subscript, <void*>on_read), swap(&slots.mp_ass_subscript, <void*>on_write)]
    for name in ("__getitem__", "__setitem__", "__delitem__"):
        wrapper, reads = vars(np.ndarray).get(name), name == "__getitem__"
        expect(type(wrapper) is types.WrapperDescriptorType, f"ndarray.{name} is not a slot")
        wrapped = &(<PyWrapperDescrObject*>wrapper).d_wrapped
        expect(wrapped[0] == (numpys_read if reads else numpys_write), f"ndarray.{name} is not its mapping slot")
        found.append(swap(wrapped, <void*>on_read if reads else <void*>on_write))
    if (<Type*>memmap).tp_as_mapping.mp_ass_subscript == numpys_write:
        found.append(swap(&(<Type*>memmap).tp_as_mapping.mp_ass_subscript, <void*>on_write))
    return found


cdef tuple memory_swap():
    variable, numpys, ours = handlers()
    cdef PyObject** default = <PyObject**>(<PyObject*>variable + 1) + 1  # It follows the header and the name.
    cdef bint fits = type(variable).__basicsize__ >= <char*>(default + 1) - <char*><void*>variable
    expect(fits and default[0] == <PyObject*>numpys, "its allocator is kept elsewhere")
    return swap(default, <void*>ours)
