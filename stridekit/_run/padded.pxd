# A stack of items that are smaller than their slots, as one row of pieces: their runs, and the padding between those.
# It needs no plan for each shape, and passes over the whole once.

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

from stridekit._plan.address cimport address
from stridekit._plan.drafts cimport start_search
from stridekit._plan.loops cimport MAX_DIMS
from stridekit._plan.pieces cimport FILLER_BYTES, Piece, Pieces, plan_pieces
from stridekit._primitives cimport Parts, stacked
from stridekit._run.calls cimport Engine, machine_for
from stridekit._run.parts cimport run_by_pieces
from stridekit._run.scratch cimport Scratch
from stridekit._view cimport Borrowed, View, borrow


cdef enum:  # An item with more and shorter runs is worth a plan of its own.
    FEW_RUNS = 256
    LONG_RUN = 256

cdef struct Slots:  # Sizes are in the items' bytes.
    Py_ssize_t ndim, lead
    Py_ssize_t run_dim  # From this dim inwards, each item is one run.
    const Py_ssize_t* extents
    Py_ssize_t sizes[MAX_DIMS + 1]  # Of what lies from each dim inwards.


cdef inline bint run_padded(
    const Engine* engine, Scratch* scratch, View whole, list items, View constant, Py_ssize_t lead
) except -1:
    """`whole` is contiguous and not empty. Returns False if the items are best copied one by one."""
    cdef Slots slots
    cdef Pieces pieces
    cdef Borrowed item
    cdef Parts parts = stacked(whole, items, True)
    cdef Py_ssize_t width = whole.itemsize, number
    slots.ndim, slots.lead, slots.run_dim, slots.extents = whole.ndim - 1, lead, 0, whole.extents + 1
    slots.sizes[slots.ndim] = scratch.job.width
    for number in reversed(range(slots.ndim)):
        slots.sizes[number] = slots.sizes[number + 1] * slots.extents[number]
    for number in range(len(items)):
        slots.run_dim = max(slots.run_dim, read_item(&item, parts, number, &slots))
    cdef Py_ssize_t runs = slots.sizes[0] // slots.sizes[slots.run_dim]
    if slots.run_dim == slots.ndim or width > FILLER_BYTES or runs > FEW_RUNS and slots.sizes[slots.run_dim] < LONG_RUN:
        return False
    cdef char* filler = <char*>PyMem_Malloc(2 * FILLER_BYTES + (2 * runs * len(items) + 1) * sizeof(Piece))
    if filler == NULL:
        return False
    try:
        pieces.start, pieces.rows, pieces.step, pieces.joins = <address>whole.data + whole.offset, 1, 0, True
        pieces.pieces, pieces.count, pieces.width = <Piece*>(filler + 2 * FILLER_BYTES), 0, 0
        pieces.filler = <address>filler
        repeat(filler, borrow(constant), min(FILLER_BYTES, whole.count() * width) + width)
        for number in range(len(items)):
            if read_item(&item, parts, number, &slots) > slots.run_dim:
                return False
            add_runs(&pieces, &item, &slots, 0, <address>item.data, number * slots.sizes[0])
        add_piece(&pieces, 0, len(items) * slots.sizes[0] - pieces.width)
        plan_pieces(&pieces, &scratch.job, machine_for(engine, scratch))
        if scratch.explanations != NULL:
            start_search(&scratch.draft.search, 0, NULL)
        return run_by_pieces(engine, scratch, &pieces, NULL, 1)
    finally:
        PyMem_Free(filler)


cdef inline Py_ssize_t read_item(Borrowed* item, Parts parts, Py_ssize_t number, const Slots* slots) except -1:
    """Returns the dim from which it is one run."""
    cdef Py_ssize_t dim, first = 0
    cdef bint is_empty = False
    item[0] = borrow(parts.items[number])
    parts.end_of(item, number, number, slots.sizes[slots.ndim])
    for dim in range(slots.ndim):
        is_empty |= item.extents[dim] == 0
        if item.extents[dim] > 1 and item.steps[dim] != slots.sizes[dim + 1]:
            first = dim + 1
        elif item.extents[dim] < slots.extents[dim]:
            first = dim
    return 0 if is_empty else first


cdef inline void repeat(char* target, Borrowed constant, Py_ssize_t size) noexcept:
    cdef Py_ssize_t done = constant.itemsize
    memcpy(target, constant.data, done)
    while done < size:
        memcpy(target + done, target, min(done, size - done))
        done *= 2


cdef inline void add_runs(
    Pieces* pieces, const Borrowed* item, const Slots* slots, Py_ssize_t dim, address start, Py_ssize_t place
) noexcept:
    cdef Py_ssize_t index, step = slots.sizes[dim + 1], size = slots.sizes[slots.ndim]
    place += (slots.extents[dim] - item.extents[dim]) * slots.lead // 2 * step
    if dim < slots.run_dim:
        for index in range(item.extents[dim]):
            add_runs(pieces, item, slots, dim + 1, start + index * item.steps[dim], place + index * step)
        return
    for index in range(dim, slots.ndim):
        size *= item.extents[index]
    if size:
        add_piece(pieces, 0, place - pieces.width)
        add_piece(pieces, start, size)


cdef inline void add_piece(Pieces* pieces, address start, Py_ssize_t size) noexcept:
    if size:
        (<Piece*>pieces.pieces)[pieces.count] = Piece(start, 0, pieces.width, size)
        pieces.count, pieces.width = pieces.count + 1, pieces.width + size
