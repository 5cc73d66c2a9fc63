# The router of padded stacks, whose items may be smaller than their slots in the whole.
#
# The whole is taken as one long row of pieces, which are the runs of the items and the padding between them:
#
#     [a a a . . | b b b b b | c . . . .]      The pieces are  aaa  ..  bbbbb  c  ....
#
# This needs no plan for each shape of item, and passes over the whole once. If the items have many short runs, the
# router returns NO_WAY, and the op copies the items one by one.

from cpython.mem cimport PyMem_Malloc
from libc.string cimport memcpy

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport MAX_DIMS
from stridekit._engine.plan.machine cimport Machine
from stridekit._engine.plan.pieces cimport FILLER_BYTES, Piece, Pieces, plan_pieces
from stridekit._engine.plan.steps cimport Recipe
from stridekit._engine.routes.joins cimport route_pieces, start_join_job
from stridekit._engine.routes.routes cimport NO_WAY, Route, dead_end
from stridekit._engine.run.scratch cimport Scratch
from stridekit._primitives cimport Parts
from stridekit._view cimport Borrowed, View, borrow


cdef struct SlotShape:  # The shape of the slot that each item has in the whole.
    Py_ssize_t ndim
    Py_ssize_t lead  # Along each dim, `padding * lead // 2` of the padding comes before the item.
    Py_ssize_t run_dim  # From this dim inwards, each item is one run.
    const Py_ssize_t* extents
    Py_ssize_t sizes[MAX_DIMS + 1]  # A slot has this many bytes from each dim inwards, before any conversion.


cdef inline Route route_padded(
    Pieces* pieces, Scratch* scratch, Parts parts, View constant, Py_ssize_t lead, const Recipe* recipe
) except *:
    """Route a stack whose whole is contiguous and not empty. An item follows `padding * lead // 2` of its padding.

    The pieces share one allocation with their filler. The caller must pass `pieces.filler` to `PyMem_Free`.
    """
    cdef const Machine* machine = &scratch.engine.machine
    cdef View whole = parts.whole
    cdef Py_ssize_t count = len(parts.items)
    cdef Py_ssize_t number
    cdef Borrowed item
    cdef SlotShape slots
    start_join_job(&scratch.job, whole, recipe)
    describe_slots(&slots, whole, lead, scratch.job.width)
    for number in range(count):
        slots.run_dim = max(slots.run_dim, read_item(&item, parts, number, &slots))

    cdef Py_ssize_t run_bytes = slots.sizes[slots.run_dim]
    cdef Py_ssize_t runs = slots.sizes[0] // run_bytes
    cdef bint has_many_short_runs = runs > machine.padded_runs and run_bytes < machine.padded_run_bytes
    if slots.run_dim == slots.ndim or whole.itemsize > FILLER_BYTES or has_many_short_runs:
        return dead_end(NO_WAY)
    cdef char* filler = <char*>PyMem_Malloc(2 * FILLER_BYTES + (2 * runs * count + 1) * sizeof(Piece))
    if filler == NULL:
        return dead_end(NO_WAY)

    pieces.filler = <address>filler
    pieces.pieces = <Piece*>(filler + 2 * FILLER_BYTES)
    pieces.start = <address>whole.data + whole.offset
    pieces.joins = True
    pieces.rows = 1
    pieces.step = 0
    pieces.count = 0
    pieces.width = 0
    fill_with(filler, borrow(constant), min(FILLER_BYTES, whole.count() * whole.itemsize) + whole.itemsize)
    for number in range(count):
        if read_item(&item, parts, number, &slots) > slots.run_dim:  # Another thread has changed the item's strides.
            return dead_end(NO_WAY)
        add_runs(pieces, &item, &slots, 0, <address>item.data, number * slots.sizes[0])
    add_piece(pieces, 0, count * slots.sizes[0] - pieces.width)
    plan_pieces(pieces, &scratch.job, machine)
    return route_pieces(pieces, machine)


cdef inline void describe_slots(SlotShape* slots, View whole, Py_ssize_t lead, Py_ssize_t item_width) noexcept:
    cdef Py_ssize_t dim
    slots.ndim = whole.ndim - 1
    slots.lead = lead
    slots.run_dim = 0
    slots.extents = whole.extents + 1
    slots.sizes[slots.ndim] = item_width
    for dim in reversed(range(slots.ndim)):
        slots.sizes[dim] = slots.sizes[dim + 1] * slots.extents[dim]


cdef inline Py_ssize_t read_item(Borrowed* item, Parts parts, Py_ssize_t number, const SlotShape* slots) except -1:
    """Borrow and check an item. Return the first dim from which the item is contiguous, in its array and slot."""
    cdef Py_ssize_t dim
    cdef Py_ssize_t run_dim = 0
    cdef bint is_empty = False
    item[0] = borrow(parts.items[number])
    parts.end_of(item, number, number, slots.sizes[slots.ndim])  # This raises if the item does not fit its slot.
    for dim in range(slots.ndim):
        is_empty |= item.extents[dim] == 0
        if item.extents[dim] > 1 and item.steps[dim] != slots.sizes[dim + 1]:
            run_dim = dim + 1
        elif item.extents[dim] < slots.extents[dim]:
            run_dim = dim
    return 0 if is_empty else run_dim


cdef inline void fill_with(char* target, Borrowed constant, Py_ssize_t size) noexcept:
    """Fill `size` bytes with copies of one element, by doubling what is there."""
    cdef Py_ssize_t done = constant.itemsize
    memcpy(target, constant.data, done)
    while done < size:
        memcpy(target + done, target, min(done, size - done))
        done *= 2


cdef inline void add_runs(
    Pieces* pieces, const Borrowed* item, const SlotShape* slots, Py_ssize_t dim, address start, Py_ssize_t place
) noexcept:
    """Add the runs of an item from `dim` inwards, each with the padding before it.

    This sub-array of the item is at the address `start`. Its region of the slot starts `place` bytes into the whole.
    """
    cdef Py_ssize_t index
    cdef Py_ssize_t slot_step = slots.sizes[dim + 1]
    place += (slots.extents[dim] - item.extents[dim]) * slots.lead // 2 * slot_step
    if dim < slots.run_dim:
        for index in range(item.extents[dim]):
            add_runs(pieces, item, slots, dim + 1, start + index * item.steps[dim], place + index * slot_step)
        return
    cdef Py_ssize_t run_bytes = slots.sizes[slots.ndim]
    for index in range(dim, slots.ndim):
        run_bytes *= item.extents[index]
    if run_bytes:
        add_piece(pieces, 0, place - pieces.width)
        add_piece(pieces, start, run_bytes)


cdef inline void add_piece(Pieces* pieces, address start, Py_ssize_t size) noexcept:
    """Append a piece of `size` bytes, unless it is empty. A `start` of 0 stands for padding."""
    if size:
        (<Piece*>pieces.pieces)[pieces.count] = Piece(start, 0, pieces.width, size)
        pieces.count += 1
        pieces.width += size
