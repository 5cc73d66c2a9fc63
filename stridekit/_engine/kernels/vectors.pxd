# Vectors of the instruction set that is being built, and the steps on several of them that kernels share.

from stridekit._engine.kernels.words cimport u64


cdef extern from "simd.h" nogil:
    ctypedef struct vector:
        pass
    ctypedef struct windows:  # As many as fit the widest register.
        pass

    const Py_ssize_t VECTOR, WINDOW, WIDEST
    const bint STREAMS

    vector load(const void* place)
    vector load_lane(const void* place)
    vector load_lanes(const void* first, const void* second)
    vector load_in_each_lane(const void* place)
    void store(void* place, vector value)
    void store_lane(void* place, vector value, Py_ssize_t lane)
    void stream_word(void* place, u64 value)
    void end_streaming()
    void stream_widest(void* target, const void* source)
    void move_widest(void* target, const void* source)

    vector zip_first(Py_ssize_t width, vector a, vector b)
    vector zip_second(Py_ssize_t width, vector a, vector b)
    vector shuffle_lanes(vector bytes, vector picks)
    vector blend(vector a, vector b, vector where_b)
    vector blend_by_sign(vector a, vector b, vector negative_where_b)
    vector low_nibbles(vector bytes)
    vector doubled_bytes(vector bytes)
    vector zero_bytes(vector bytes)  # All ones for each, and else zeros.
    u64 top_bits(vector ones_or_zeros)  # One for each byte.
    vector join_lanes(vector a, Py_ssize_t lane_of_a, vector b, Py_ssize_t lane_of_b)  # Not lane 1 and then lane 0.

    windows load_picks(const void* place)
    windows load_windows(const void* first, const void* second)
    windows pick_first(windows bytes, windows picks)
    windows pick_more(windows kept, windows bytes, windows picks)
    windows load_whole(const void* place)  # These four are of use only where a register has two windows.
    windows pick_words(windows words, windows picks)
    windows pick_more_words(windows kept, windows words, windows picks)
    windows swap_windows(windows bytes)
    void store_windows(void* place, windows value)
    void store_window(void* place, windows value, Py_ssize_t which, Py_ssize_t size)  # All of it, but for AVX-512.

cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(unsigned long long value)
    bint expect "__builtin_expect"(bint value, bint likely)


cdef inline void zip_rounds(vector* vectors, Py_ssize_t count, Py_ssize_t width, Py_ssize_t factor) noexcept nogil:
    """Perfect shuffles of an even number of vectors. In each lane, they transpose a matrix of `factor` rows."""
    cdef vector zipped[16]
    for _ in range(trailing_zeros(factor)):
        for k in range(count // 2):
            zipped[2 * k] = zip_first(width, vectors[k], vectors[k + count // 2])
            zipped[2 * k + 1] = zip_second(width, vectors[k], vectors[k + count // 2])
        for k in range(count):
            vectors[k] = zipped[k]
