# The vector operations of `simd.h`, as Cython sees them, and the rounds of zips that several kernels share.
#
# A vector has one or two lanes of 16 bytes. A zip interleaves the elements of two vectors, in each lane separately:
#
#     a = [a0 a1 a2 a3]        zip_first(a, b)  = [a0 b0 a1 b1]
#     b = [b0 b1 b2 b3]        zip_second(a, b) = [a2 b2 a3 b3]
#
# A shuffle builds a vector from `picks`, in which each byte is the position of the byte to take. A pick of 0x80 takes
# nothing. The bytes that one shuffle can reach are its window.

from stridekit._engine.kernels.words cimport u64


cdef extern from "simd.h" nogil:
    ctypedef struct vector:
        pass
    ctypedef struct windows:  # This is the widest register. It holds two windows with AVX2, and otherwise one.
        pass

    const Py_ssize_t VECTOR, WINDOW, WIDEST  # These are the bytes of a vector, of a window and of `windows`.
    const bint STREAMS  # This is true if the instruction set has non-temporal stores.

    vector load(const void* place)
    vector load_lane(const void* place)  # This loads the first lane, and leaves any second lane undefined.
    vector load_lanes(const void* first, const void* second)  # A vector of one lane does not read `second`.
    vector load_in_each_lane(const void* place)
    void store(void* place, vector value)
    void store_lane(void* place, vector value, Py_ssize_t lane)
    void move_widest(void* target, const void* source)  # This copies WIDEST bytes.

    # Streamed stores are non-temporal. Other threads are sure to see them only after the fence `end_streaming`.
    void stream_word(void* place, u64 value)
    void stream_widest(void* target, const void* source)  # The target must be aligned to WIDEST bytes.
    void end_streaming()

    vector zip_first(Py_ssize_t width, vector a, vector b)
    vector zip_second(Py_ssize_t width, vector a, vector b)
    vector shuffle_lanes(vector bytes, vector picks)
    vector blend(vector a, vector b, vector where_b)  # Each byte of `where_b` is 0 to take from a, or 0xFF for b.
    vector blend_by_sign(vector a, vector b, vector negative_where_b)
    vector common_bits(vector a, vector b)  # This is the bitwise AND.
    vector low_nibbles(vector bytes)
    vector doubled_bytes(vector bytes)
    vector zero_bytes(vector bytes)  # The result has 0xFF where a byte is zero, and 0 elsewhere.
    u64 top_bits(vector ones_or_zeros)  # Bit n of the result is set if byte n is 0xFF.
    # This makes a vector of one lane of a and one lane of b. It cannot take lane 1 of a with lane 0 of b.
    vector join_lanes(vector a, Py_ssize_t lane_of_a, vector b, Py_ssize_t lane_of_b)

    windows load_picks(const void* place)  # This loads the same picks into each window.
    windows load_windows(const void* first, const void* second)  # A register of one window does not read `second`.
    windows pick_first(windows bytes, windows picks)
    windows pick_more(windows kept, windows bytes, windows picks)  # The result keeps `kept` where nothing is picked.
    void store_windows(void* place, windows value)
    # This stores window number `which`. AVX-512 stores only its first `size` bytes, and the others store all of it.
    void store_window(void* place, windows value, Py_ssize_t which, Py_ssize_t size)

    # The next four operations treat the two windows of an AVX2 register as one. Other instruction sets never run them.
    windows load_whole(const void* place)
    windows pick_words(windows words, windows picks)  # Each pick takes a word of four bytes.
    windows pick_more_words(windows kept, windows words, windows picks)
    windows swap_windows(windows bytes)

cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(unsigned long long value)


cdef inline void zip_rounds(vector* vectors, Py_ssize_t count, Py_ssize_t width, Py_ssize_t factor) noexcept nogil:
    """Zip the first half of `count` vectors with the second half, log2(factor) times over. `count` must be even.

    Read one lane of all the vectors as a matrix of `factor` rows, with elements of `width` bytes. The rounds transpose
    that matrix.
    """
    cdef vector zipped[16]
    for _ in range(trailing_zeros(factor)):
        for k in range(count // 2):
            zipped[2 * k] = zip_first(width, vectors[k], vectors[k + count // 2])
            zipped[2 * k + 1] = zip_second(width, vectors[k], vectors[k + count // 2])
        for k in range(count):
            vectors[k] = zipped[k]
