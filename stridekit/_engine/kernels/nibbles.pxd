# Packing 4-bit codes two to a byte, and unpacking them.
#
# "Loose" codes take a byte each, and lie side by side in a buffer. Packed codes lie in runs, which may have gaps
# between them. A packed byte holds either two neighbours, or one code from each half of its run:
#
#     loose          a  b  c  d  e  f
#     neighbours     ba dc fe            (the high nibble is written first)
#     halves         da eb fc

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.words cimport line, two_u64, u8, u16
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.codings cimport PACKED_AT_ONCE


cdef struct NibbleRuns:  # These are evenly spaced runs of packed codes.
    address start
    Py_ssize_t count
    Py_ssize_t step  # Each run begins this many bytes after the one before it.
    Py_ssize_t size  # Each run has this many bytes.
    bint pairs_halves  # This is true if a byte has a code from each half of its run, and false if it has neighbours.


cdef inline void repack(NibbleRuns runs, address loose, bint packs) noexcept nogil:
    """Pack the loose codes into the runs if `packs`, or else unpack the runs. No byte outside either is touched."""
    require(2 * runs.count * runs.size <= PACKED_AT_ONCE, "the loose codes fit their buffer")
    if runs.pairs_halves and packs:
        repack_halves(runs, <u8*>loose, True)
    elif runs.pairs_halves:
        repack_halves(runs, <u8*>loose, False)
    else:
        if runs.step == runs.size:  # Runs without gaps are taken as one.
            runs.size *= runs.count
            runs.count = 1
        for _ in range(runs.count):
            repack_neighbours(line(<u8*>runs.start, runs.size), line(<u16*>loose, runs.size), packs)
            runs.start += runs.step
            loose += 2 * runs.size


cdef inline void repack_neighbours(u8[::1] packed, u16[::1] pairs, bint packs) noexcept nogil:
    """Pack or unpack one run. Each of the `pairs` is two loose codes, whose high nibbles must be 0 for packing."""
    if packs:
        for i in range(packed.shape[0]):
            packed[i] = <u8>(pairs[i] | (pairs[i] >> 4))
    else:
        for i in range(packed.shape[0]):
            pairs[i] = (packed[i] | (packed[i] << 4)) & 0x0F0F


cdef inline void repack_halves(NibbleRuns runs, u8* loose, bint packs) noexcept nogil:
    """Pack or unpack runs that pair their halves, 16 bytes at a time.

    The runs are short and many, so the loop over them is the inner one.
    """
    require(runs.size % 16 == 0, "a run that pairs its halves is a whole number of 16-byte vectors")
    for piece in range(runs.size // 16):
        packed = <u8*>runs.start + 16 * piece
        first_half = loose + 16 * piece
        for _ in range(runs.count):
            second_half = first_half + runs.size
            if packs:
                (<two_u64*>packed)[0] = (<two_u64*>first_half)[0] | ((<two_u64*>second_half)[0] << 4)
            else:
                (<two_u64*>first_half)[0] = (<two_u64*>packed)[0] & 0x0F0F0F0F0F0F0F0FULL
                (<two_u64*>second_half)[0] = ((<two_u64*>packed)[0] >> 4) & 0x0F0F0F0F0F0F0F0FULL
            packed += runs.step
            first_half += 2 * runs.size
