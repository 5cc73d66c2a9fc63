"""The thread pool. It starts on first need, never makes the caller wait for a worker to wake, and survives a fork.

A job's units are divided into one stretch for each thread. A thread takes tasks from its own stretch first, so that it
meets the same memory in each call, and then steals from the others. The caller is thread 0.

    units    [ caller's stretch | worker 1's | worker 2's ]

Workers come and go through a gate, which is one atomic number:

    caller   describes the job ─▶ opens the gate ─▶ takes tasks ─▶ closes the gate ─▶ waits until no worker is inside
    worker   spins or sleeps ─────────────────────▶ enters ─▶ takes tasks ─▶ leaves ─▶ spins, and later sleeps

Waking a worker takes a system call. So the caller wakes only the first two, and each worker that enters wakes two more
before it takes a task. A job that ends early never wakes the rest.

A worker that is late finds the gate closed, and its stretch done by the others. The pool runs one job at a time, and a
second caller does its job alone. If OpenMP's threads are spinning on the cores, they do the job instead (`openmp.pyx`).
"""

from cpython.module cimport PyImport_GetModuleDict

from stridekit._engine.runtime cimport locks, openmp, system
from stridekit._engine.runtime.system cimport (
    MAX_THREADS, atomic_add, atomic_get, atomic_set, atomic_swap, microseconds, relax,
)

cdef extern from *:
    """
    /* threadpoolctl recognises this library by this symbol. */
    Py_EXPORTED_SYMBOL void stridekit_thread_pool(void) {}
    """
    void __builtin_prefetch(const void* place) nogil

cdef enum:
    GATE_TURN = 2 * MAX_THREADS  # Adding this to the gate opens or closes it. It exceeds any count of workers.
    WAKES_PER_THREAD = 2  # With two, one worker that is slow to wake does not keep the others asleep.
    SPINS_PER_YIELD = 128  # A spinning thread offers its core to other threads once in this many rounds.
    GAP_BYTES = 128  # Fields that lie this far apart share no cache line, nor a pair that the CPU fetches together.

cdef struct Stretch:  # The units that one thread starts on.
    Py_ssize_t start
    Py_ssize_t next  # The next task starts at this unit. Any thread may advance it.
    Py_ssize_t end
    char gap[104]  # This fills the struct up to GAP_BYTES.

cdef struct Worker:
    Py_ssize_t is_asleep
    locks.Condition alarm  # The worker waits on this while it sleeps.
    void* scratch

cdef struct Pool:
    # Idle workers poll `gate` and `spin_microseconds`, so padding on both sides prevents false sharing.
    char before_gate[GAP_BYTES]
    Py_ssize_t gate  # This is GATE_TURN * serial + the workers inside. The serial is odd while a job is open.
    Py_ssize_t spin_microseconds
    char after_gate[GAP_BYTES]

    # The caller describes the job here before it opens the gate.
    Work work
    const void* job
    Py_ssize_t task_units  # A task has this many units.
    Py_ssize_t threads  # This many threads share the job, counting the caller.
    Py_ssize_t wakes  # The workers up to this number are to be woken if they sleep.
    bint goes_back
    system.fenv_t float_mode  # All threads adopt the caller's rounding mode and flush-to-zero setting.
    char after_job[GAP_BYTES]

    Py_ssize_t is_busy  # The caller that sets this has the pool to itself.
    Py_ssize_t worker_count  # This many workers have been started. They are numbered from 1.
    Py_ssize_t last_job_end  # The last job ended at this time, in microseconds.
    void* caller_scratch
    bint has_borrowed  # The last job ran on OpenMP's team.
    locks.Mutex lock  # It is held while a worker falls asleep or is woken.

cdef Py_ssize_t limit = 1
cdef Py_ssize_t has_heeded_loader = 0
cdef Pool pool
cdef Stretch stretches[MAX_THREADS]
cdef Worker workers[MAX_THREADS]
cdef locks.Key scratch_key


def get_thread_limit():
    heed_data_loader()
    return thread_limit()


def set_thread_limit(Py_ssize_t count):
    heed_data_loader()  # A limit that is set inside a loader's worker must outlast the loader's own.
    atomic_set(&limit, max(1, min(count, <Py_ssize_t>MAX_THREADS)))


def expect_data_loader():
    """Let a data loader override the present limit, even if this process is already one of its workers."""
    atomic_set(&has_heeded_loader, 0)


cdef void heed_data_loader() noexcept:
    """Keep to one thread from now on, as PyTorch does, if this process has become a worker of PyTorch's data loader.

    This runs in the middle of a job, where no Python code may run. So it reads the variable behind `get_worker_info`.
    """
    module = (<dict>PyImport_GetModuleDict()).get("torch.utils.data._utils.worker")
    is_in_worker = module is not None and getattr(module, "_worker_info", None) is not None
    if is_in_worker and not atomic_swap(&has_heeded_loader, 1):
        atomic_set(&limit, 1)


def has_borrowed():
    """Return whether the last job that was worth sharing ran on OpenMP's team."""
    return pool.has_borrowed


cdef Py_ssize_t thread_limit() noexcept nogil:
    return atomic_get(&limit)


cdef void* new_scratch() noexcept nogil:
    return system.map_pages(SCRATCH_BYTES)


cdef void free_scratch(void* scratch) noexcept nogil:
    system.unmap_pages(<char*>scratch, SCRATCH_BYTES)


cdef void* thread_scratch() noexcept nogil:
    """Return the calling thread's scratch memory, which is mapped on first use, or NULL if there is no memory."""
    cdef void* scratch = locks.thread_value(scratch_key)
    if scratch == NULL:
        scratch = new_scratch()
        locks.set_thread_value(scratch_key, scratch)
    return scratch


# The caller's side

cdef void share(Work work, const void* job, Py_ssize_t units, Sharing sharing, void* scratch) noexcept nogil:
    """Call `work` on ranges that cover all the units, on as many threads as pay. Return when all are done."""
    cdef Py_ssize_t threads = min(sharing.threads, units, <Py_ssize_t>MAX_THREADS)
    if threads < 2 or atomic_swap(&pool.is_busy, 1):
        work(job, 0, units, scratch)
        return
    if atomic_get(&pool.spin_microseconds) != sharing.spin_microseconds:  # Writing invalidates a line workers poll.
        atomic_set(&pool.spin_microseconds, sharing.spin_microseconds)

    # Jobs that follow each other closely keep the workers awake, so it pays to wake them even for a short one.
    cdef Py_ssize_t now = microseconds()
    cdef bint is_in_loop = now - pool.last_job_end < sharing.spin_microseconds // 2
    if is_in_loop:
        sharing.wakes = threads - 1
    cdef Py_ssize_t team_size = 0
    if pool.has_borrowed or not is_in_loop:
        team_size = openmp.spinning_team(now)
    pool.has_borrowed = team_size > 1
    if pool.has_borrowed:
        describe_job(work, job, units, sharing, min(threads, team_size))
        pool.caller_scratch = scratch
        openmp.run_on_team(help_from_team)
    elif (threads := ready_threads(threads, sharing.wakes)) > 1:
        describe_job(work, job, units, sharing, threads)
        run_on_workers(scratch)
    else:
        work(job, 0, units, scratch)
    pool.last_job_end = microseconds()
    atomic_set(&pool.is_busy, 0)


cdef void wake_early() noexcept nogil:
    """Wake the first worker for a job that is still being planned, so that the two delays overlap."""
    if thread_limit() > 1 and not atomic_swap(&pool.is_busy, 1):
        if pool.worker_count and not pool.has_borrowed:
            wake(&workers[1])
        atomic_set(&pool.is_busy, 0)


cdef Py_ssize_t ready_threads(Py_ssize_t wanted, Py_ssize_t wakes) noexcept nogil:
    """Return how many threads can take part, counting the caller: the first `wakes` workers, and any more that spin.

    Those of the first `wakes` workers that do not exist yet are started.
    """
    cdef Py_ssize_t helpers = min(wakes, wanted - 1)
    while pool.worker_count < helpers and start_worker(pool.worker_count + 1):
        pool.worker_count += 1
    cdef Py_ssize_t most_helpers = min(pool.worker_count, wanted - 1)
    while helpers < most_helpers and not atomic_get(&workers[helpers + 1].is_asleep):
        helpers += 1
    return min(helpers, most_helpers) + 1


cdef void describe_job(
    Work work, const void* job, Py_ssize_t units, Sharing sharing, Py_ssize_t threads
) noexcept nogil:
    """Put the job where the other threads will find it, and divide its units into stretches."""
    cdef Py_ssize_t number
    cdef Py_ssize_t start = 0
    pool.work = work
    pool.job = job
    pool.task_units = max(units // max(sharing.tasks, threads), 1)
    for number in range(threads):
        stretches[number].start = start
        stretches[number].next = start
        start += units // threads + (1 if number < units % threads else 0)
        stretches[number].end = start
    system.fegetenv(&pool.float_mode)
    pool.threads = threads
    pool.wakes = min(sharing.wakes, threads - 1)
    pool.goes_back = sharing.goes_back


cdef void run_on_workers(void* scratch) noexcept nogil:
    """Open the gate, take part in the job, close the gate, and wait for the workers that are still inside."""
    cdef Py_ssize_t spins = 0
    atomic_add(&pool.gate, GATE_TURN)
    wake_workers_after(0)
    take_tasks(0, scratch)
    if atomic_add(&pool.gate, GATE_TURN) % GATE_TURN:
        while atomic_get(&pool.gate) % GATE_TURN:
            spin_once(&spins)


# What every thread of a job does

cdef void wake_workers_after(Py_ssize_t own_number) noexcept nogil:
    """Wake the next few of the job's workers that sleep. Each thread of the job does this once."""
    cdef Py_ssize_t number
    cdef Py_ssize_t woken = 0
    for number in range(own_number + 1, pool.wakes + 1):
        if woken < WAKES_PER_THREAD and wake(&workers[number]):
            woken += 1


cdef inline bint wake(Worker* worker) noexcept nogil:
    """Wake a worker. Return False if it was awake, or if another thread has just woken it."""
    if not atomic_get(&worker.is_asleep):
        return False
    locks.lock_mutex(&pool.lock)
    cdef bint was_asleep = atomic_swap(&worker.is_asleep, 0)
    locks.unlock_mutex(&pool.lock)
    if was_asleep:
        locks.send_signal(&worker.alarm)
    return was_asleep


cdef void help_from_team(Py_ssize_t number) noexcept nogil:
    """Take part in the job on a thread of OpenMP's team. The caller is the team's thread 0."""
    cdef system.fenv_t saved_mode
    if number == 0:
        take_tasks(0, pool.caller_scratch)
    elif number < pool.threads and thread_scratch() != NULL:
        system.fegetenv(&saved_mode)
        system.fesetenv(&pool.float_mode)
        take_tasks(number, thread_scratch())
        system.fesetenv(&saved_mode)


cdef void take_tasks(Py_ssize_t number, void* scratch) noexcept nogil:
    """Do the tasks of the stretch that has this thread's number, and then what is left of each other stretch."""
    cdef Py_ssize_t turn, first, last
    cdef Stretch* stretch
    for turn in range(pool.threads):
        stretch = &stretches[(number + turn) % pool.threads]
        while True:
            first = atomic_add(&stretch.next, pool.task_units)
            if first >= stretch.end:
                break
            last = min(first + pool.task_units, stretch.end)
            if pool.goes_back:  # The task is mirrored within its stretch.
                first, last = stretch.start + stretch.end - last, stretch.start + stretch.end - first
            pool.work(pool.job, first, last, scratch)


cdef inline bint spin_once(Py_ssize_t* spins) noexcept nogil:
    """Wait for a moment. Now and then, offer the core to other threads instead, and return True."""
    spins[0] += 1
    if spins[0] % SPINS_PER_YIELD:
        relax()
        return False
    locks.give_way()
    return True


# The workers' side

cdef void* serve(void* argument) noexcept nogil:
    """Watch the gate, and help with each job that opens. This is a worker's main function, and it never returns."""
    cdef Py_ssize_t number = <Py_ssize_t>argument
    cdef Py_ssize_t serial
    cdef Py_ssize_t entered_serial = 0  # The gate had this serial number when the worker last went in.
    cdef Py_ssize_t spins = 0
    cdef Py_ssize_t idle_since = microseconds()
    cdef bint is_wanted
    while True:
        serial = atomic_get(&pool.gate) // GATE_TURN
        if serial % 2 and serial != entered_serial:
            # The caller has just written these cache lines. Prefetching them together overlaps the misses.
            __builtin_prefetch(&pool.work)
            __builtin_prefetch(&pool.float_mode)
            __builtin_prefetch(&stretches[number])
            # The gate may have closed meanwhile. If it is open, the caller now waits until this worker has left.
            entered_serial = atomic_add(&pool.gate, 1) // GATE_TURN
            is_wanted = entered_serial % 2 == 1 and number < pool.threads
            if is_wanted:
                __builtin_prefetch(pool.job)
                wake_workers_after(number)
                system.fesetenv(&pool.float_mode)
                take_tasks(number, workers[number].scratch)
            atomic_add(&pool.gate, -1)
            if is_wanted:
                spins = 0
                idle_since = microseconds()
        elif spin_once(&spins) and microseconds() - idle_since > atomic_get(&pool.spin_microseconds):
            sleep(&workers[number], serial)
            idle_since = microseconds()


cdef void sleep(Worker* worker, Py_ssize_t serial) noexcept nogil:
    """Sleep until a caller wakes this worker, unless the gate has moved on from `serial`."""
    locks.lock_mutex(&pool.lock)
    atomic_set(&worker.is_asleep, 1)
    if atomic_get(&pool.gate) // GATE_TURN != serial:  # A job has come, and its caller may think this worker is awake.
        atomic_set(&worker.is_asleep, 0)
    while atomic_get(&worker.is_asleep):
        locks.await_signal(&worker.alarm, &pool.lock)
    locks.unlock_mutex(&pool.lock)


cdef bint start_worker(Py_ssize_t number) noexcept nogil:
    """Start a worker's thread. Return False if the system has no thread or no memory for it."""
    cdef Worker* worker = &workers[number]
    if worker.scratch == NULL:
        worker.scratch = new_scratch()
    if worker.scratch == NULL:
        return False
    worker.is_asleep = 0
    system.init_condition(&worker.alarm)
    return system.start_thread("stridekit", serve, <void*>number) != NULL


cdef void start_afresh() noexcept nogil:
    """Make the pool idle and without workers. That happens at import, and in a forked child, which inherits none."""
    pool.gate = 0
    pool.is_busy = 0
    pool.worker_count = 0
    locks.init_mutex(&pool.lock)


start_afresh()
locks.at_fork(NULL, NULL, start_afresh)
locks.init_key(&scratch_key, free_scratch)
