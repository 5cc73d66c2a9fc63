# Walks a job's loops from tile to tile, as an odometer counts, with the innermost loop turning fastest.
#
# All tiles have one shape, so the last tile along a loop is moved back until it ends where the loop does:
#
#     loop      [0 1 2 3 4 5 6 7 8 9]
#     tiles     [0 1 2 3]
#                       [4 5 6 7]
#                           [6 7 8 9]
#
# `tile` holds the tile's extent along each loop. If it is NULL, the walk goes from element to element.

from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport MAX_DIMS, Loops, ceil_div
from stridekit._engine.plan.plans cimport PLACES


cdef struct Walker:
    Py_ssize_t position[MAX_DIMS]  # The present tile starts at this index of each loop.
    address at[PLACES]  # The present tile starts at this address in each operand.


cdef inline void start_walk(
    Walker* walker, const Loops* loops, const Py_ssize_t* tile, const address* starts, Py_ssize_t number
) noexcept nogil:
    """Put the walker on the tile that has the given number. `starts` holds the address of each operand."""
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
    """Move the walker to the next tile. After the last tile it comes back to the first."""
    for dim in range(loops.ndim):
        size = 1 if tile == NULL else tile[dim]
        distance = min(size, loops.dims[dim].extent - size - walker.position[dim])
        # A loop that has no distance left goes back to its start, and the next loop moves on.
        move_along(walker, loops, dim, distance if distance else -walker.position[dim])
        if distance:
            return


cdef inline void move_along(Walker* walker, const Loops* loops, int dim, Py_ssize_t distance) noexcept nogil:
    """Move the walker by `distance` elements along one loop."""
    walker.position[dim] += distance
    for operand in range(loops.operands):
        walker.at[operand] += distance * loops.dims[dim].step[operand]
