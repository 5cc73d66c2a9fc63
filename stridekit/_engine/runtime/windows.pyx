"""Implements `system.pxd` on Windows. A "job" here is a Windows job object, which limits a group of processes."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc

from stridekit._engine.runtime cimport features

import os

cdef extern from "<windows.h>" nogil:
    ctypedef unsigned long DWORD
    ctypedef size_t DWORD_PTR
    ctypedef void* LPTHREAD_START_ROUTINE
    enum:
        INFINITE, MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, RelationCache, CacheInstruction
        JobObjectCpuRateControlInformation, JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP
        JobObjectExtendedLimitInformation, JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_PROCESS_MEMORY

    ctypedef union LARGE_INTEGER:
        int64_t QuadPart
    ctypedef struct SYSTEM_INFO:
        DWORD dwPageSize
    ctypedef struct MEMORYSTATUSEX:
        DWORD dwLength
        uint64_t ullTotalPhys
    ctypedef struct CACHE_DESCRIPTOR:
        int Level, Type
        DWORD Size
    ctypedef struct Part "SYSTEM_LOGICAL_PROCESSOR_INFORMATION":
        int Relationship
        CACHE_DESCRIPTOR Cache
    ctypedef struct Rate "JOBOBJECT_CPU_RATE_CONTROL_INFORMATION":
        DWORD ControlFlags, CpuRate
    ctypedef struct Limits "JOBOBJECT_EXTENDED_LIMIT_INFORMATION":
        DWORD flags "BasicLimitInformation.LimitFlags"
        size_t ProcessMemoryLimit, JobMemoryLimit

    void* GetCurrentProcess()
    void GetSystemInfo(SYSTEM_INFO* info)
    bint GetProcessAffinityMask(void* process, DWORD_PTR* ours, DWORD_PTR* every)
    bint GetLogicalProcessorInformation(Part* parts, DWORD* size)
    bint GlobalMemoryStatusEx(MEMORYSTATUSEX* status)
    bint QueryInformationJobObject(void* job, int kind, void* answer, DWORD size, DWORD* used)
    bint QueryPerformanceCounter(LARGE_INTEGER* ticks)
    bint QueryPerformanceFrequency(LARGE_INTEGER* ticks)
    void* CreateThread(void* rights, size_t stack, LPTHREAD_START_ROUTINE main, void* argument, DWORD flags, DWORD* id)
    DWORD WaitForSingleObject(void* handle, DWORD milliseconds)
    bint CloseHandle(void* handle)
    void InitializeConditionVariable(void* condition)
    bint SleepConditionVariableSRW(void* condition, void* mutex, DWORD milliseconds, DWORD flags)
    void* VirtualAlloc(void* start, size_t size, DWORD kind, DWORD protection)
    bint VirtualFree(void* start, size_t size, DWORD kind)

cdef extern from "<psapi.h>" nogil:
    ctypedef struct PROCESS_MEMORY_COUNTERS:
        size_t WorkingSetSize
    bint K32GetProcessMemoryInfo(void* process, PROCESS_MEMORY_COUNTERS* counters, DWORD size)

cdef enum:
    WHOLE_RATE = 10_000  # A job with this CPU rate may use all of the machine's time.

cdef LARGE_INTEGER ticks_in_a_second
QueryPerformanceFrequency(&ticks_in_a_second)


def instruction_sets():
    return features.runnable_sets()


def usable_cores():
    """Return how many cores the process may run on, or its job's CPU quota, rounded up, if that is less."""
    cdef DWORD_PTR ours = 0
    cdef DWORD_PTR every = 0
    cdef Rate rate
    GetProcessAffinityMask(GetCurrentProcess(), &ours, &every)
    count = os.cpu_count() if ours == every else (<object>ours).bit_count()
    if QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof(rate), NULL):
        if rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP and 0 < rate.CpuRate < WHOLE_RATE:
            return min(count, (os.cpu_count() * rate.CpuRate + WHOLE_RATE - 1) // WHOLE_RATE)
    return count


def usable_memory():
    """Return the bytes of the machine's memory, or the job's limit if that is less."""
    cdef MEMORYSTATUSEX status
    status.dwLength = sizeof(status)
    GlobalMemoryStatusEx(&status)
    return min(status.ullTotalPhys, memory_limit() or status.ullTotalPhys)


cdef size_t memory_limit() noexcept nogil:
    """Return the bytes of memory that the process's job allows it, or 0 if there is no limit."""
    cdef Limits limits
    if not QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &limits, sizeof(limits), NULL):
        return 0
    if limits.flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY:
        return limits.ProcessMemoryLimit
    return limits.JobMemoryLimit if limits.flags & JOB_OBJECT_LIMIT_JOB_MEMORY else 0


cdef Py_ssize_t cache_size(int level) noexcept nogil:
    cdef DWORD size = 0
    cdef DWORD found = 0
    GetLogicalProcessorInformation(NULL, &size)
    cdef Part* parts = <Part*>malloc(size)
    if parts != NULL and GetLogicalProcessorInformation(parts, &size):
        for part in parts[:size // sizeof(Part)]:
            if part.Relationship == RelationCache and part.Cache.Level == level and part.Cache.Type != CacheInstruction:
                found = found or part.Cache.Size
    free(parts)
    return found


cdef Py_ssize_t microseconds() noexcept nogil:
    cdef LARGE_INTEGER now
    cdef int64_t second = ticks_in_a_second.QuadPart
    QueryPerformanceCounter(&now)
    return now.QuadPart // second * 1_000_000 + now.QuadPart % second * 1_000_000 // second


cdef Thread start_thread(const char* name, ThreadMain main, void* argument) noexcept nogil:
    return CreateThread(NULL, 0, <LPTHREAD_START_ROUTINE><void*>main, argument, 0, NULL)


cdef void join_thread(Thread thread) noexcept nogil:
    WaitForSingleObject(thread, INFINITE)
    CloseHandle(thread)


cdef void init_condition(void* condition) noexcept nogil:
    InitializeConditionVariable(condition)


cdef void wait_until(void* condition, void* mutex, Py_ssize_t deadline) noexcept nogil:
    SleepConditionVariableSRW(condition, mutex, <DWORD>(max(deadline - microseconds(), 0) // 1000 + 1), 0)


cdef char* map_pages(size_t size) noexcept nogil:
    return <char*>VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)


cdef void unmap_pages(char* start, size_t size) noexcept nogil:
    VirtualFree(start, 0, MEM_RELEASE)


cdef void advise_huge_pages(char* start, size_t size) noexcept nogil:
    """Do nothing, since large pages need a privilege that few users have."""


cdef bint can_cut_mappings() noexcept nogil:
    return False


cdef bint can_move_pages() noexcept nogil:
    return False


cdef bint move_huge_page(char* target, char* source) noexcept nogil:
    return False


cdef Py_ssize_t resident_bytes() noexcept nogil:
    cdef PROCESS_MEMORY_COUNTERS counters
    return counters.WorkingSetSize if K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters)) else 0


cdef size_t page_size() noexcept nogil:
    cdef SYSTEM_INFO info
    GetSystemInfo(&info)
    return info.dwPageSize


cdef bint rations_address_space() noexcept nogil:
    return memory_limit() != 0


instruction_sets()  # This raises ImportError on a CPU that is too old.
