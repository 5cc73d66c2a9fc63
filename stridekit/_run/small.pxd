# Calls that are over sooner than their result could be described and checked step by step. Each of these does a whole
# op, or returns None having done nothing. They refuse nothing: whatever is in doubt is left to the op.

cimport numpy as cnp
from libc.string cimport memcpy

from stridekit._cpu.table cimport Kernels
from stridekit._cpu.words cimport i64
from stridekit._plan.address cimport address
from stridekit._plan.loops cimport INDICES, SOURCE, TARGET, Loop, lone_loop
from stridekit._plan.machine cimport LINE
from stridekit._plan.moves cimport choose_words
from stridekit._plan.plans cimport (
    CHECK_INDICES, COPY, PICK, RAISE, WRAP, Stage, Term, footprint_of, mended_index, start_job,
)
from stridekit._plan.unplanned cimport start_lone_stage
from stridekit._run.calls cimport Engine, calling_scratch, run_job
from stridekit._run.scratch cimport Scratch
from stridekit._run.tiles cimport run_lone_stage
from stridekit._runtime.memory cimport new_result
from stridekit._tensors cimport is_lent
from stridekit._view cimport INLINE_DIMS, Borrowed, View, borrow, bounds_meet, mapping_of


cdef extern from *:
    bint PyDataType_REFCHK(cnp.dtype dtype)
    void* PyDataType_METADATA(cnp.dtype dtype)
    bint __builtin_mul_overflow(Py_ssize_t a, Py_ssize_t b, Py_ssize_t* product)

cdef enum:
    FEW_ROWS = 64
    FEW_WORDS = 128
    MANY_PARTS = 32  # For each so many, a join may be one small job larger, since reading them takes as long.

cdef struct Dense:  # A result in C order.
    Py_ssize_t ndim, size
    Py_ssize_t extents[INLINE_DIMS + 1]
    Py_ssize_t steps[INLINE_DIMS + 1]


cdef inline object copy_small(const Engine* engine, View source, out):
    cdef Borrowed seen = borrow(source)
    cdef Dense dense
    if not is_simple(&seen):
        return None
    take_shape(&dense, &seen, 0)
    if not lay_out(&dense, seen.itemsize, most_bytes(engine, LINE)):
        return None
    result = target_for(&dense, &seen, out)
    if result is None or out is not None and bounds_meet(out, source):
        return None
    cdef char* target = cnp.PyArray_BYTES(<cnp.ndarray>result)
    cdef Scratch* scratch = calling_scratch()
    cdef bint needs_no_job = is_unobserved(engine, scratch)
    if needs_no_job and run_of(&seen) > 0:
        engine.kernels.move_run(<address>target, <address>seen.data, dense.size)
        return result
    if needs_no_job and seen.ndim <= 2 and dense.size <= FEW_WORDS * seen.itemsize:
        if seen.itemsize == 4:
            copy_words(target, &seen, 4)
            return result
        if seen.itemsize == 8:
            copy_words(target, &seen, 8)
            return result
    start_job(&scratch.job, COPY, seen.itemsize, seen.itemsize, NULL)
    cdef Loop* loop = scratch.job.loops.dims
    for dim in reversed(range(seen.ndim)):
        loop.extent, loop.step[TARGET], loop.step[SOURCE] = dense.extents[dim], dense.steps[dim], seen.steps[dim]
        loop += loop.extent > 1
    scratch.job.loops.start[TARGET], scratch.job.loops.start[SOURCE] = <address>target, <address>seen.data
    scratch.job.loops.ndim, scratch.job.loops.operands = loop - scratch.job.loops.dims, 2
    scratch.job.footprint = footprint_of(&scratch.job)
    run_job(engine, scratch)
    return result


cdef inline void copy_words(char* target, const Borrowed* seen, Py_ssize_t width) noexcept:
    """Of one or two dims, in less time than a job takes to describe."""
    cdef Py_ssize_t rows = seen.extents[0] if seen.ndim == 2 else 1, down = seen.steps[0]
    cdef Py_ssize_t columns = seen.extents[seen.ndim - 1], across = seen.steps[seen.ndim - 1]
    cdef const char* source = seen.data
    for row in range(rows):
        for column in range(columns):
            memcpy(target + (row * columns + column) * width, source + row * down + column * across, width)


cdef inline object join_small(const Engine* engine, list items, bint stacks, out):
    """Along dim 0, of contiguous items with one dtype, so that they lie end to end."""
    cdef Dense dense
    cdef Py_ssize_t size, total = 0, extent = 0
    cdef Py_ssize_t most = engine.machine.unplanned_bytes * (1 + len(items) // MANY_PARTS)
    if not len(items) or not is_array(items[0]) or not is_unobserved(engine, calling_scratch()):
        return None
    cdef Borrowed part, first = borrow(items[0])
    cdef char* target = cnp.PyArray_BYTES(<cnp.ndarray>out) if type(out) is cnp.ndarray else NULL
    cdef char* end = target + cnp.PyArray_NBYTES(<cnp.ndarray>out) if target != NULL else NULL
    if not is_simple(&first) or not (first.ndim or stacks):
        return None
    take_shape(&dense, &first, stacks)
    for item in items:
        if not is_array(item):
            return None
        part = borrow(item)
        size = run_of(&part) if part.dtype == first.dtype and part.ndim + stacks == dense.ndim else -1
        total += size
        if size < 0 or total > most or part.data < end and target < part.data + size:
            return None
        for dim in range(1, dense.ndim):
            if part.extents[dim - stacks] != dense.extents[dim]:
                return None
        extent += 1 if stacks else part.extents[0]
    dense.extents[0] = extent
    result = target_for(&dense, &first, out) if lay_out(&dense, first.itemsize, most) else None
    if result is None:
        return None
    target, total = cnp.PyArray_BYTES(<cnp.ndarray>result), dense.size
    for item in items:
        part = borrow(item)
        size = run_of(&part)
        if not 0 <= size <= total:  # Another thread has changed it.
            return None
        engine.kernels.move_run(<address>target, <address>part.data, size)
        target, total = target + size, total - size
    return None if total else result


cdef inline object take_small(const Engine* engine, table, indices, bint wraps, out):
    """Contiguous rows, by contiguous `intp`s. If it `wraps`, negative ones count from the end."""
    if type(table) is not cnp.ndarray or type(indices) is not cnp.ndarray:
        return None
    cdef Borrowed row = borrow(table), picks = borrow(indices)
    cdef Py_ssize_t count = run_of(&picks) // <Py_ssize_t>sizeof(Py_ssize_t)
    if not 0 < run_of(&picks) <= engine.machine.unplanned_bytes:
        return None
    if not is_simple(&picks) or (<cnp.dtype>picks.dtype).type_num != cnp.NPY_INTP:
        return None
    if not (row.ndim and picks.ndim and row.ndim + picks.ndim <= INLINE_DIMS and is_simple(&row)):
        return None
    cdef Term term = Term(row.extents[0], row.steps[0], sizeof(Py_ssize_t), WRAP if wraps else RAISE, True, False)
    cdef Dense dense
    row.ndim, row.extents, row.steps = row.ndim - 1, row.extents + 1, row.steps + 1
    take_shape(&dense, &picks, 0)
    take_shape(&dense, &row, picks.ndim)
    cdef Py_ssize_t size = run_of(&row)
    if size < 0 or not term.extent or not lay_out(&dense, row.itemsize, most_bytes(engine, size)):
        return None
    result = target_for(&dense, &row, out) if is_unobserved(engine, calling_scratch()) else None
    if result is None or out is not None and (bounds_meet(out, table) or bounds_meet(out, indices)):
        return None
    cdef address[4] at = [<address>cnp.PyArray_BYTES(<cnp.ndarray>result), <address>row.data, <address>picks.data, 0]
    if count <= FEW_ROWS:
        return result if copy_rows(engine.kernels, at, &term, count, size) else None
    return result if pick_rows(engine.kernels, at, term, count, size, out is not None) else None


cdef inline bint copy_rows(
    const Kernels* kernels, const address* at, const Term* term, Py_ssize_t count, Py_ssize_t size
) noexcept:
    """In less time than a kernel takes to start. At a bad index it returns False, having written nothing."""
    cdef Py_ssize_t indices[FEW_ROWS]
    for number in range(count):
        indices[number] = mended_index((<i64*>at[INDICES])[number], term)
        if indices[number] < 0:
            return False
    for number in range(count):
        kernels.move_run(at[TARGET] + number * size, at[SOURCE] + indices[number] * term.stride, size)
    return True


cdef inline bint pick_rows(
    const Kernels* kernels, const address* at, Term term, Py_ssize_t count, Py_ssize_t size, bint checks_first
) noexcept:
    """Returns False at a bad index."""
    cdef address[2] indices = [0, at[INDICES]]
    cdef Stage stage
    stage.inner = stage.outer = lone_loop()
    stage.inner.extent, stage.term = count, term
    start_lone_stage(&stage, CHECK_INDICES, size)
    if checks_first and run_lone_stage(kernels, &stage, indices):
        return False
    stage.kernel = PICK
    choose_words(&stage, False)
    return not run_lone_stage(kernels, &stage, at)


cdef inline Py_ssize_t most_bytes(const Engine* engine, Py_ssize_t run) noexcept:
    """Of a result that is copied in runs of this size. Up to there the short way gains more than threads would."""
    return engine.machine.unplanned_bytes if run < LINE else 2 * engine.machine.unplanned_run_bytes // 3


cdef inline bint is_unobserved(const Engine* engine, const Scratch* scratch) noexcept:
    return scratch.explanations == NULL and engine.forced == NULL


cdef inline bint is_array(item) noexcept:
    return type(item) is cnp.ndarray or is_lent(item)


cdef inline bint is_simple(const Borrowed* seen) noexcept:
    """Whether it has few dims, and numbers whose dtype any op would give its result."""
    cdef int number = (<cnp.dtype>seen.dtype).type_num
    return (
        seen.ndim <= INLINE_DIMS
        and (cnp.PyTypeNum_ISNUMBER(number) or cnp.PyTypeNum_ISUSERDEF(number))
        and not PyDataType_REFCHK(<cnp.dtype>seen.dtype)
        and cnp.PyArray_ISNBO((<cnp.dtype>seen.dtype).byteorder)
        and PyDataType_METADATA(<cnp.dtype>seen.dtype) == NULL
    )


cdef inline Py_ssize_t run_of(const Borrowed* seen) noexcept:
    """Its bytes if it is contiguous, else -1."""
    cdef Py_ssize_t dim, size = seen.itemsize
    for dim in reversed(range(seen.ndim)):
        if seen.steps[dim] != size and seen.extents[dim] != 1:
            return -1
        size *= seen.extents[dim]
    return size


cdef inline void take_shape(Dense* dense, const Borrowed* seen, Py_ssize_t first) noexcept:
    """For its dims from `first` on."""
    dense.ndim = first + seen.ndim
    for dim in range(seen.ndim):
        dense.extents[first + dim] = seen.extents[dim]


cdef inline bint lay_out(Dense* dense, Py_ssize_t width, Py_ssize_t most) noexcept:
    """Returns whether it has from 1 to `most` bytes."""
    cdef Py_ssize_t dim
    for dim in reversed(range(dense.ndim)):
        dense.steps[dim] = width
        if __builtin_mul_overflow(width, dense.extents[dim], &width):
            return False
    dense.size = width
    return 0 < width <= most


cdef inline object target_for(Dense* dense, const Borrowed* seen, out):
    """A new array, or `out` if it is just like one. A memory map may share a file with an input, so it is not."""
    if out is None:
        return new_result(<cnp.dtype>seen.dtype, dense.ndim, dense.extents, dense.steps, False)
    if type(out) is not cnp.ndarray:
        return None
    cdef Borrowed given = borrow(out)
    if given.dtype != seen.dtype or given.ndim != dense.ndim:
        return None
    for dim in range(dense.ndim):
        if given.extents[dim] != dense.extents[dim]:
            return None
    if not cnp.PyArray_CHKFLAGS(<cnp.ndarray>out, cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_WRITEABLE):
        return None
    return out if cnp.PyArray_BASE(<cnp.ndarray>out) == NULL or mapping_of(out) is None else None
