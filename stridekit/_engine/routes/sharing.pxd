# How many threads share a job, and into how many tasks its units are cut.

from stridekit._engine.plan.machine cimport Machine
from stridekit._engine.runtime.pool cimport Sharing, thread_limit


cdef inline Sharing sharing_for(
    const Machine* machine, double cost, Py_ssize_t units, Py_ssize_t footprint
) noexcept nogil:
    """Give each task enough work to outweigh its scheduling cost, and each thread at least one task."""
    cdef Sharing sharing = Sharing(1, 1, 0, False, machine.spin_microseconds)
    if cost >= machine.thread_cycles:
        sharing.tasks = <Py_ssize_t>min(cost / machine.task_cycles, units)
        sharing.threads = max(min(thread_limit(), sharing.tasks), 1)
        sharing.tasks = min(sharing.tasks, sharing.threads * machine.tasks_per_thread)
        wakes = max(cost / max(machine.wake_cycles, 1), 1.0 if footprint >= machine.wake_bytes else 0.0)
        sharing.wakes = <Py_ssize_t>min(wakes, sharing.threads - 1)
    return sharing
