from stridekit._view cimport Borrowed, View


cdef struct Attempting:  # This is what a thread knows of the call that `accelerate` has offered to an attempt.
    bint is_open  # This is set while the attempt runs. Any call that it makes to NumPy then goes straight to NumPy.
    bint must_pay  # This says whether the attempt is to decline a call in which it would save no time.
    const char* reason  # The attempt has declined for this reason. It is NULL if the attempt has given none.

cdef struct Estimate:  # All the times are in nanoseconds.
    double saved  # The kernels save this much of NumPy's time, even on one thread.
    double shared  # The rest of the work takes this long on one thread, and several threads can share it.

cdef enum:  # An attempt takes this many nanoseconds to start, if its code is not in the caches.
    QUICK_START = 10_000
    SLOW_START = 30_000

cdef enum:
    CYCLES_PER_NANOSECOND = 4  # The engine counts its costs in cycles.

cdef Attempting* attempting() noexcept
cdef object declined(const char* reason)
cdef bint pays(Estimate estimate, double start) noexcept
cdef bint has_found_no_gain() noexcept
cdef double traffic_time(double size) noexcept
cdef double stride_time(Borrowed array, bint in_memory_order) noexcept
cdef Estimate copy_estimate(View target, View source) noexcept
