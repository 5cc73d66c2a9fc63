# How a tile lies in the operands, and the layouts that buffers give it on its way.
#
# A buffer splits a hard change of layout into two easy ones. Its "lanes" are a few short dims, such as the channels of
# an image, and not the lanes of a vector. They are either packed (interleaved) or spread over planes:
#
#     packed    r g b r g b r g b r g b          planar    r r r r   g g g g   b b b b
#
# For example, to transpose an image of packed pixels into planes, one stage splits the pixels into a PLANAR buffer,
# and the main kernel then transposes each plane.

from stridekit._engine.plan.drafts cimport Draft, TileLayout, TileShape
from stridekit._engine.plan.loops cimport TILE_DIMS, magnitude
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.plans cimport ALIKE, BUFFER, BUFFER_BYTES, PLANAR, Buffering, Job, step_in
from stridekit._engine.plan.tiles cimport order_by_steps


cdef inline void layout_in(
    TileLayout* layout, const TileShape* shape, const Job* job, int operand, Py_ssize_t width
) noexcept nogil:
    """Describe how a tile lies in one of the job's operands."""
    layout.place = operand
    layout.width = width
    layout.start = 0
    layout.room = 0
    for dim in range(shape.ndim):
        layout.steps[dim] = step_in(job, shape.dims[dim], operand)


cdef inline int other_buffer(int place) noexcept nogil:
    """Return the buffer that a stage may write if it reads from `place`."""
    return BUFFER + 1 if place == BUFFER else BUFFER


cdef inline bint lay_out(
    TileLayout* layout, const Machine* machine, const TileShape* shape, const int* order, int row_dims, int place,
    Py_ssize_t width
) noexcept nogil:
    """Lay a tile out in a buffer, with its dims in `order`, innermost first. Return whether it fits.

    The first `row_dims` dims make a row. Rows are padded by a cache line where that avoids cache set conflicts.
    """
    cdef Py_ssize_t size = width
    layout.place = place
    layout.width = width
    layout.start = 0
    layout.room = 0
    for position in range(shape.ndim):
        if position == row_dims and size % machine.aliasing_bytes == 0:
            size += LINE
        layout.steps[order[position]] = size
        size *= shape.extents[order[position]]
    return size <= BUFFER_BYTES


cdef inline bint lay_out_in_order(
    TileLayout* layout, const TileShape* shape, int place, Py_ssize_t width
) noexcept nogil:
    """Lay a tile out densely in a buffer, in the order of its shape. Return whether it fits.

    A dim of extent 1 gets a step of 0, so that a stage with a larger shape sees the buffer repeated along it.
    """
    cdef Py_ssize_t size = width
    layout.place = place
    layout.width = width
    layout.start = 0
    layout.room = 0
    for dim in range(shape.ndim):
        layout.steps[dim] = size if shape.extents[dim] > 1 else 0
        size *= shape.extents[dim]
    return size <= BUFFER_BYTES


cdef inline bint lay_out_alike(
    TileLayout* layout, const Machine* machine, const TileShape* shape, const TileLayout* like, int place,
    Py_ssize_t width
) noexcept nogil:
    """Lay a tile out in a buffer, with its dims in the same order as in `like`. Return whether it fits."""
    cdef int order[TILE_DIMS]
    cdef Py_ssize_t run = like.width
    cdef int row_dims = 0
    order_by_steps(order, like.steps, shape.ndim)
    while row_dims < shape.ndim and magnitude(like.steps[order[row_dims]]) == run:
        run *= shape.extents[order[row_dims]]
        row_dims += 1
    return lay_out(layout, machine, shape, order, row_dims, place, width)


cdef inline bint lay_out_buffer(
    TileLayout* layout, const Draft* draft, Buffering buffering, const TileLayout* near, const TileLayout* far,
    int place, Py_ssize_t width
) noexcept nogil:
    """Lay out a buffer next to the main kernel. Return False if the tile does not suit it or does not fit.

    `near` is the array that the buffer stands in for, and `far` is the layout on the main kernel's other side.
    """
    cdef const TileShape* shape = &draft.tiles.shape
    cdef int near_order[TILE_DIMS]
    cdef int far_order[TILE_DIMS]
    cdef int order[TILE_DIMS]
    cdef Py_ssize_t lanes = 1
    cdef int count = 0
    cdef int position
    cdef unsigned lane_dims = 0  # A bit is set for each dim that belongs to the lanes.
    if buffering == ALIKE:
        return lay_out_alike(layout, draft.machine, shape, near, place, width)
    order_by_steps(near_order, near.steps, shape.ndim)
    order_by_steps(far_order, far.steps, shape.ndim)
    # The lanes are the dims that one side has further in than the dim that is innermost on the other side.
    cdef const int* lane_order = &far_order[0] if buffering == PLANAR else &near_order[0]
    while count < shape.ndim and lane_order[count] != (near_order[0] if buffering == PLANAR else far_order[0]):
        order[count] = lane_order[count]
        lanes *= shape.extents[lane_order[count]]
        lane_dims |= 1U << lane_order[count]
        count += 1
    if not 1 < lanes <= draft.machine.most_lanes or shape.ndim < count + 2:
        return False
    # The other dims keep the order that they have in `far`. The lanes go outside them if PLANAR, and else inside.
    position = 0 if buffering == PLANAR else count
    for dim in range(shape.ndim):
        if not lane_dims >> far_order[dim] & 1:
            order[position] = far_order[dim]
            position += 1
    for dim in range(shape.ndim - position):
        order[position + dim] = lane_order[dim]
    return lay_out(layout, draft.machine, shape, order, position, place, width)
