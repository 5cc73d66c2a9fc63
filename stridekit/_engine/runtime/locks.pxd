"""These are apart from `system.pxd`, so that the macros of `windows.h` stay out of the engine."""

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
    void* own_value(Key key)
    void set_own_value(Key key, void* value)
    void give_way()
    void at_fork(void (*before)() noexcept nogil, void (*parent)() noexcept nogil, void (*child)() noexcept nogil)
