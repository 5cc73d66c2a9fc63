"""The code that `linux.pyx` and `macos.pyx` share."""

from libc cimport signal
from posix cimport mman
from posix.signal cimport SIG_SETMASK, sigdelset, sigfillset, sigset_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "<pthread.h>" nogil:
    ctypedef void* pthread_t
    int pthread_create(pthread_t* thread, void* attributes, void* (*main)(void*) noexcept nogil, void* argument)
    int pthread_join(pthread_t thread, void** result)
    int pthread_sigmask(int how, sigset_t* signals, sigset_t* previous)
    int pthread_cond_init(void* condition, void* attributes)

cdef extern from "<unistd.h>" nogil:
    int getpagesize()


cdef inline Py_ssize_t monotonic_microseconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1_000_000 + now.tv_nsec // 1000


cdef inline timespec as_timespec(Py_ssize_t microseconds) noexcept nogil:
    cdef timespec time
    time.tv_sec = microseconds // 1_000_000
    time.tv_nsec = microseconds % 1_000_000 * 1000
    return time


cdef inline void* new_thread(void* (*main)(void*) noexcept nogil, void* argument) noexcept nogil:
    """Start a thread, or return NULL. It blocks all signals but those of its own faults, so Python's threads get them.

    A new thread inherits its signal mask, which is why the caller's mask is changed for a moment.
    """
    cdef pthread_t thread
    cdef sigset_t blocked, before
    cdef int[6] faults = [signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP, signal.SIGSYS]
    sigfillset(&blocked)
    for fault in faults:
        sigdelset(&blocked, fault)
    pthread_sigmask(SIG_SETMASK, &blocked, &before)
    cdef bint started = pthread_create(&thread, NULL, main, argument) == 0
    pthread_sigmask(SIG_SETMASK, &before, NULL)
    return <void*>thread if started else NULL


cdef inline char* new_pages(size_t size) noexcept nogil:
    cdef void* start = mman.mmap(NULL, size, mman.PROT_READ | mman.PROT_WRITE, mman.MAP_PRIVATE | mman.MAP_ANON, -1, 0)
    return NULL if start == mman.MAP_FAILED else <char*>start
