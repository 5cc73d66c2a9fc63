"""The thread pool. It starts on first need, never makes the caller wait for a worker to wake, and survives fork."""


from stridekit._engine.runtime cimport locks, openmp, system
from stridekit._engine.runtime.system cimport MAX_THREADS, atomic_add, atomic_get, atomic_set, atomic_swap, microseconds, relax

cdef extern from *:
    """
    /* How threadpoolctl knows this library. */
    Py_EXPORTED_SYMBOL void stridekit_thread_pool(void) {}
    """
    void __builtin_prefetch(const void* place) nogil

cdef enum:
    SPIN_MICROSECONDS = 50
    OPEN = 2 * MAX_THREADS

cdef struct Share:  # One thread's stretch of the job, so that it meets the same memory in each call. Others may steal.
    Py_ssize_t start, next, end
    char own_cache_line[104]

cdef struct Worker:
    Py_ssize_t asleep
    locks.Condition alarm
    void* scratch

cdef struct Pool:
    char before_gate[128]  # Idle workers read `gate` all the time, which would slow any write near it.
    Py_ssize_t gate  # OPEN times a serial number, which is odd while a job is open, plus the workers that are inside.
    char after_gate[128]
    Work work
    const void* job
    Py_ssize_t grain, sharers
    bint goes_back
    system.fenv_t float_mode  # The caller's, so that all threads round and flush alike.
    char after_job[128]
    Py_ssize_t taken, started, last_call
    void* scratch  # The caller's.
    bint has_borrowed
    locks.Mutex lock

cdef Py_ssize_t limit = 1
cdef Pool pool
cdef Share shares[MAX_THREADS]
cdef Worker workers[MAX_THREADS]
cdef locks.Key scratch_key


def get_thread_limit():
    return thread_limit()


def set_thread_limit(Py_ssize_t count):
    atomic_set(&limit, max(1, min(count, <Py_ssize_t>MAX_THREADS)))


def has_borrowed():
    """Whether the last job that was worth sharing ran on OpenMP's team."""
    return pool.has_borrowed


cdef Py_ssize_t thread_limit() noexcept nogil:
    return atomic_get(&limit)


cdef void* new_scratch() noexcept nogil:
    return system.map_pages(SCRATCH_BYTES)


cdef void free_scratch(void* scratch) noexcept nogil:
    system.unmap_pages(<char*>scratch, SCRATCH_BYTES)


cdef void* own_scratch() noexcept nogil:
    """The calling thread's scratch memory, or NULL if there is none to be had."""
    cdef void* scratch = locks.own_value(scratch_key)
    if scratch == NULL:
        scratch = new_scratch()
        locks.set_own_value(scratch_key, scratch)
    return scratch


cdef void share(Work work, const void* job, Py_ssize_t units, Sharing sharing, void* scratch) noexcept nogil:
    """Execution `work` on ranges that cover `units`, on as many threads as pay."""
    cdef Py_ssize_t sharers = min(sharing.threads, units, <Py_ssize_t>MAX_THREADS)
    if sharers < 2 or atomic_swap(&pool.taken, 1):
        work(job, 0, units, scratch)
        return
    cdef Py_ssize_t now = microseconds(), team = 0
    cdef bint is_in_loop = now - pool.last_call < SPIN_MICROSECONDS // 2
    if pool.has_borrowed or not is_in_loop:
        team = openmp.spinning_team(now)
    pool.has_borrowed = team > 1
    if pool.has_borrowed:
        describe(work, job, units, sharing, min(sharers, team))
        pool.scratch = scratch
        openmp.run_on_team(help_as_guest)
    elif (sharers := ready_threads(sharers, sharing.wakes or is_in_loop)) > 1:
        describe(work, job, units, sharing, sharers)
        run_on_workers(sharing.wakes or is_in_loop, scratch)
    else:
        work(job, 0, units, scratch)
    pool.last_call = microseconds()
    atomic_set(&pool.taken, 0)


cdef Py_ssize_t ready_threads(Py_ssize_t wanted, bint wakes) noexcept nogil:
    while wakes and pool.started < wanted - 1 and start_worker(pool.started + 1):
        pool.started += 1
    return min(wanted, pool.started + 1) if wakes or not atomic_get(&workers[1].asleep) else 1


cdef void describe(Work work, const void* job, Py_ssize_t units, Sharing sharing, Py_ssize_t sharers) noexcept nogil:
    cdef Py_ssize_t place
    pool.work, pool.job, pool.grain = work, job, max(units // max(sharing.tasks, sharers), 1)
    for place in range(sharers):
        shares[place].start = shares[place].next = units // sharers * place + min(place, units % sharers)
        shares[place].end = shares[place].next + units // sharers + (place < units % sharers)
    system.fegetenv(&pool.float_mode)
    pool.sharers, pool.goes_back = sharers, sharing.goes_back


cdef void run_on_workers(bint wakes, void* scratch) noexcept nogil:
    cdef Py_ssize_t place, spins = 0
    atomic_add(&pool.gate, OPEN)
    for place in range(1, pool.sharers if wakes else 0):
        if atomic_get(&workers[place].asleep):
            locks.lock_mutex(&pool.lock)
            atomic_set(&workers[place].asleep, 0)
            locks.unlock_mutex(&pool.lock)
            locks.send_signal(&workers[place].alarm)
    take_tasks(0, scratch)
    if atomic_add(&pool.gate, OPEN) % OPEN:
        while atomic_get(&pool.gate) % OPEN:
            pause(&spins)


cdef void help_as_guest(Py_ssize_t place) noexcept nogil:
    """On a thread of OpenMP's team, of which the caller is the first."""
    cdef system.fenv_t own_mode
    if place == 0:
        take_tasks(0, pool.scratch)
    elif place < pool.sharers and own_scratch() != NULL:
        system.fegetenv(&own_mode)
        system.fesetenv(&pool.float_mode)
        take_tasks(place, own_scratch())
        system.fesetenv(&own_mode)


cdef void take_tasks(Py_ssize_t place, void* scratch) noexcept nogil:
    cdef Py_ssize_t turn, first, last
    cdef Share* own
    for turn in range(pool.sharers):
        own = &shares[(place + turn) % pool.sharers]
        while True:
            first = atomic_add(&own.next, pool.grain)
            if first >= own.end:
                break
            last = min(first + pool.grain, own.end)
            if pool.goes_back:
                first, last = own.start + own.end - last, own.start + own.end - first
            pool.work(pool.job, first, last, scratch)


cdef inline bint pause(Py_ssize_t* spins) noexcept nogil:
    """Wait a moment. Now and then, and then it returns True, give way to any thread that wants this core."""
    spins[0] += 1
    if spins[0] % 128:
        relax()
        return False
    locks.give_way()
    return True


cdef void* serve(void* argument) noexcept nogil:
    cdef Py_ssize_t place = <Py_ssize_t>argument, served = 0, serial, spins = 0, idle_since = microseconds()
    cdef bint is_wanted
    while True:
        serial = atomic_get(&pool.gate) // OPEN
        if serial % 2 and serial != served:
            __builtin_prefetch(&pool.work)  # These come from the caller's core, and can travel side by side.
            __builtin_prefetch(&pool.float_mode)
            __builtin_prefetch(&shares[place])
            served = atomic_add(&pool.gate, 1) // OPEN  # If a job is still open, its caller now waits for us.
            is_wanted = served % 2 == 1 and place < pool.sharers
            if is_wanted:
                __builtin_prefetch(pool.job)
                system.fesetenv(&pool.float_mode)
                take_tasks(place, workers[place].scratch)
            atomic_add(&pool.gate, -1)
            if is_wanted:
                spins, idle_since = 0, microseconds()
        elif pause(&spins) and microseconds() - idle_since > SPIN_MICROSECONDS:
            sleep(place, serial)
            idle_since = microseconds()


cdef void sleep(Py_ssize_t place, Py_ssize_t serial) noexcept nogil:
    cdef Worker* worker = &workers[place]
    locks.lock_mutex(&pool.lock)
    atomic_set(&worker.asleep, 1)
    if atomic_get(&pool.gate) // OPEN != serial:  # A job has come, whose caller may have seen us awake.
        atomic_set(&worker.asleep, 0)
    while atomic_get(&worker.asleep):
        locks.await_signal(&worker.alarm, &pool.lock)
    locks.unlock_mutex(&pool.lock)


cdef bint start_worker(Py_ssize_t place) noexcept nogil:
    cdef Worker* worker = &workers[place]
    if worker.scratch == NULL:
        worker.scratch = new_scratch()
    if worker.scratch == NULL:
        return False
    worker.asleep = 0
    system.init_condition(&worker.alarm)
    return system.start_thread("stridekit", serve, <void*>place) != NULL


cdef void start_afresh() noexcept nogil:
    pool.gate = pool.taken = pool.started = 0
    locks.init_mutex(&pool.lock)


start_afresh()
locks.at_fork(NULL, NULL, start_afresh)
locks.init_key(&scratch_key, free_scratch)
