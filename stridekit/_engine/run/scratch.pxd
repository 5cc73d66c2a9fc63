# Each thread's scratch memory, and what the threads of one job share.
#
# Every thread that runs kernels has one `Scratch`. Workers use only its buffers. The thread that makes a call also
# describes and plans its job there, since that would be too much for the stack of a small thread.

from stridekit._engine.kernels.checks cimport CHECKED
from stridekit._engine.kernels.convert cimport Buffers
from stridekit._engine.kernels.table cimport Kernels
from stridekit._engine.kernels.words cimport u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.direct_gathers cimport DirectGather
from stridekit._engine.plan.drafts cimport Draft
from stridekit._engine.plan.machine cimport LINE, Machine
from stridekit._engine.plan.planner cimport PlanCache
from stridekit._engine.plan.plans cimport BUFFER, BUFFER_BYTES, MAX_LISTED, PLACES, Job, Plan, Stage, Strategy
from stridekit._engine.plan.triangles cimport Triangle
from stridekit._engine.runtime.pool cimport thread_scratch
from stridekit._engine.runtime.system cimport atomic_or


cdef enum:
    # A buffer has spare room after its data, because kernels may pass the end of a tile. The odd number of spare lines
    # also puts the starts of the buffers in different cache sets.
    BUFFER_ROOM = BUFFER_BYTES + 11 * LINE
    # A checked build puts a canary of known bytes where no kernel may write, and verifies it afterwards.
    CANARY_BYTES = 16
    CANARY_VALUE = 0xA5

cdef struct Engine:  # The kernels to run, and the settings to plan by.
    const Kernels* kernels
    Machine machine
    const Strategy* forced  # Tests and benchmarks force a strategy wherever it is legal. Otherwise this is NULL.
    Py_ssize_t edition  # Each change to `machine` or `forced` increments this, which invalidates the cached plans.
    bint takes_small_calls  # Whether tiny arrays may take shortcuts that build no job. `force` and `explain` clear it.

cdef struct Explainer:  # What `explain` sets up for the length of one call.
    void* reports  # The Python list that gets a dict for each job, or NULL if no call is being explained.
    Engine engine  # This replaces the process's engine, and may describe another machine.
    double uses  # Jobs are planned as if they had run this many times.
    bint shows_winners  # A job that has run shows the strategy that was timed as fastest, and not the estimated best.
    Plan plan  # An explained job is planned here, so that the plans that are kept stay as they are.

cdef struct Scratch:
    u8 buffers[PLACES - BUFFER][BUFFER_ROOM]  # The buffers between the stages of a tile.
    u8 copies[2][BUFFER_ROOM]  # Copies of the ends of a tile's target and source, for a kernel that would pass them.
    Buffers numbers  # The buffers between the steps of a conversion.

    # Only the calling thread uses the rest.
    const Engine* engine  # The engine of the present call.
    bint holds_gil  # Whether this thread's jobs keep the GIL, however long they take.
    PlanCache* lent_cache  # The plans of a `KeptPlans`, which stand in for the thread's own, or NULL.
    Stage small_stage  # The whole plan of a job that is small enough for one kernel call.
    DirectGather direct_gather
    Job job
    Draft draft
    Triangle triangle
    Py_ssize_t listed[MAX_LISTED]  # The byte offsets along a dim that has a list of offsets in place of a stride.
    Explainer explainer
    PlanCache cache

cdef struct Execution:  # One run of a plan. All the threads that work on it share this.
    const Kernels* kernels
    const Machine* machine
    const Job* job
    const void* plan  # Each runner casts this to its own type of plan.
    bint may_prefetch  # This is False while the job is timed without prefetches, or once that has proved quicker.
    int* faults  # Any thread ORs the floating-point fault flags of a conversion into this.
    Py_ssize_t has_failed  # Any thread sets this if it meets a bad index, or a quantization block with no valid scale.


cdef inline Scratch* calling_scratch() except NULL:
    cdef Scratch* scratch = <Scratch*>thread_scratch()
    if scratch == NULL:
        raise MemoryError("there is no memory for this thread's scratch")
    return scratch


cdef inline void add_faults(Execution* execution, int faults) noexcept nogil:
    if faults:
        atomic_or(execution.faults, faults)


cdef inline void put_canary(address place) noexcept nogil:
    """Write a canary, in a checked build only."""
    if CHECKED:
        for byte in range(CANARY_BYTES):
            (<u8*>place)[byte] = CANARY_VALUE


cdef inline bint has_canary(address place) noexcept nogil:
    """Return whether the canary that `put_canary` wrote is still whole."""
    for byte in range(CANARY_BYTES):
        if (<u8*>place)[byte] != CANARY_VALUE:
            return False
    return True
