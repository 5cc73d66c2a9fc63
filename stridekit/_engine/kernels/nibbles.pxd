# Between 4-bit codes in a byte each, side by side, and runs of them at two to a byte.

from stridekit._engine.kernels.words cimport line, two_u64, u8, u16
from stridekit._engine.plan.address cimport address


cdef struct NibbleRuns:
    address start
    Py_ssize_t count, step, size  # The last two in bytes.
    bint pairs_halves  # Whether a byte has a code from each half of its run, and not two neighbours.


cdef inline void repack(NibbleRuns runs, address loose, bint packs) noexcept nogil:
    if runs.pairs_halves and packs:
        repack_halves(runs, <u8*>loose, True)
    elif runs.pairs_halves:
        repack_halves(runs, <u8*>loose, False)
    else:
        if runs.step == runs.size:
            runs.count, runs.size = 1, runs.count * runs.size
        for _ in range(runs.count):
            repack_neighbours(line(<u8*>runs.start, runs.size), line(<u16*>loose, runs.size), packs)
            runs.start, loose = runs.start + runs.step, loose + 2 * runs.size


cdef inline void repack_neighbours(u8[::1] packed, u16[::1] pairs, bint packs) noexcept nogil:
    if packs:
        for i in range(packed.shape[0]):
            packed[i] = <u8>(pairs[i] | pairs[i] >> 4)
    else:
        for i in range(packed.shape[0]):
            pairs[i] = (packed[i] | packed[i] << 4) & 0x0F0F


cdef inline void repack_halves(NibbleRuns runs, u8* loose, bint packs) noexcept nogil:
    """The size is a multiple of 16. NibbleRuns are short and many, so they make the inner loop."""
    for piece in range(runs.size // 16):
        packed, low = <u8*>runs.start + 16 * piece, loose + 16 * piece
        for _ in range(runs.count):
            if packs:
                (<two_u64*>packed)[0] = (<two_u64*>low)[0] | (<two_u64*>(low + runs.size))[0] << 4
            else:
                (<two_u64*>low)[0] = (<two_u64*>packed)[0] & 0x0F0F0F0F0F0F0F0FULL
                (<two_u64*>(low + runs.size))[0] = (<two_u64*>packed)[0] >> 4 & 0x0F0F0F0F0F0F0F0FULL
            packed, low = packed + runs.step, low + 2 * runs.size
