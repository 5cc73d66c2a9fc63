"""Implements `system.pxd` on macOS."""

from posix.mman cimport munmap
from posix.time cimport timespec

from stridekit._engine.runtime cimport features, unix

import os

cdef extern from "<pthread.h>" nogil:
    int pthread_cond_timedwait_relative_np(void* condition, void* mutex, const timespec* duration)

cdef extern from "<mach/mach.h>" nogil:
    enum: TASK_VM_INFO, TASK_VM_INFO_COUNT
    ctypedef struct task_vm_info_data_t:
        unsigned long long phys_footprint
    unsigned mach_task_self()
    int task_info(unsigned task, unsigned flavor, int* info, unsigned* count)

cdef extern from "<sys/sysctl.h>" nogil:
    int sysctlbyname(const char* name, void* value, size_t* size, void* new_value, size_t new_size)


def instruction_sets():
    return features.runnable_sets()


def usable_cores():
    return setting("hw.activecpu") or os.cpu_count()


def usable_memory():
    return setting("hw.memsize")


cdef Py_ssize_t setting(const char* name) noexcept nogil:
    """Return a sysctl value, or 0 if this Mac has none of that name. A 32-bit value fills the result's low half."""
    cdef Py_ssize_t value = 0
    cdef size_t size = sizeof(value)
    return 0 if sysctlbyname(name, &value, &size, NULL, 0) else value


cdef Py_ssize_t cache_size(int level) noexcept nogil:
    """Return the size of a cache. On Apple's CPUs it is that of the fast cores.

    A cluster of those cores shares its second level, so each counts a share of it, and all of it stands in for a third.
    """
    cdef Py_ssize_t second = setting("hw.perflevel0.l2cachesize") or setting("hw.l2cachesize")
    if level == 1:
        return setting("hw.perflevel0.l1dcachesize") or setting("hw.l1dcachesize")
    if level == 2:
        return second // max(setting("hw.perflevel0.cpusperl2"), 1) if features.IS_ARM else second
    return setting("hw.l3cachesize") or second


cdef Py_ssize_t microseconds() noexcept nogil:
    return unix.monotonic_microseconds()


cdef Thread start_thread(const char* name, ThreadMain main, void* argument) noexcept nogil:
    return unix.new_thread(main, argument)


cdef void join_thread(Thread thread) noexcept nogil:
    unix.pthread_join(<unix.pthread_t>thread, NULL)


cdef void init_condition(void* condition) noexcept nogil:
    unix.pthread_cond_init(condition, NULL)


cdef void wait_until(void* condition, void* mutex, Py_ssize_t deadline) noexcept nogil:
    cdef timespec duration = unix.as_timespec(max(deadline - microseconds(), 0))
    pthread_cond_timedwait_relative_np(condition, mutex, &duration)


cdef char* map_pages(size_t size) noexcept nogil:
    return unix.new_pages(size)


cdef void unmap_pages(char* start, size_t size) noexcept nogil:
    munmap(start, size)


cdef void advise_huge_pages(char* start, size_t size) noexcept nogil:
    """Do nothing, since macOS takes no advice about huge pages."""


cdef bint can_cut_mappings() noexcept nogil:
    return True


cdef bint can_move_pages() noexcept nogil:
    return False


cdef bint move_huge_page(char* target, char* source) noexcept nogil:
    return False


cdef Py_ssize_t resident_bytes() noexcept nogil:
    cdef task_vm_info_data_t info
    cdef unsigned count = TASK_VM_INFO_COUNT
    return 0 if task_info(mach_task_self(), TASK_VM_INFO, <int*>&info, &count) else info.phys_footprint


cdef size_t page_size() noexcept nogil:
    return unix.getpagesize()


cdef bint rations_address_space() noexcept nogil:
    return False


instruction_sets()  # This raises ImportError on a CPU that is too old.
