# Kernels that transpose elements of 1 to 8 bytes, between rows at listed offsets.
#
# Each lane of the vectors holds a square, which zips transpose. The last squares of a side overlap those before. A side
# that is shorter than a square is read past its end, or written past it in the order of the target's rows.

from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport VECTOR, expect, load, load_lane, load_lanes, store, store_lane, vector, zip_rounds
from stridekit._engine.kernels.words cimport i64, line
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.machine cimport LANE
from stridekit._engine.plan.plans cimport (
    TRANSPOSE, TRANSPOSE_DOWN, TRANSPOSE_TALL, Kernel, Stage, across_at_once, down_at_once,
)


cdef enum:
    HELD_ROWS = 8  # So many offsets stay in registers.


cdef inline bint transpose_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Kernel kernel
) noexcept nogil:
    if stage.width == 4:
        transpose_matrices(stage, tables, at, kernel, 4)
    elif stage.width == 8:
        transpose_matrices(stage, tables, at, kernel, 8)
    elif stage.width == 2:
        transpose_matrices(stage, tables, at, kernel, 2)
    else:
        transpose_matrices(stage, tables, at, kernel, 1)
    return False


cdef inline void transpose_matrices(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Kernel kernel, Py_ssize_t width
) noexcept nogil:
    cdef const i64[::1] sources = line(<i64*>&tables[stage.transpose.source_rows], stage.transpose.across)
    cdef const i64[::1] targets = line(<i64*>&tables[stage.transpose.target_rows], stage.transpose.down)
    cdef Py_ssize_t wide = across_at_once(kernel, VECTOR, width), tall = down_at_once(kernel, VECTOR, width), done
    for start in range(stage.start_count):
        target, source = row_at(stage, tables, at, TARGET, start), row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            done = 0
            if (kernel == TRANSPOSE or kernel == TRANSPOSE_DOWN) and width < 8 and stage.transpose.is_even:
                go_evenly(target + targets[0], source + sources[0], stage, kernel == TRANSPOSE_DOWN, width)
            elif kernel == TRANSPOSE_DOWN:
                while done < sources.shape[0]:
                    done = min(done, sources.shape[0] - wide)
                    go_down(target + done * width, targets, source, &sources[done], width)
                    done += wide
            elif kernel != TRANSPOSE_TALL and width < 8 and targets.shape[0] < tall:
                go_across(target, &targets[0], targets.shape[0], source, sources, kernel, width)
            else:
                while done < targets.shape[0]:
                    done = min(done, targets.shape[0] - tall)
                    go_across(target, &targets[done], tall, source + done * width, sources, kernel, width)
                    done += tall
            target, source = target + stage.outer.step[TARGET], source + stage.outer.step[SOURCE]


cdef inline void go_evenly(
    address target, address source, const Stage* stage, bint goes_down, Py_ssize_t width
) noexcept nogil:
    """Where the rows of both sides are evenly spaced, which spares a load for each."""
    cdef Py_ssize_t wide = VECTOR // width, tall = LANE // width, done = 0
    cdef Py_ssize_t target_step = stage.transpose.row_steps[TARGET], source_step = stage.transpose.row_steps[SOURCE]
    cdef Py_ssize_t strips = stage.transpose.across if goes_down else stage.transpose.down, strip = wide if goes_down else tall
    cdef Py_ssize_t length = stage.transpose.down if goes_down else stage.transpose.across, square = tall if goes_down else wide
    cdef Py_ssize_t target_move = target_step if goes_down else width
    cdef Py_ssize_t source_move = width if goes_down else source_step
    cdef vector now[LANE]
    while done < strips:
        done, left = min(done, strips - strip), length
        into = target + done * (width if goes_down else target_step)
        read = source + done * (source_step if goes_down else width)
        while True:
            for k in range(tall):
                now[k] = load_lanes(<void*>(read + k * source_step), <void*>(read + (wide - tall + k) * source_step))
            zip_rounds(now, tall, width, tall)
            for k in range(tall):
                store(<void*>(into + k * target_step), now[k])
            into, read, left = into + square * target_move, read + square * source_move, left - square
            if expect(left < square, False):
                if left == 0:
                    break
                into, read, left = into + (left - square) * target_move, read + (left - square) * source_move, square
        done += strip


cdef inline void go_across(
    address target, const i64* targets, Py_ssize_t height, address source, const i64[::1] sources, Kernel kernel,
    Py_ssize_t width,
) noexcept nogil:
    """Make `height` of the target's rows."""
    cdef Py_ssize_t wide = across_at_once(kernel, VECTOR, width), last = sources.shape[0] - wide, left = 0
    cdef Py_ssize_t held[HELD_ROWS]
    cdef bint holds = down_at_once(kernel, VECTOR, width) <= HELD_ROWS
    for k in range(down_at_once(kernel, VECTOR, width) if holds else 0):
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


cdef inline void go_down(
    address target, const i64[::1] targets, address source, const i64* sources, Py_ssize_t width
) noexcept nogil:
    """Use up some of the source's rows."""
    cdef Py_ssize_t tall = LANE // width, last = targets.shape[0] - tall, top = 0
    cdef Py_ssize_t held[HELD_ROWS]
    cdef bint holds = VECTOR // width <= HELD_ROWS
    for k in range(VECTOR // width if holds else 0):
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
    cdef Py_ssize_t side = LANE // width
    cdef vector now[LANE]
    for k in range(side):
        row = <void*>(source + sources[k])
        if kernel == TRANSPOSE:
            now[k] = load_lanes(row, <void*>(source + sources[VECTOR // width - side + k]))
        else:
            now[k] = load(row) if kernel == TRANSPOSE_TALL else load_lane(row)
    zip_rounds(now, side, width, side)
    for lane in range(VECTOR // LANE if kernel == TRANSPOSE_TALL else 1):
        for k in range(side):
            if k < height and kernel == TRANSPOSE:
                store(<void*>(target + targets[k]), now[k])
            elif k < height:
                store_lane(<void*>(target + targets[lane * side + k]), now[k], lane)
