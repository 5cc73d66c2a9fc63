"""Borrowing the main thread's OpenMP team, which spins for milliseconds after a PyTorch op on the cores that we need.

The team is used only while it is seen to run, so a call never waits for it to wake, and never in a forked process,
where GCC's runtime would wait for threads that are gone. The pool calls these functions one at a time.
"""

from posix.dlfcn cimport dlsym
from posix.time cimport CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec
from posix.unistd cimport getpid

from stridekit._runtime cimport locks, system
from stridekit._runtime.system cimport Thread
from stridekit._runtime.unix cimport pthread_t

cdef extern from "<pthread.h>" nogil:
    pthread_t pthread_self()
    int pthread_getcpuclockid(pthread_t thread, int* clock)

cdef extern from "<dlfcn.h>":
    void* RTLD_DEFAULT

cdef extern from "<sys/syscall.h>" nogil:
    enum: SYS_gettid
    long syscall(long number, ...)

ctypedef void (*Region)(void* data) noexcept nogil
ctypedef void (*Parallel)(Region region, void* data, unsigned threads, unsigned flags) noexcept nogil
ctypedef int (*Query)() noexcept nogil
ctypedef int (*Pause)(int kind) noexcept nogil

cdef enum:
    LOOK_MICROSECONDS = 10_000
    SURE_SPIN_MICROSECONDS = 300  # A team that stops sooner than this after a region has lost its cores.
    RESPITE_MICROSECONDS = 50_000
    SOFT_PAUSE = 1
    FORKED_WITHOUT_EXEC = 0x40  # Among the flags in /proc/self/stat.

cdef struct Library:
    Parallel parallel
    Query thread_number, team_size, most_threads
    Pause pause

cdef struct Team:
    bint is_known
    pthread_t leader
    int first_clock, last_clock  # The CPU clocks of two members.
    Py_ssize_t used_at, resting_until

cdef Library library
cdef Team team
cdef bint is_forked = may_be_forked()
cdef Py_ssize_t looked_at = 0, others_time = 0, workers = 0
cdef int worker_clocks[system.MAX_THREADS]


cdef void note_worker(Thread thread) noexcept nogil:
    """One of the pool's, whose time is no sign of a team."""
    global workers
    worker_clocks[workers] = cpu_clock(<pthread_t>thread)
    workers += 1


cdef void look_for_team(Py_ssize_t now) noexcept nogil:
    """Meeting the team would start one if there is none, so it takes other threads that have lately been busy."""
    global looked_at, others_time
    if team.is_known or is_forked or now - looked_at <= LOOK_MICROSECONDS:
        return
    cdef Py_ssize_t others = time_of_others()
    cdef bint were_busy = others - others_time > (now - looked_at) // 4
    looked_at, others_time = now, others
    if were_busy and is_main_thread() and find_library() and library.most_threads() > 1:
        team.leader = pthread_self()
        run_on_team(NULL)


cdef bint find_library() noexcept nogil:
    """GCC's runtime, as PyTorch loads it. Where it cannot start a thread, it ends the process."""
    if library.parallel == NULL and not dlsym(RTLD_DEFAULT, "__kmpc_fork_call") and not system.rations_address_space():
        library.thread_number = <Query>dlsym(RTLD_DEFAULT, "omp_get_thread_num")
        library.team_size = <Query>dlsym(RTLD_DEFAULT, "omp_get_num_threads")
        library.most_threads = <Query>dlsym(RTLD_DEFAULT, "omp_get_max_threads")
        library.pause = <Pause>dlsym(RTLD_DEFAULT, "omp_pause_resource_all")
        library.parallel = <Parallel>dlsym(RTLD_DEFAULT, "GOMP_parallel") if library.pause != NULL else NULL
    return library.parallel != NULL


cdef Py_ssize_t spinning_team(Py_ssize_t now) noexcept nogil:
    """The size of the caller's team, if that is on its cores at this moment; else 0."""
    if not team.is_known or now < team.resting_until or team.leader != pthread_self():
        return 0
    if is_running(team.first_clock) and (team.last_clock == team.first_clock or is_running(team.last_clock)):
        return library.most_threads()
    if now - team.used_at < SURE_SPIN_MICROSECONDS:  # Others want the cores, so let it fall asleep.
        team.resting_until = now + RESPITE_MICROSECONDS
    return 0


cdef bint is_running(int clock) noexcept nogil:
    cdef Py_ssize_t before = cpu_nanoseconds(clock)
    if before < 0:  # The thread has ended.
        team.is_known = False
    return cpu_nanoseconds(clock) > before


cdef void run_on_team(Member member) noexcept nogil:
    """Call `member` on each thread of the team. Asking for fewer would make the runtime end the others."""
    library.parallel(region, <void*>member, 0, 0)
    team.used_at = system.microseconds()


cdef void region(void* member) noexcept nogil:
    cdef int place = library.thread_number()
    if member != NULL:
        (<Member>member)(place)
        return
    if place == 1:
        team.first_clock, team.is_known = cpu_clock(pthread_self()), True
    if place == library.team_size() - 1:
        team.last_clock = cpu_clock(pthread_self())


cdef int cpu_clock(pthread_t thread) noexcept nogil:
    cdef int clock = 0
    pthread_getcpuclockid(thread, &clock)
    return clock


cdef Py_ssize_t cpu_nanoseconds(int clock) noexcept nogil:
    """-1 once the clock's thread has ended."""
    cdef timespec time
    return -1 if clock_gettime(clock, &time) else time.tv_sec * 1_000_000_000 + time.tv_nsec


cdef Py_ssize_t time_of_others() noexcept nogil:
    """The microseconds of CPU time that the process has used, but for the caller's and the workers'."""
    cdef Py_ssize_t total = cpu_nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_nanoseconds(CLOCK_THREAD_CPUTIME_ID)
    for clock in worker_clocks[:workers]:
        total -= cpu_nanoseconds(clock)
    return total // 1000


cdef bint is_main_thread() noexcept nogil:
    return syscall(SYS_gettid) == getpid()


cdef bint may_be_forked() except -1:
    """Whether this process may be a copy of another. A kernel that shows no flags leaves that open."""
    try:
        with open("/proc/self/stat", "rb") as status:
            fields = status.read().rpartition(b")")[2].split()
    except OSError:
        return True
    return len(fields) < 7 or fields[6] == b"0" or int(fields[6]) & FORKED_WITHOUT_EXEC != 0


cdef void before_fork() noexcept nogil:
    """We may be the ones who started the team, and a child that inherits one hangs in its first parallel region."""
    if not is_forked and library.parallel != NULL and is_main_thread():
        library.pause(SOFT_PAUSE)


cdef void in_child() noexcept nogil:
    global is_forked, workers
    is_forked, team.is_known, workers = True, False, 0


locks.at_fork(before_fork, NULL, in_child)
