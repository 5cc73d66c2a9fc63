# What a router returns. `follow.pxd` then runs it or reports it.

from stridekit._engine.plan.contests cimport Contest
from stridekit._engine.plan.drafts cimport Search


cdef enum Way:
    NO_WAY  # The engine has no way to do this job, so the caller must do it otherwise.
    BAD_INDEX  # The router has met an index that is out of range.
    SMALL_STAGE  # One kernel does all of a small job. The plan is a `Stage`.
    SMALL_CONVERSION  # One call converts a short run of numbers. There is no plan.
    BY_TILES  # The stages of a `Plan` run on each tile.
    DIRECT_GATHER  # The plan is a `DirectGather`.
    BY_PIECES  # A join or a cut passes over the rows of the whole once. The plan is a `Pieces`.
    BY_TRIANGLE  # The plan is a `Triangle`.
    BLOCKING  # An array is copied into a blocked layout, and padded in the same pass. The plan is a `Blocking`.
    PLACING  # The plan is a `Scatter`.
    SELECTING  # The plan is a `Select`.
    COUNTING  # The true flags of a mask are counted. The plan of this way and the next two is a `Compress`.
    COMPRESSING  # The elements that a mask marks are packed together.
    EXPANDING  # Packed elements go to the places that a mask marks.
    LISTING  # The indices of the true flags of a mask are written out. The plan is a `Compress`.
    TRAVERSING  # An inner loop that the caller supplies runs on each tile. The plan is a `Traversal`.
    CODING  # Blocks of values are quantized or dequantized. The plan is a `CodingPlan`.

cdef struct Route:
    Way way
    const void* plan  # The way says which type this has.
    Py_ssize_t units  # Threads share the work by these units, which are tiles if the plan has tiles.
    double cost  # The estimated cycles on one thread.
    bint streams  # Whether the stores are non-temporal.
    bint prefetches
    const Search* search  # The search that compared strategies for this job, or NULL if there was no choice.
    Contest* contest  # The record of this job's timed trials of strategies (see `plan/contests.pxd`), or NULL.
    double contest_share  # The contest is told this fraction of the run's time, as its job may be only part of the run.


cdef inline Route new_route(Way way, const void* plan, Py_ssize_t units, double cost) noexcept nogil:
    return Route(way, plan, units, cost, False, False, NULL, NULL, 1)


cdef inline Route dead_end(Way way) noexcept nogil:
    """Return a route with nothing to run."""
    return new_route(way, NULL, 0, 0)
