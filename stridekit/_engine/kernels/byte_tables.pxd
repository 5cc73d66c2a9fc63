# The kernel that picks bytes by bytes, from a table of 256.

from stridekit._engine.kernels.vectors cimport (
    VECTOR, blend_by_sign, doubled_bytes, load, load_in_each_lane, low_nibbles, shuffle_lanes, store, vector,
)
from stridekit._engine.kernels.words cimport u8
from stridekit._engine.plan.machine cimport LANE


cdef inline Py_ssize_t look_up_bytes(u8[::1] target, const u8[::1] table, const u8[::1] indices) noexcept nogil:
    """In whole vectors; returns how many. The low half of an index picks from each lane of the table, and each bit of
    its high half then halves the choice."""
    cdef vector found[LANE]
    cdef vector bits
    for number in range(target.shape[0] // VECTOR):
        bits = load(&indices[number * VECTOR])
        for k in range(LANE):
            found[k] = shuffle_lanes(load_in_each_lane(&table[k * LANE]), low_nibbles(bits))
        bits = halve_choice(found, 8, bits)
        bits = halve_choice(found, 4, bits)
        halve_choice(found, 1, halve_choice(found, 2, bits))
        store(&target[number * VECTOR], found[0])
    return target.shape[0] // VECTOR * VECTOR


cdef inline vector halve_choice(vector* found, Py_ssize_t left, vector bits) noexcept nogil:
    """By the top bit of each byte. Returns the bits below."""
    for k in range(left):
        found[k] = blend_by_sign(found[k], found[k + left], bits)
    return doubled_bytes(bits)
