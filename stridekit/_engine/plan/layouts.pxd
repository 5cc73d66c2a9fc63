# How a tile lies in the operands, and the layouts that buffers give it on its way.

from stridekit._engine.plan.drafts cimport TileShape, Draft, TileLayout
from stridekit._engine.plan.loops cimport TILE_DIMS, magnitude
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport ALIKE, BUFFER, BUFFER_BYTES, PLANAR, Buffering, Job, step_in
from stridekit._engine.plan.tiles cimport order_by_steps


cdef inline void layout_in(
    TileLayout* layout, const TileShape* box, const Job* job, int operand, Py_ssize_t width
) noexcept nogil:
    layout.place, layout.width, layout.start, layout.room = operand, width, 0, 0
    for dim in range(box.ndim):
        layout.steps[dim] = step_in(job, box.dims[dim], operand)


cdef inline int other_buffer(int place) noexcept nogil:
    return BUFFER + (place == BUFFER)


cdef inline bint lay_out(
    TileLayout* layout, const TileShape* box, const int* order, int planes, int place, Py_ssize_t width
) noexcept nogil:
    """Densely, but for a gap after the first `planes` dims if rows would else share few sets of the cache.

    Returns whether it fits a buffer.
    """
    cdef Py_ssize_t size = width
    layout.place, layout.width, layout.start, layout.room = place, width, 0, 0
    for position in range(box.ndim):
        if position == planes and size % (8 * LINE) == 0:
            size += LINE
        layout.steps[order[position]] = size
        size *= box.extents[order[position]]
    return size <= BUFFER_BYTES


cdef inline bint lay_out_in_order(TileLayout* layout, const TileShape* box, int place, Py_ssize_t width) noexcept nogil:
    """Densely in the box's own order, and repeated along a dim of extent 1. Returns whether it fits a buffer."""
    cdef Py_ssize_t size = width
    layout.place, layout.width, layout.start, layout.room = place, width, 0, 0
    for dim in range(box.ndim):
        layout.steps[dim] = size if box.extents[dim] > 1 else 0
        size *= box.extents[dim]
    return size <= BUFFER_BYTES


cdef inline bint lay_out_alike(
    TileLayout* layout, const TileShape* box, const TileLayout* like, int place, Py_ssize_t width
) noexcept nogil:
    cdef int order[TILE_DIMS]
    cdef Py_ssize_t run = like.width
    cdef int planes = 0
    order_by_steps(order, like.steps, box.ndim)
    while planes < box.ndim and magnitude(like.steps[order[planes]]) == run:
        run *= box.extents[order[planes]]
        planes += 1
    return lay_out(layout, box, order, planes, place, width)


cdef inline bint lay_out_buffer(
    TileLayout* layout, const Draft* draft, Buffering buffering, const TileLayout* near, const TileLayout* far, int place,
    Py_ssize_t width,
) noexcept nogil:
    """One that a stage moves to or from `near`, and the main kernel from or to `far`. Returns whether it is legal."""
    cdef const TileShape* box = &draft.tiles.box
    cdef int near_order[TILE_DIMS]
    cdef int far_order[TILE_DIMS]
    cdef int order[TILE_DIMS]
    cdef Py_ssize_t lanes = 1
    cdef int count = 0, position
    cdef unsigned moved = 0
    if buffering == ALIKE:
        return lay_out_alike(layout, box, near, place, width)
    order_by_steps(near_order, near.steps, box.ndim)
    order_by_steps(far_order, far.steps, box.ndim)
    # The lanes are the dims that one side has within the finest dim of the other.
    cdef const int* lane_order = &far_order[0] if buffering == PLANAR else &near_order[0]
    while count < box.ndim and lane_order[count] != (near_order[0] if buffering == PLANAR else far_order[0]):
        order[count] = lane_order[count]
        lanes, moved, count = lanes * box.extents[lane_order[count]], moved | 1U << lane_order[count], count + 1
    if not 1 < lanes <= draft.machine.most_lanes or box.ndim < count + 2:
        return False
    position = 0 if buffering == PLANAR else count
    for dim in range(box.ndim):
        if not moved >> far_order[dim] & 1:
            order[position] = far_order[dim]
            position += 1
    for dim in range(box.ndim - position):
        order[position + dim] = lane_order[dim]
    return lay_out(layout, box, order, position, place, width)
