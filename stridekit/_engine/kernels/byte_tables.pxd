# The kernel that looks up uint8 indices in a table of 256 bytes, a vector of indices at a time.
#
# A shuffle reaches only 16 bytes, so the table is read as 16 lanes. The low four bits of an index pick one candidate
# from each lane. Each of the high four bits then discards half of the candidates:
#
#     bits 3..0           bit 7      bit 6      bit 5      bit 4
#     16 candidates  -->  8     -->  4     -->  2     -->  1

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.vectors cimport (
    VECTOR, blend_by_sign, doubled_bytes, load, load_in_each_lane, low_nibbles, shuffle_lanes, store, vector,
)
from stridekit._engine.kernels.words cimport u8
from stridekit._engine.plan.machine cimport LANE


cdef inline Py_ssize_t look_up_bytes(u8[::1] target, const u8[::1] table, const u8[::1] indices) noexcept nogil:
    """Look up as many indices as fill whole vectors, and return how many that is."""
    require(table.shape[0] >= LANE * LANE, "a table of bytes has an entry for every uint8")
    require(indices.shape[0] >= target.shape[0], "a lookup of bytes has an index for each byte of its target")
    cdef vector found[LANE]
    cdef vector bits
    for number in range(target.shape[0] // VECTOR):
        bits = load(&indices[number * VECTOR])
        for k in range(LANE):
            found[k] = shuffle_lanes(load_in_each_lane(&table[k * LANE]), low_nibbles(bits))
        bits = halve_choice(found, 8, bits)
        bits = halve_choice(found, 4, bits)
        bits = halve_choice(found, 2, bits)
        halve_choice(found, 1, bits)
        store(&target[number * VECTOR], found[0])
    return target.shape[0] // VECTOR * VECTOR


cdef inline vector halve_choice(vector* found, Py_ssize_t half, vector bits) noexcept nogil:
    """Keep `half` of the candidates, as the top bit of each byte of `bits` says. Return `bits` shifted up by one."""
    for k in range(half):
        found[k] = blend_by_sign(found[k], found[k + half], bits)
    return doubled_bytes(bits)
