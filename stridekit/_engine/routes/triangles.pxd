# The router of triangles.
#
# If source and target are contiguous along the same dim, one pass copies what is kept and writes the zeros. Rows that
# are shorter than a cache line must also have no gaps between them in the source. Otherwise the caller first copies the
# whole matrices, and a second pass writes the zeros alone.

from stridekit._engine.plan.drafts cimport start_search
from stridekit._engine.plan.loops cimport SOURCE, TARGET, TileLoop, normalize
from stridekit._engine.plan.plans cimport COPY, Job, start_job
from stridekit._engine.plan.triangles cimport Triangle, orient_triangle, plan_triangle
from stridekit._engine.routes.jobs cimport add_view
from stridekit._engine.routes.routes cimport BY_TRIANGLE, NO_WAY, Route, dead_end, new_route
from stridekit._engine.run.scratch cimport Scratch
from stridekit._engine.run.triangles cimport triangle_units
from stridekit._view cimport View


cdef inline Route route_triangle(
    Scratch* scratch, View target, View source, Py_ssize_t diagonal, bint upper, bint is_copied
) noexcept:
    """Return NO_WAY if the matrices must be copied first. Once the target `is_copied`, there is always a way."""
    cdef Triangle* plan = &scratch.triangle
    describe_triangle(plan, &scratch.job, target, target if is_copied else source, diagonal, upper)
    if is_copied:
        plan.copies = False
    elif not plan.copies:
        return dead_end(NO_WAY)
    start_search(&scratch.draft.search, 0, scratch.engine.forced)
    plan_triangle(plan, &scratch.draft.search, &scratch.engine.machine)
    cdef Route route = new_route(BY_TRIANGLE, plan, triangle_units(plan), plan.cost)
    route.streams = plan.streams
    route.search = &scratch.draft.search
    return route


cdef inline void describe_triangle(
    Triangle* plan, Job* job, View target, View source, Py_ssize_t diagonal, bint upper
) noexcept:
    """Put the loops from matrix to matrix in `job`, and the two loops within a matrix in `plan`."""
    start_job(job, COPY, source.itemsize, source.itemsize, NULL)
    add_view(&job.loops, target, 2)
    add_view(&job.loops, source, 2)
    normalize(&job.loops)
    job.footprint = 2 * source.count() * source.itemsize
    describe_dim(&plan.rows, target, source, source.ndim - 2)
    describe_dim(&plan.columns, target, source, source.ndim - 1)
    plan.job = job
    plan.diagonal = diagonal
    plan.upper = upper
    orient_triangle(plan, source.itemsize)


cdef inline void describe_dim(TileLoop* loop, View target, View source, Py_ssize_t dim) noexcept:
    loop.extent = source.extents[dim]
    loop.step[TARGET] = target.steps[dim]
    loop.step[SOURCE] = source.steps[dim]
