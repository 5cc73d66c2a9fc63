# Each thread's scratch memory, and what the threads of one call share.

from stridekit._cpu.convert cimport Buffers
from stridekit._cpu.table cimport Kernels
from stridekit._cpu.words cimport u8
from stridekit._plan.contests cimport Contest
from stridekit._plan.drafts cimport Draft
from stridekit._plan.machine cimport LINE, Machine
from stridekit._plan.planner cimport PlanCache
from stridekit._plan.plans cimport BUFFER, BUFFER_BYTES, MAX_LISTED, PLACES, Job, Plan
from stridekit._plan.triangles cimport Triangle
from stridekit._runtime.pool cimport Sharing, thread_limit
from stridekit._runtime.system cimport atomic_or


cdef enum:
    # Kernels may pass a buffer's end. The excess also keeps the buffers' lines out of each other's sets.
    BUFFER_ROOM = BUFFER_BYTES + 11 * LINE

cdef struct Scratch:
    u8 buffers[PLACES - BUFFER][BUFFER_ROOM]
    u8 copies[2][BUFFER_ROOM]  # Of the ends of a tile's target and source, for a kernel that would pass them.
    Buffers numbers
    # The rest is for the thread that makes the call. It would be too much for the stack of a small thread.
    Job job
    Draft draft
    Triangle triangle
    Py_ssize_t listed[MAX_LISTED]
    void* explanations  # The list that `explain` is filling; then nothing is run.
    Machine explained_machine
    double explained_uses
    Plan explained_plan
    bint explains_holders  # Whether it shows what this thread's contests have come to, or only the estimates' pick.
    bint holds_gil  # Whether this thread's jobs keep the GIL, however long they take.
    Contest* contest  # That of the plan that was found last.
    PlanCache* lent_cache  # That of a `KeptPlans`, in place of the thread's own; or NULL.
    PlanCache cache

cdef struct Call:
    const Kernels* kernels
    const Job* job
    const void* plan
    bint may_prefetch
    int* faults  # Where any thread notes those of a conversion.
    Py_ssize_t has_bad_index


cdef inline Sharing sharing_for(const Machine* machine, double cost, Py_ssize_t units) noexcept nogil:
    cdef Sharing sharing = Sharing(1, 1, cost >= machine.wake_cycles, False)
    if cost >= machine.thread_cycles:
        sharing.tasks = <Py_ssize_t>min(cost / machine.task_cycles, units)
        sharing.threads = max(min(thread_limit(), sharing.tasks), 1)
        sharing.tasks = min(sharing.tasks, sharing.threads * machine.tasks_per_thread)
    return sharing


cdef inline void add_faults(Call* call, int faults) noexcept nogil:
    if faults:
        atomic_or(call.faults, faults)
