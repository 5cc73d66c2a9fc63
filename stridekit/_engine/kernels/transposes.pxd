# The kernels that transpose matrices whose elements have 1, 2, 4 or 8 bytes.
#
# The source has `across` rows of `down` elements, and the target has `down` rows of `across` elements. Tables give the
# offset of every row. The kernels work on squares whose side is one lane of 16 bytes: they load one lane from each of a
# few source rows, transpose the square by rounds of zips, and store one lane to each of a few target rows. A vector of
# two lanes holds two squares. If a side is no multiple of the square, its last square overlaps the one before.
#
# Why a transpose may write past its tile
#
# A store always writes a whole lane. If the target's rows are shorter than a lane, each store runs over the end of its
# row. Here a lane holds four elements and a row has three, so each store ends with one element of junk, x:
#
#     the target      a0 b0 c0 a1 b1 c1 a2 b2 c2 a3 b3 c3 | past the tile
#     store 0         a0 b0 c0 x                          |
#     store 1                  a1 b1 c1 x                 |
#     store 2                           a2 b2 c2 x        |
#     store 3                                    a3 b3 c3 | x
#
# This is safe within the tile, because the rows adjoin and are stored in rising order: each store writes over the junk
# of the one before. Only the junk of the last store is left, and the planner declares its size as `stage.spill`. That
# junk is harmless in a buffer, which has bytes to spare, and where the same thread's next tile writes over it. Anywhere
# else, `run/ends.pxd` has the kernel write to a copy, and moves only the tile's own bytes to the target. In a join, the
# junk of every row may instead fall within `stage.room`, on the parts that later stages write.
#
# Likewise a load always reads a whole lane, so it runs over the end of a source row that is shorter. The extra elements
# are never stored. The planner declares their size as `stage.overread`. Where they would lie outside the array,
# `run/ends.pxd` has the kernel read from a copy.

from stridekit._engine.kernels.checks cimport CHECKED, require, require_overread, require_spill
from stridekit._engine.kernels.prefetches cimport Prefetcher, expect, note_progress
from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport (
    VECTOR, load, load_lane, load_lanes, store, store_lane, vector, zip_rounds,
)
from stridekit._engine.kernels.words cimport i64, line
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET, magnitude
from stridekit._engine.plan.machine cimport HELD_ROWS, LANE
from stridekit._engine.plan.plans cimport (
    TRANSPOSE, TRANSPOSE_DOWN, TRANSPOSE_TALL, Kernel, Stage, across_at_once, down_at_once,
)


cdef inline bint transpose_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, Kernel kernel
) noexcept nogil:
    """Run a stage of one of the four kernels that transpose squares. Return False, as it reads no index."""
    if CHECKED:
        check_transpose(stage, tables, kernel)
    if stage.width == 4:
        transpose_matrices(stage, tables, at, prefetcher, kernel, 4)
    elif stage.width == 8:
        transpose_matrices(stage, tables, at, prefetcher, kernel, 8)
    elif stage.width == 2:
        transpose_matrices(stage, tables, at, prefetcher, kernel, 2)
    else:
        transpose_matrices(stage, tables, at, prefetcher, kernel, 1)
    return False


cdef inline void check_transpose(const Stage* stage, const Py_ssize_t* tables, Kernel kernel) noexcept nogil:
    """Require that the matrix is large enough for the kernel, and that the stage declares its overread and spill."""
    require(stage.width in (1, 2, 4, 8), "a transpose has elements of 1, 2, 4 or 8 bytes")
    cdef Py_ssize_t across = stage.transpose.across  # The planner has rounded a short row up to one lane.
    cdef Py_ssize_t down = stage.transpose.down
    require(across >= across_at_once(kernel, VECTOR, stage.width), "a transpose has a source row for each load")
    require(down >= 2, "a transpose has at least two target rows")
    if kernel == TRANSPOSE_DOWN or kernel == TRANSPOSE_TALL or stage.transpose.is_even:
        require(down >= down_at_once(kernel, VECTOR, stage.width), "a transpose has a target row for each store")
    require_overread(stage, LANE - down * stage.width)

    # The stores run over the end of a row if they cover more bytes than lie between two rows.
    cdef const Py_ssize_t* targets = &tables[stage.transpose.target_rows]
    cdef Py_ssize_t row_bytes = magnitude(targets[1] - targets[0])
    cdef Py_ssize_t junk = across * stage.width - row_bytes
    if junk > 0:
        require_spill(stage, junk)
        require(across * stage.width == LANE, "a transpose that spills stores each row at once")
        for row in range(1, down):
            require(targets[row] == targets[row - 1] + row_bytes, "a transpose that spills has adjoining rows")


cdef inline void transpose_matrices(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, Kernel kernel,
    Py_ssize_t width,
) noexcept nogil:
    """Transpose each matrix of a tile, one strip of squares at a time. `kernel` and `width` are constants."""
    cdef const i64[::1] sources = line(<i64*>&tables[stage.transpose.source_rows], stage.transpose.across)
    cdef const i64[::1] targets = line(<i64*>&tables[stage.transpose.target_rows], stage.transpose.down)
    cdef Py_ssize_t wide = across_at_once(kernel, VECTOR, width)
    cdef Py_ssize_t tall = down_at_once(kernel, VECTOR, width)
    cdef Py_ssize_t done
    for start in range(stage.start_count):
        target = row_at(stage, tables, at, TARGET, start)
        source = row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            done = 0
            if (kernel == TRANSPOSE or kernel == TRANSPOSE_DOWN) and width < 8 and stage.transpose.is_even:
                transpose_evenly(
                    target + targets[0], source + sources[0], stage, prefetcher, kernel == TRANSPOSE_DOWN, width
                )
            elif kernel == TRANSPOSE_DOWN:
                while done < sources.shape[0]:
                    done = min(done, sources.shape[0] - wide)
                    strip_down(target + done * width, targets, source, &sources[done], width)
                    note_progress(prefetcher, wide * width * targets.shape[0])
                    done += wide
            elif kernel != TRANSPOSE_TALL and width < 8 and targets.shape[0] < tall:
                strip_across(target, &targets[0], targets.shape[0], source, sources, kernel, width)
                note_progress(prefetcher, targets.shape[0] * width * sources.shape[0])
            else:
                while done < targets.shape[0]:
                    done = min(done, targets.shape[0] - tall)
                    strip_across(target, &targets[done], tall, source + done * width, sources, kernel, width)
                    note_progress(prefetcher, tall * width * sources.shape[0])
                    done += tall
            target += stage.outer.step[TARGET]
            source += stage.outer.step[SOURCE]


cdef inline void transpose_evenly(
    address target, address source, const Stage* stage, Prefetcher* prefetcher, bint goes_down, Py_ssize_t width
) noexcept nogil:
    """Transpose one matrix whose rows are evenly spaced on both sides, which saves loading an offset for each row."""
    cdef Py_ssize_t wide = VECTOR // width
    cdef Py_ssize_t tall = LANE // width
    cdef Py_ssize_t target_step = stage.transpose.row_steps[TARGET]
    cdef Py_ssize_t source_step = stage.transpose.row_steps[SOURCE]

    # The strips divide the matrix's breadth, and the squares divide a strip's length. All four count elements.
    cdef Py_ssize_t breadth = stage.transpose.across if goes_down else stage.transpose.down
    cdef Py_ssize_t strip = wide if goes_down else tall
    cdef Py_ssize_t length = stage.transpose.down if goes_down else stage.transpose.across
    cdef Py_ssize_t square = tall if goes_down else wide

    # Each element along a strip moves the target and the source by these numbers of bytes.
    cdef Py_ssize_t target_move = target_step if goes_down else width
    cdef Py_ssize_t source_move = width if goes_down else source_step
    cdef Py_ssize_t done = 0
    cdef vector vectors[LANE]
    while done < breadth:
        done = min(done, breadth - strip)
        left = length
        into = target + done * (width if goes_down else target_step)
        read = source + done * (source_step if goes_down else width)
        while True:
            for k in range(tall):
                vectors[k] = load_lanes(
                    <void*>(read + k * source_step), <void*>(read + (wide - tall + k) * source_step)
                )
            zip_rounds(vectors, tall, width, tall)
            for k in range(tall):
                store(<void*>(into + k * target_step), vectors[k])
            into += square * target_move
            read += square * source_move
            left -= square
            if expect(left < square, False):
                if left == 0:
                    break
                # Step back, so that the last square ends where the strip ends.
                into += (left - square) * target_move
                read += (left - square) * source_move
                left = square
        note_progress(prefetcher, strip * length * width)
        done += strip


cdef inline void strip_across(
    address target, const i64* targets, Py_ssize_t height, address source, const i64[::1] sources, Kernel kernel,
    Py_ssize_t width,
) noexcept nogil:
    """Fill `height` rows of the target from left to right. `targets` has the offsets of those rows."""
    cdef Py_ssize_t wide = across_at_once(kernel, VECTOR, width)
    cdef Py_ssize_t last = sources.shape[0] - wide
    cdef Py_ssize_t left = 0
    cdef Py_ssize_t held[HELD_ROWS]  # The compiler keeps this copy of the rows' offsets in registers.
    cdef bint holds = down_at_once(kernel, VECTOR, width) <= HELD_ROWS
    if holds:
        for k in range(down_at_once(kernel, VECTOR, width)):
            held[k] = targets[min(k, height - 1)]
    while True:
        transpose_squares(
            target + left * width, <i64*>&held[0] if holds else targets, height, source, &sources[left], kernel, width
        )
        left += wide
        if expect(left > last, False):
            if left == last + wide:
                return
            left = last


cdef inline void strip_down(
    address target, const i64[::1] targets, address source, const i64* sources, Py_ssize_t width
) noexcept nogil:
    """Read a few rows of the source from end to end, and fill the target's columns that they become."""
    cdef Py_ssize_t tall = LANE // width
    cdef Py_ssize_t last = targets.shape[0] - tall
    cdef Py_ssize_t top = 0
    cdef Py_ssize_t held[HELD_ROWS]  # The compiler keeps this copy of the rows' offsets in registers.
    cdef bint holds = VECTOR // width <= HELD_ROWS
    if holds:
        for k in range(VECTOR // width):
            held[k] = sources[k]
    while True:
        transpose_squares(
            target, &targets[top], tall, source + top * width, <i64*>&held[0] if holds else sources, TRANSPOSE, width
        )
        top += tall
        if expect(top > last, False):
            if top == last + tall:
                return
            top = last


cdef inline void transpose_squares(
    address target, const i64* targets, Py_ssize_t height, address source, const i64* sources, Kernel kernel,
    Py_ssize_t width,
) noexcept nogil:
    """Transpose one vector's worth of squares, and store the first `height` rows of the result.

    TRANSPOSE puts its two squares side by side in the target, and TRANSPOSE_TALL puts one below the other.
    TRANSPOSE_SMALL has only one square.
    """
    cdef Py_ssize_t side = LANE // width
    cdef vector vectors[LANE]
    for k in range(side):
        row = <void*>(source + sources[k])
        if kernel == TRANSPOSE:
            vectors[k] = load_lanes(row, <void*>(source + sources[VECTOR // width - side + k]))
        else:
            vectors[k] = load(row) if kernel == TRANSPOSE_TALL else load_lane(row)
    zip_rounds(vectors, side, width, side)
    for lane in range(VECTOR // LANE if kernel == TRANSPOSE_TALL else 1):
        for k in range(side):
            if k < height and kernel == TRANSPOSE:
                store(<void*>(target + targets[k]), vectors[k])
            elif k < height:
                store_lane(<void*>(target + targets[lane * side + k]), vectors[k], lane)
