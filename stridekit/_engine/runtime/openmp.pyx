"""Borrowing the caller's OpenMP team, which spins for milliseconds after a PyTorch op on the cores that we need.

GCC's runtime, libgomp, starts whatever threads a region lacks, and ends the process if it cannot. No function tells
which threads it has already. So we read its roster of the caller's team, and ask for exactly as many as that lists.

The team is used only while it is seen to run, so a call never waits for it to wake. It is never used in a forked
process, where the roster may list threads that are gone. The pool calls these functions one at a time.
"""

from posix.dlfcn cimport RTLD_LAZY, dlopen, dlsym
from posix.time cimport clock_gettime, timespec
from posix.uio cimport iovec
from posix.unistd cimport getpid

from stridekit._engine.runtime cimport locks, system
from stridekit._engine.runtime.unix cimport pthread_t

cdef extern from "<pthread.h>" nogil:
    pthread_t pthread_self()
    int pthread_getcpuclockid(pthread_t thread, int* clock)

cdef extern from "<dlfcn.h>" nogil:
    void* RTLD_DEFAULT
    enum: RTLD_NOLOAD
    ctypedef struct Dl_info:
        const char* dli_fname
    int dladdr(const void* address, Dl_info* info)
    int dlinfo(void* handle, int request, void* answer)

cdef extern from "<sys/uio.h>" nogil:
    Py_ssize_t process_vm_readv(
        int process, const iovec* to, unsigned long targets, const iovec* source, unsigned long sources,
        unsigned long flags,
    )

cdef struct LocalsIndex:  # It names a place among a library's thread-local variables.
    size_t module, offset

ctypedef void (*Region)(void* data) noexcept nogil
ctypedef void (*Parallel)(Region region, void* data, unsigned threads, unsigned flags) noexcept nogil
ctypedef int (*Query)() noexcept nogil
ctypedef int (*Pause)(int kind) noexcept nogil
ctypedef char* (*FindLocals)(LocalsIndex* index) noexcept nogil

cdef enum:
    LOOK_MICROSECONDS = 10_000  # Until a team is found, it is looked for at most once in this time.
    SURE_SPIN_MICROSECONDS = 300  # A team that stops spinning this soon after our job is taken to be preempted.
    RESPITE_MICROSECONDS = 50_000  # A preempted team is not borrowed for this long.
    SOFT_PAUSE = 1  # This is OpenMP's `omp_pause_soft`.
    FORKED_WITHOUT_EXEC = 0x40  # This is one of the flags in /proc/self/stat.
    ASK_LOCALS_MODULE = 9  # This is glibc's RTLD_DI_TLS_MODID. Other C libraries refuse it, so nothing is borrowed.
    LOCAL_WORDS = 32  # This many pointer-sized slots of libgomp's thread-local storage are searched. It has about 16.

cdef struct Libgomp:  # The functions that we call in OpenMP's runtime, and the way to its thread-local variables.
    Parallel parallel
    Query thread_number, nesting_level
    Pause pause
    FindLocals find_locals
    LocalsIndex locals_index

cdef struct Roster:  # This is how libgomp's pool of threads begins. Each thread that has led a team has its own.
    char** members  # Each points into the thread-local variables of one thread. The leader comes first.
    unsigned capacity, size

cdef Libgomp libgomp
cdef Py_ssize_t roster_offset = 0  # The pointer to a thread's roster lies this far from its pthread_t. 0 is unknown.
cdef bint is_forked = may_be_forked()
cdef Py_ssize_t looked_at = 0  # The roster was last looked for at this time, in microseconds.
cdef Py_ssize_t used_at = 0  # The team last finished one of our jobs at this time.
cdef Py_ssize_t resting_until = 0  # The team is not borrowed before this time.


cdef Py_ssize_t spinning_team(Py_ssize_t now) noexcept nogil:
    """Return the size of the caller's team if its threads are on their cores at this moment, and otherwise 0."""
    global looked_at, resting_until
    if not roster_offset and not is_forked and now - looked_at > LOOK_MICROSECONDS:
        looked_at = now
        if find_libgomp():
            find_roster()
    cdef Roster* roster = caller_roster()
    if roster == NULL or now < resting_until:
        return 0
    if is_running(roster, 1) and (roster.size == 2 or is_running(roster, roster.size - 1)):
        return roster.size
    if now - used_at < SURE_SPIN_MICROSECONDS:  # Other threads want the cores, so the team is left to fall asleep.
        resting_until = now + RESPITE_MICROSECONDS
    return 0


cdef void run_on_team(Member member) noexcept nogil:
    """Call `member` on every thread of the team. A larger region would start threads, and a smaller would end some."""
    global used_at
    libgomp.parallel(region, <void*>member, caller_roster().size, 0)
    used_at = system.microseconds()


cdef void region(void* member) noexcept nogil:
    (<Member>member)(libgomp.thread_number())


cdef Roster* caller_roster() noexcept nogil:
    """Return the roster of the idle team that the caller leads, or NULL. Only the caller's own regions change it."""
    if is_forked or not system.atomic_get(&roster_offset):
        return NULL
    if libgomp.nesting_level() > 0:  # A region within a region gets new threads.
        return NULL
    cdef Roster* roster = (<Roster**>(<char*>pthread_self() + roster_offset))[0]
    return roster if roster != NULL and roster.size > 1 else NULL


cdef bint is_running(const Roster* roster, unsigned place) noexcept nogil:
    """Return whether a member of the team is on a core, which shows in its CPU time advancing between two reads."""
    # In every thread, libgomp's thread-local variables lie at the same offset from the thread's pthread_t.
    cdef pthread_t thread = <pthread_t>(<char*>pthread_self() + (roster.members[place] - roster.members[0]))
    cdef int clock = 0
    if pthread_getcpuclockid(thread, &clock):
        return False
    cdef Py_ssize_t before = cpu_nanoseconds(clock)
    return cpu_nanoseconds(clock) > before


cdef Py_ssize_t cpu_nanoseconds(int clock) noexcept nogil:
    cdef timespec time
    return -1 if clock_gettime(clock, &time) else time.tv_sec * 1_000_000_000 + time.tv_nsec


# Finding the roster

cdef bint find_libgomp() noexcept nogil:
    """Fill in `libgomp` from the global symbols, where PyTorch puts the runtime. Return whether it is there."""
    if libgomp.parallel != NULL:
        return True
    cdef Dl_info file
    cdef void* parallel = dlsym(RTLD_DEFAULT, "GOMP_parallel")
    if parallel == NULL or not dladdr(parallel, &file):
        return False
    cdef void* handle = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD)  # It stays open, so the library stays loaded.
    if handle == NULL or dlinfo(handle, ASK_LOCALS_MODULE, &libgomp.locals_index.module):
        return False
    libgomp.thread_number = <Query>dlsym(handle, "omp_get_thread_num")
    libgomp.nesting_level = <Query>dlsym(handle, "omp_get_level")
    libgomp.pause = <Pause>dlsym(handle, "omp_pause_resource_all")
    libgomp.find_locals = <FindLocals>dlsym(RTLD_DEFAULT, "__tls_get_addr")
    if libgomp.locals_index.module and libgomp.pause != NULL and libgomp.find_locals != NULL:
        libgomp.parallel = <Parallel>parallel
    return libgomp.parallel != NULL


cdef void find_roster() noexcept nogil:
    """Set `roster_offset` if the caller leads a team.

    The pointer's place among libgomp's thread-local variables differs between releases. So we search for a pointer
    to a roster whose first member points back into those variables. Other OpenMP runtimes have no such pointer.
    """
    cdef char* start = libgomp.find_locals(&libgomp.locals_index)
    cdef void* words[LOCAL_WORDS]
    cdef Roster roster
    cdef char* leader = NULL
    cdef char* address
    cdef Py_ssize_t place
    if not read_safely(start, words, sizeof(words)):
        return
    for place in range(LOCAL_WORDS):
        address = start + place * sizeof(void*)
        if not read_safely(words[place], &roster, sizeof(roster)) or not 1 < roster.size <= roster.capacity:
            continue
        if read_safely(roster.members, &leader, sizeof(leader)) and start <= leader < address:
            system.atomic_set(&roster_offset, address - <char*>pthread_self())
            return


cdef bint read_safely(void* address, void* copy, size_t size) noexcept nogil:
    """Copy bytes by way of the kernel, which answers a bad address with an error and not with a crash."""
    cdef iovec source = iovec(iov_base=address, iov_len=size)
    cdef iovec target = iovec(iov_base=copy, iov_len=size)
    return address != NULL and process_vm_readv(getpid(), &target, 1, &source, 1, 0) == <Py_ssize_t>size


# Forks

cdef bint may_be_forked() except -1:
    """Return whether this process may be a fork of another. If Linux shows no flags, that cannot be ruled out."""
    try:
        with open("/proc/self/stat", "rb") as status:
            fields = status.read().rpartition(b")")[2].split()
    except OSError:
        return True
    return len(fields) < 7 or fields[6] == b"0" or int(fields[6]) & FORKED_WITHOUT_EXEC != 0


cdef void before_fork() noexcept nogil:
    """End the caller's team, since a child that inherits one hangs in its first parallel region."""
    if caller_roster() != NULL:
        libgomp.pause(SOFT_PAUSE)


cdef void in_child() noexcept nogil:
    global is_forked
    is_forked = True


locks.at_fork(before_fork, NULL, in_child)
