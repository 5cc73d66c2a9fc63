# Walking loops from tile to tile. The last tile along a loop is moved back, to end where the loop does.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport MAX_DIMS, Loops, ceil_div
from stridekit._engine.plan.plans cimport PLACES


cdef struct Walker:
    Py_ssize_t position[MAX_DIMS]
    address at[PLACES]


cdef inline void start_walk(
    Walker* walker, const Loops* loops, const Py_ssize_t* tile, const address* starts, Py_ssize_t number
) noexcept nogil:
    """At the tile of that number. `tile` has their extents, and is NULL for single elements."""
    for operand in range(loops.operands):
        walker.at[operand] = starts[operand]
    for dim in range(loops.ndim):
        walker.position[dim] = 0
        if number:
            size = 1 if tile == NULL else tile[dim]
            count = ceil_div(loops.dims[dim].extent, size)
            move_along(walker, loops, dim, min(number % count * size, loops.dims[dim].extent - size))
            number //= count


cdef inline void walk(Walker* walker, const Loops* loops, const Py_ssize_t* tile) noexcept nogil:
    for dim in range(loops.ndim):
        size = 1 if tile == NULL else tile[dim]
        moves = min(size, loops.dims[dim].extent - size - walker.position[dim])
        move_along(walker, loops, dim, moves or -walker.position[dim])
        if moves:
            return


cdef inline void move_along(Walker* walker, const Loops* loops, int dim, Py_ssize_t moves) noexcept nogil:
    walker.position[dim] += moves
    for operand in range(loops.operands):
        walker.at[operand] += moves * loops.dims[dim].step[operand]
