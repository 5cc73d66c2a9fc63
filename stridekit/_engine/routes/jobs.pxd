# Describing views as a job: a loop for each dim, with the step that each operand takes along it.

cimport numpy as cnp

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport Loop, Loops
from stridekit._engine.plan.plans cimport CLIP, RAISE, WRAP, IndexTerm, Job, JobKind, Mode, start_job
from stridekit._engine.plan.steps cimport Recipe
from stridekit._primitives cimport Lookup
from stridekit._view cimport View


cdef inline void describe_pair(Job* job, JobKind kind, View target, View source, const Recipe* recipe) noexcept:
    """Start a job on a target and a source of one shape. `recipe` is NULL if there is no conversion."""
    start_job(job, kind, source.itemsize, target.itemsize, recipe)
    add_view(&job.loops, target)
    add_view(&job.loops, source)


cdef inline void add_view(Loops* loops, View view, Py_ssize_t left_out=0) noexcept:
    """Add a view as the next operand, without its last `left_out` dims. All operands have one shape."""
    cdef Py_ssize_t dim
    cdef Loop* loop = loops.dims
    loops.start[loops.operands] = <address>view.data + view.offset
    for dim in reversed(range(view.ndim - left_out)):
        if view.extents[dim] > 1:
            loop.extent = view.extents[dim]
            loop.step[loops.operands] = view.steps[dim]
            loop += 1
    loops.ndim = loop - loops.dims
    loops.operands += 1


cdef inline bint add_lookups(Job* job, tuple lookups) except -1:
    """Add the indices of each lookup as an operand. Return False if a lookup indexes an empty dim."""
    cdef Lookup lookup
    cdef Py_ssize_t number
    for number in range(len(lookups)):
        lookup = lookups[number]
        if lookup.extent < 1:
            return False
        job.terms[number] = term_of(lookup)
        add_view(&job.loops, lookup.index)
    return True


cdef inline IndexTerm term_of(Lookup lookup) noexcept:
    cdef cnp.dtype dtype = <cnp.dtype>lookup.index.dtype
    cdef Mode mode = WRAP if lookup.mode == "wrap" else RAISE if lookup.mode == "raise" else CLIP
    cdef bint is_signed = cnp.PyTypeNum_ISSIGNED(dtype.type_num)
    cdef bint is_swapped = not cnp.PyArray_ISNBO(dtype.byteorder)
    return IndexTerm(lookup.extent, lookup.stride, lookup.index.itemsize, mode, is_signed, is_swapped)
