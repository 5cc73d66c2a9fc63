"""Locks, thread-local values and fork handlers.

They are kept apart from `system.pxd`, so that the macros of `windows.h` stay out of the engine.
"""

cdef extern from "locks.h" nogil:
    ctypedef struct Mutex:
        pass
    ctypedef struct Condition:
        pass
    ctypedef size_t Key
    void init_mutex(Mutex* mutex)
    void lock_mutex(Mutex* mutex)
    void unlock_mutex(Mutex* mutex)
    void await_signal(Condition* condition, Mutex* mutex)
    void send_signal(Condition* condition)
    void init_key(Key* key, void (*destroy)(void*) noexcept nogil)
    void* thread_value(Key key)
    void set_thread_value(Key key, void* value)
    void give_way()  # It offers this core to any other thread that is ready to run.
    void at_fork(void (*before)() noexcept nogil, void (*parent)() noexcept nogil, void (*child)() noexcept nogil)
