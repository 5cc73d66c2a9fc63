# The kernels that fill the matrices of a blocked layout, padding and all. `plan/blockings.pxd` defines the terms.
#
# If the source is contiguous along a matrix, it has one "row" for each element of a block. The rows are transposed by
# rounds of zips, as in `transposes.pxd`. A row of padding points at zeros, so it needs no code of its own:
#
#     row 0    e0 e1 e2
#     row 1    f0 f1 f2     -->     [e0 f0 0 0][e1 f1 0 0][e2 f2 0 0]
#     row 2    zeros
#     row 3    zeros
#
# If the source is contiguous along a block instead, each block is loaded whole, and a mask clears its padding.
#
# No store passes its matrix. A load may pass the end of a short row or of a padded block, but not the source's end.

from libc.string cimport memcpy, memset

from stridekit._engine.kernels.checks cimport require
from stridekit._engine.kernels.prefetches cimport expect, prefetch
from stridekit._engine.kernels.table cimport Matrices
from stridekit._engine.kernels.vectors cimport (
    VECTOR, common_bits, join_lanes, load, load_lane, load_lanes, store, store_lane, vector, zip_rounds,
)
from stridekit._engine.kernels.words cimport u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.blockings cimport MAX_BLOCK, MAX_CHUNK_BYTES, Blocking
from stridekit._engine.plan.loops cimport ceil_div
from stridekit._engine.plan.machine cimport HELD_ROWS, LANE, LINE


cdef extern from * nogil:
    """
    static char zero_row[16 << 10];
    """
    # A row of padding is read from here. A chunk has at least two rows, so no row is longer than MAX_CHUNK_BYTES.
    const char zero_row[MAX_CHUNK_BYTES]


cdef inline void fill_blocks(const Blocking* plan, const Matrices* matrices) noexcept nogil:
    """Fill some matrices. This makes a constant of the width of an element, or of the size of a block."""
    cdef Py_ssize_t size = plan.count * plan.width
    if plan.transposes:
        require(matrices.length * plan.width <= <Py_ssize_t>sizeof(zero_row), "there are zeros for a whole row")
        if plan.width == 4:
            transpose_batch(plan, matrices, 4)
        elif plan.width == 2:
            transpose_batch(plan, matrices, 2)
        elif plan.width == 1:
            transpose_batch(plan, matrices, 1)
        else:
            require(plan.width == 8, "a blocking transposes elements of 1, 2, 4 or 8 bytes")
            transpose_batch(plan, matrices, 8)
    elif size == LANE:
        copy_batch(plan, matrices, LANE)
    elif size == 2 * LANE:
        copy_batch(plan, matrices, 2 * LANE)
    else:
        require(size == LINE, "a block that is copied whole has 16, 32 or 64 bytes")
        copy_batch(plan, matrices, LINE)


cdef inline int edges_of(const Matrices* matrices, Py_ssize_t number) noexcept nogil:
    return matrices.last_edges if number == matrices.count - 1 else matrices.edges


# Sources that are contiguous along a matrix

cdef inline void transpose_batch(const Blocking* plan, const Matrices* matrices, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t size = plan.count * width
    cdef address target = matrices.target
    cdef address source = matrices.source
    for number in range(matrices.count):
        edges = edges_of(matrices, number)
        if size >= VECTOR:
            transpose_matrix(plan, target, source, matrices.length, edges, matrices.spare, width)
        elif size == LANE and VECTOR > LANE:
            interleave_rows(plan, target, source, matrices.length, edges, LANE // width, width)
        elif size == 8 and width <= 4:
            interleave_rows(plan, target, source, matrices.length, edges, 8 // width, width)
        elif width <= 2:
            interleave_rows(plan, target, source, matrices.length, edges, 4 // width, width)
        target += matrices.length * size
        source += matrices.source_step


cdef inline address row_of(const Blocking* plan, address source, int edges, Py_ssize_t place) noexcept nogil:
    """Return the address of the row for one element of a block, in a matrix that starts at `source`."""
    cdef address in_source = source + plan.offsets[place]
    return <address>zero_row if plan.padded_at[place] & edges else in_source


cdef inline void interleave_rows(
    const Blocking* plan, address target, address source, Py_ssize_t length, int edges, Py_ssize_t count,
    Py_ssize_t width,
) noexcept nogil:
    """Fill a matrix whose blocks have at most a lane, from a vector of each of its `count` rows at a time."""
    require(count == plan.count and length * width >= VECTOR, "rows that are interleaved have at least a vector")
    cdef Py_ssize_t ahead = plan.ahead
    cdef Py_ssize_t target_ahead = plan.target_ahead
    cdef Py_ssize_t row_bytes = length * width
    cdef Py_ssize_t done = 0  # This many bytes of each row are done.
    cdef address rows[LANE]
    cdef vector vectors[LANE]
    for k in range(count):
        rows[k] = row_of(plan, source, edges, k)
    while done < row_bytes:
        if done % LINE == 0:
            prefetch_rows(done + ahead, rows, count, 1, 0)
        done = min(done, row_bytes - VECTOR)  # The last vector of a row overlaps the one before.
        prefetch_target(target + done * count + target_ahead, count * VECTOR)
        for k in range(count):
            vectors[k] = load(<void*>(rows[k] + done))
        zip_rounds(vectors, count, width, count)
        for lane in range(VECTOR // LANE):
            for k in range(count * LANE // VECTOR):  # One store takes the same lane of neighbouring vectors.
                first = k * VECTOR // LANE
                joined = join_lanes(vectors[first], lane, vectors[first + VECTOR // LANE - 1], lane)
                store(<void*>(target + (done + lane * LANE) * count + k * VECTOR), joined)
        done += VECTOR


cdef inline void transpose_matrix(
    const Blocking* plan, address target, address source, Py_ssize_t length, int edges, address spare, Py_ssize_t width
) noexcept nogil:
    """Fill a matrix whose blocks have a vector or more."""
    cdef Py_ssize_t own_offsets[MAX_BLOCK]
    cdef const Py_ssize_t* offsets = plan.offsets  # The rows start this many bytes after `source`.
    cdef bint is_near_end = length * width < LANE and source + plan.last_offset + LANE > plan.source_end
    if edges or is_near_end:
        for place in range(plan.count):
            own_offsets[place] = row_of(plan, source, edges, place) - source
        offsets = own_offsets
    if expect(is_near_end, False):
        copy_last_rows(own_offsets, plan.count, source, length * width, plan.source_end, spare)
    if length * width <= LINE:
        transpose_by_bands(plan, target, source, offsets, length, width)
    else:
        transpose_by_strips(plan, target, source, offsets, length, width)


cdef inline void copy_last_rows(
    Py_ssize_t* offsets, Py_ssize_t count, address source, Py_ssize_t size, address source_end, address spare
) noexcept nogil:
    """Copy to `spare` each row of `size` bytes whose lane would pass the source's end, and point its offset there."""
    for k in range(count):
        row = source + offsets[k]
        if row < source_end < row + LANE:
            memcpy(<void*>(spare + k * LANE), <void*>row, size)
            offsets[k] = spare + k * LANE - source


cdef inline void transpose_by_bands(
    const Blocking* plan, address target, address source, const Py_ssize_t* offsets, Py_ssize_t length, Py_ssize_t width
) noexcept nogil:
    """Fill a matrix of short rows in the target's order. A "band" is the blocks that one lane of each row fills."""
    cdef Py_ssize_t side = LANE // width
    cdef Py_ssize_t top = 0  # The band starts at this block.
    if length < side:
        transpose_band(plan, target, source, offsets, 0, 0, length, LINE // LANE, width)
        return
    while top < length - 1:
        top = min(top, length - side)  # The last band overlaps the one before.
        transpose_band(plan, target, source, offsets, top, 0, side, 2, width)
        top += side
    if top < length:  # The square of an odd number, such as 3 by 3, leaves one block. That needs only a few zips.
        transpose_band(plan, target, source, offsets, length - side, side - 1, side, LINE // LANE, width)


cdef inline void transpose_band(
    const Blocking* plan, address target, address source, const Py_ssize_t* offsets, Py_ssize_t top, Py_ssize_t first,
    Py_ssize_t end, Py_ssize_t spacing, Py_ssize_t width,
) noexcept nogil:
    """Fill the blocks from `first` up to `end` of the band that starts at block `top`.

    Short rows share their cache lines, so only one row in `spacing` is prefetched, and the rows take turns at that.
    """
    cdef Py_ssize_t breadth = VECTOR // width
    cdef Py_ssize_t count = plan.count
    cdef Py_ssize_t step = count * width
    cdef address upcoming_source = source + plan.ahead
    cdef address upcoming_target = target + (top + first) * step + plan.target_ahead
    cdef size_t turn = (top + LANE // width - 1) // (LANE // width)
    cdef Py_ssize_t done = 0  # This many rows are done.
    target += top * step
    source += top * width
    while done < count:
        done = min(done, count - breadth)  # The last rows overlap those before.
        prefetch_rows(upcoming_source, &offsets[done], breadth, spacing, turn)
        prefetch_target(upcoming_target, (LANE // width - first) * VECTOR)
        transpose_squares(target + done * width, step, source, &offsets[done], first, end, width)
        upcoming_target += (end - first) * VECTOR
        turn += 1
        done += breadth


cdef inline void transpose_by_strips(
    const Blocking* plan, address target, address source, const Py_ssize_t* offsets, Py_ssize_t length, Py_ssize_t width
) noexcept nogil:
    """Fill a matrix of long rows in the order of the source. A "strip" is the rows that fill one vector of a block."""
    cdef Py_ssize_t breadth = VECTOR // width
    cdef Py_ssize_t count = plan.count
    cdef Py_ssize_t done = 0  # This many rows are done.
    while done < count:
        done = min(done, count - breadth)  # The last strip overlaps the one before.
        upcoming = target + plan.target_ahead + done * width * length
        transpose_strip(plan, target + done * width, source, &offsets[done], length, upcoming, width)
        done += breadth


cdef inline void transpose_strip(
    const Blocking* plan, address target, address source, const Py_ssize_t* offsets, Py_ssize_t length,
    address upcoming, Py_ssize_t width,
) noexcept nogil:
    """Read the rows of a strip from end to end, and prefetch as many bytes of the target from `upcoming` on."""
    cdef Py_ssize_t breadth = VECTOR // width
    cdef Py_ssize_t side = LANE // width
    cdef Py_ssize_t step = plan.count * width
    cdef Py_ssize_t ahead = plan.ahead
    cdef Py_ssize_t done = 0  # This many blocks are done.
    cdef Py_ssize_t held[HELD_ROWS]  # The compiler keeps this copy of the rows' offsets in registers.
    if breadth <= HELD_ROWS:
        for k in range(breadth):
            held[k] = offsets[k]
        offsets = held
    while done < length:
        if done * width % LINE == 0:
            prefetch_rows(source + done * width + ahead, offsets, breadth, 1, 0)
        done = min(done, length - side)  # The last square overlaps the one before.
        prefetch_target(upcoming + done * VECTOR, side * VECTOR)
        transpose_squares(target + done * step, step, source + done * width, offsets, 0, side, width)
        done += side


cdef inline void prefetch_rows(
    address source, const Py_ssize_t* offsets, Py_ssize_t count, Py_ssize_t spacing, size_t turn
) noexcept nogil:
    """Prefetch one line of every `spacing`-th row. Another `turn` takes other rows."""
    for k in range(count // spacing):
        prefetch(<void*>(source + offsets[k * spacing + turn % spacing]), 0, 3)


cdef inline void prefetch_target(address start, Py_ssize_t size) noexcept nogil:
    """Prefetch a constant number of bytes for writing."""
    for k in range(ceil_div(size, LINE)):
        prefetch(<void*>(start + k * LINE), 1, 3)


cdef inline void transpose_squares(
    address target, Py_ssize_t step, address source, const Py_ssize_t* offsets, Py_ssize_t first, Py_ssize_t end,
    Py_ssize_t width,
) noexcept nogil:
    """Transpose a lane of a vector's worth of rows, and store the vectors from `first` up to `end`, `step` apart."""
    cdef Py_ssize_t side = LANE // width
    cdef vector vectors[LANE]
    for k in range(side):
        vectors[k] = load_lanes(<void*>(source + offsets[k]), <void*>(source + offsets[VECTOR // width - side + k]))
    zip_rounds(vectors, side, width, side)
    for k in range(side):
        if first <= k < end:
            store(<void*>(target + k * step), vectors[k])


# Sources that are contiguous along a block

cdef inline void copy_batch(const Blocking* plan, const Matrices* matrices, Py_ssize_t size) noexcept nogil:
    """Fill some matrices whose blocks have `size` bytes."""
    cdef Py_ssize_t step = plan.block_step
    cdef Py_ssize_t target_ahead = plan.target_ahead
    cdef Py_ssize_t read_per_line = min(step, size) * (LINE // size)  # A line of the target uses up this much source.
    cdef address upcoming = matrices.upcoming
    cdef address last_whole = plan.source_end - size  # A block that starts after this address cannot be loaded whole.
    cdef address target, source, end
    cdef Py_ssize_t data_bytes
    cdef u8 masks[2 * LINE]
    cdef vector mask[4]
    memset(masks, 0xFF, LINE)
    memset(&masks[LINE], 0, LINE)
    for number in range(matrices.count):
        target = matrices.target + number * matrices.length * size
        source = matrices.source + number * matrices.source_step
        end = target + matrices.length * size
        data_bytes = plan.last_data_bytes if edges_of(matrices, number) else size
        for k in range(ceil_div(size, VECTOR)):
            mask[k] = load(&masks[LINE - data_bytes + k * VECTOR])
        while target + LINE <= end and source + max(step, 0) * (LINE // size - 1) <= last_whole:
            prefetch(<void*>upcoming, 0, 3)
            prefetch_target(target + target_ahead, LINE)
            for k in range(LINE // size):
                copy_block(target + k * size, source + k * step, mask, size)
            upcoming += read_per_line
            target += LINE
            source += LINE // size * step
        while target != end:
            if source <= last_whole:
                copy_block(target, source, mask, size)
            else:
                memset(<void*>target, 0, size)
                memcpy(<void*>target, <void*>source, data_bytes)
            upcoming += min(step, size)
            target += size
            source += step


cdef inline void copy_block(address target, address source, const vector* mask, Py_ssize_t size) noexcept nogil:
    """Copy a block, and clear each bit that is clear in the mask."""
    if size == LANE:
        store_lane(<void*>target, common_bits(load_lane(<void*>source), mask[0]), 0)
        return
    for k in range(size // VECTOR):
        store(<void*>(target + k * VECTOR), common_bits(load(<void*>(source + k * VECTOR)), mask[k]))
