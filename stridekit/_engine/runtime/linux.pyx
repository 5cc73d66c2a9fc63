"""Implements `system.pxd` on Linux."""

from libc.stdio cimport sscanf
from libc.stdlib cimport getenv
from libc.string cimport strncpy, strstr
from posix cimport fcntl, mman, resource, unistd
from posix.dlfcn cimport RTLD_LAZY, dlopen, dlsym
from posix.time cimport CLOCK_MONOTONIC, timespec
from posix.unistd cimport getpid

from stridekit._engine.runtime cimport features, unix
from stridekit._engine.runtime.unix cimport pthread_t

import os

cdef extern from "<fcntl.h>":
    enum: O_CLOEXEC

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_condattr_t:
        pass
    ctypedef struct cpu_set_t:
        pass
    enum: CPU_SETSIZE
    int pthread_setname_np(pthread_t thread, const char* name)
    int pthread_setaffinity_np(pthread_t thread, size_t size, const cpu_set_t* cores)
    int pthread_condattr_init(pthread_condattr_t* attributes)
    int pthread_condattr_setclock(pthread_condattr_t* attributes, int clock)
    int pthread_cond_timedwait(void* condition, void* mutex, const timespec* deadline)
    int sched_getaffinity(int thread, size_t size, cpu_set_t* cores)
    void CPU_ZERO(cpu_set_t* cores)
    void CPU_SET(int core, cpu_set_t* cores)
    int CPU_COUNT(const cpu_set_t* cores)
    bint CPU_EQUAL(const cpu_set_t* these, const cpu_set_t* those)

cdef extern from "<link.h>" nogil:
    enum: RTLD_NOLOAD
    struct dl_phdr_info:
        const char* dlpi_name
    int dl_iterate_phdr(int (*visit)(dl_phdr_info* library, size_t size, void* data) noexcept nogil, void* data)

cdef extern from "<sys/mman.h>" nogil:
    void* mremap(void* start, size_t size, size_t new_size, int flags, void* new_start)
    enum: MREMAP_FIXED, MREMAP_MAYMOVE

ctypedef int (*CountPlaces)() noexcept nogil
ctypedef int (*CountCores)(int place) noexcept nogil
ctypedef void (*ListCores)(int place, int* cores) noexcept nogil

cdef enum:
    LONGEST_PATH = 4096

cdef Py_ssize_t cache_sizes[4]  # The index is the cache's level, so the first entry is unused.
cdef bint never_overcommits = read_text("/proc/sys/vm/overcommit_memory") == "2"


# The CPU

def instruction_sets():
    return features.runnable_sets()


cdef Py_ssize_t cache_size(int level) noexcept nogil:
    return cache_sizes[level] if 1 <= level <= 3 else 0


cdef find_caches():
    """Fill in `cache_sizes` from what Linux says of the first core that the process may use."""
    for index in range(5):
        folder = f"/sys/devices/system/cpu/cpu{min(os.sched_getaffinity(0))}/cache/index{index}/"
        level = read_text(folder + "level")
        size = read_text(folder + "size")
        if level in ("1", "2", "3") and size.endswith("K") and read_text(folder + "type") != "Instruction":
            cache_sizes[int(level)] = int(size[:-1]) << 10


cdef Py_ssize_t microseconds() noexcept nogil:
    return unix.monotonic_microseconds()


# The process's share of the machine. In these functions, `process` is the process's folder in /proc.

def usable_cores(str process="/proc/self"):
    """Return how many cores the process may run on, or its cgroups' CPU quota, rounded up, if that is less."""
    cdef cpu_set_t cores
    counts = [CPU_COUNT(&cores) if find_cores(&cores) else len(os.sched_getaffinity(0))]
    for group in control_groups(process, "cpu"):
        quota, _, period = read_text(f"{group}/cpu.max").partition(" ")
        if not quota:  # Version 1 of cgroups has two files instead.
            quota = read_text(f"{group}/cpu.cfs_quota_us")
            period = read_text(f"{group}/cpu.cfs_period_us")
        if quota.isdecimal() and period.isdecimal():
            counts.append((int(quota) + int(period) - 1) // int(period))
    return min(counts)


def usable_memory(str process="/proc/self"):
    """Return the bytes of the machine's memory, or a container's limit if that is less."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * page_size()]
    for group in control_groups(process, "memory"):
        limit = read_text(f"{group}/memory.max") or read_text(f"{group}/memory.limit_in_bytes")
        if limit.isdecimal():
            sizes.append(int(limit))
    return min(sizes)


cdef list control_groups(str process, str controller):
    """Return the folders of the process's cgroups for a controller, of version 1 and 2, and of all their parents."""
    paths = {}  # It maps each type of cgroup file system to the path of the process's group in it.
    folders = []
    for line in read_text(f"{process}/cgroup").split("\n"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = path
    for line in read_text(f"{process}/mountinfo").split("\n"):
        # Fields 3 and 4 are the mount's root and its folder. The last three are its type, its source and its options.
        fields = line.split(" ")
        if len(fields) > 6 and fields[-3] in paths and (fields[-3] == "cgroup2" or controller in fields[-1].split(",")):
            root, folder = [field.replace(r"\040", " ").replace(r"\134", "\\") for field in fields[3:5]]
            names = os.path.relpath(paths[fields[-3]] or "/", root).split("/")
            depth = 0 if names[0] in (".", "..") else len(names)
            folders += [os.path.join(folder, *names[:count]) for count in range(depth + 1)]
    return folders


cdef str read_text(str path):
    """Return the text of a file in /proc or /sys, or "" if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""


cdef bint find_cores(cpu_set_t* cores) noexcept nogil:
    """Fill in the cores that the process may use. Return False if Linux does not tell.

    They are the main thread's cores. But OpenMP may have bound that thread to the first of its "places", which are sets
    of cores. Then the cores of all its places count.
    """
    cdef int members[CPU_SETSIZE]
    cdef cpu_set_t all_places
    if sched_getaffinity(getpid(), sizeof(cpu_set_t), cores):
        return False
    if not (getenv("OMP_PROC_BIND") or getenv("OMP_PLACES") or getenv("GOMP_CPU_AFFINITY") or getenv("KMP_AFFINITY")):
        return True
    cdef void* openmp = loaded_openmp()
    cdef CountPlaces count_places = <CountPlaces>dlsym(openmp, "omp_get_num_places") if openmp else NULL
    if count_places == NULL:
        return True
    CPU_ZERO(&all_places)
    for place in range(count_places()):
        count = (<CountCores>dlsym(openmp, "omp_get_place_num_procs"))(place)
        if count > CPU_SETSIZE:
            return True
        (<ListCores>dlsym(openmp, "omp_get_place_proc_ids"))(place, members)
        for member in range(count):
            CPU_SET(members[member], &all_places)
        if place == 0 and not CPU_EQUAL(&all_places, cores):
            return True
    if CPU_COUNT(&all_places):
        cores[0] = all_places
    return True


cdef void* loaded_openmp() noexcept nogil:
    """Return a handle of an OpenMP runtime that the process has loaded already, or NULL."""
    cdef char path[LONGEST_PATH]
    path[LONGEST_PATH - 1] = 0
    return dlopen(path, RTLD_LAZY | RTLD_NOLOAD) if dl_iterate_phdr(note_openmp, path) else NULL


cdef int note_openmp(dl_phdr_info* library, size_t size, void* path) noexcept nogil:
    """If a library is an OpenMP runtime, copy its name to `path` and return True, which ends the search."""
    cdef const char* name = library.dlpi_name
    if not (name and (strstr(name, "/libgomp") or strstr(name, "/libiomp") or strstr(name, "/libomp"))):
        return False
    strncpy(<char*>path, name, LONGEST_PATH - 1)
    return True


# Threads

cdef Thread start_thread(const char* name, ThreadMain main, void* argument) noexcept nogil:
    cdef cpu_set_t cores
    cdef Thread thread = unix.new_thread(main, argument)
    if thread != NULL:
        pthread_setname_np(<pthread_t>thread, name)
        if find_cores(&cores):
            pthread_setaffinity_np(<pthread_t>thread, sizeof(cores), &cores)
    return thread


cdef void join_thread(Thread thread) noexcept nogil:
    unix.pthread_join(<pthread_t>thread, NULL)


cdef void init_condition(void* condition) noexcept nogil:
    cdef pthread_condattr_t attributes
    pthread_condattr_init(&attributes)
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC)
    unix.pthread_cond_init(condition, &attributes)


cdef void wait_until(void* condition, void* mutex, Py_ssize_t deadline) noexcept nogil:
    cdef timespec time = unix.as_timespec(deadline)
    pthread_cond_timedwait(condition, mutex, &time)


# Memory

cdef size_t page_size() noexcept nogil:
    return unix.getpagesize()


cdef char* map_pages(size_t size) noexcept nogil:
    """Map pages. A large mapping is made too long and then trimmed, so that it starts at the edge of a huge page."""
    cdef size_t slack = HUGE_PAGE if size >= HUGE_PAGE else 0
    cdef char* start = unix.new_pages(size + slack)
    if start != NULL and slack:
        lead = -<size_t>start % HUGE_PAGE
        mman.munmap(start, lead)
        start += lead
        mman.munmap(start + size, slack - lead)
    return start


cdef void unmap_pages(char* start, size_t size) noexcept nogil:
    mman.munmap(start, size)


cdef void advise_huge_pages(char* start, size_t size) noexcept nogil:
    mman.madvise(start, size, mman.MADV_HUGEPAGE)


cdef bint can_cut_mappings() noexcept nogil:
    return True


cdef bint can_move_pages() noexcept nogil:
    return True


cdef bint move_huge_page(char* target, char* source) noexcept nogil:
    return mremap(source, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target) != mman.MAP_FAILED


cdef Py_ssize_t resident_bytes() noexcept nogil:
    cdef char text[128]
    cdef long resident = 0
    cdef long shared = 0
    cdef int file = fcntl.open("/proc/self/statm", fcntl.O_RDONLY | O_CLOEXEC)
    if file < 0:
        return 0
    text[max(unistd.read(file, text, sizeof(text) - 1), 0)] = 0
    unistd.close(file)
    sscanf(text, "%*d %ld %ld", &resident, &shared)
    return (resident - shared) * page_size()


cdef bint rations_address_space() noexcept nogil:
    cdef resource.rlimit whole, data
    resource.getrlimit(resource.RLIMIT_AS, &whole)
    resource.getrlimit(resource.RLIMIT_DATA, &data)
    return never_overcommits or whole.rlim_cur != resource.RLIM_INFINITY or data.rlim_cur != resource.RLIM_INFINITY


instruction_sets()  # This raises ImportError on a CPU that is too old.
find_caches()
