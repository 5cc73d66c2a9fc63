# The kernel that runs a program of byte shuffles, as `plan/shuffles.pxd` lays one out.

from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport (
    WIDEST, WINDOW, load_picks, load_whole, load_windows, pick_first, pick_more, pick_more_words, pick_words,
    store_window, store_windows, swap_windows, windows,
)
from stridekit._engine.kernels.words cimport u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.plans cimport (
    IN_WINDOWS, MOST_LOADS, PASS_WORDS, WIDE_BYTES, WIDE_WORDS, Picking, Stage, load_words, window_of,
)


cdef struct Loads:  # Those of one pass.
    Py_ssize_t offsets[MOST_LOADS]
    windows picks[MOST_LOADS]


cdef inline bint shuffle_rows(const Stage* stage, const Py_ssize_t* tables, const address* at) noexcept nogil:
    cdef const Py_ssize_t* program = &tables[stage.shuffle.program]
    cdef Py_ssize_t count
    for _ in range(stage.shuffle.passes):
        count = program[1]
        if WIDEST > WINDOW and stage.shuffle.picking == WIDE_BYTES:
            run_pass(stage, tables, at, program, 1, WIDE_BYTES)
        elif WIDEST > WINDOW and stage.shuffle.picking == WIDE_WORDS:
            run_pass_of(stage, tables, at, program, WIDE_WORDS)
        else:
            run_pass_of(stage, tables, at, program, IN_WINDOWS)
        program += PASS_WORDS + count * load_words(WINDOW, stage.shuffle.picking)
    return False


cdef inline void run_pass_of(
    const Stage* stage, const Py_ssize_t* tables, const address* at, const Py_ssize_t* program, Picking picking
) noexcept nogil:
    if program[1] == 1:
        run_pass(stage, tables, at, program, 1, picking)
    elif program[1] == 2:
        run_pass(stage, tables, at, program, 2, picking)
    elif program[1] == 3:
        run_pass(stage, tables, at, program, 3, picking)
    elif program[1] == 4:
        run_pass(stage, tables, at, program, 4, picking)
    else:
        run_pass(stage, tables, at, program, program[1], picking)


cdef inline void run_pass(
    const Stage* stage, const Py_ssize_t* tables, const address* at, const Py_ssize_t* program, Py_ssize_t count,
    Picking picking,
) noexcept nogil:
    """As many groups of cells at a time as a register has windows. The last group overlaps the one before."""
    cdef Py_ssize_t window = window_of(WINDOW, picking), at_once = WIDEST // window
    cdef Py_ssize_t cells = stage.inner.extent, group = stage.shuffle.group, size = stage.shuffle.stored_bytes
    cdef Py_ssize_t target_step = stage.inner.step[TARGET], source_step = stage.inner.step[SOURCE]
    cdef Py_ssize_t target_group = group * target_step, source_group = group * source_step
    cdef Py_ssize_t registers = cells // (at_once * group), done = registers * at_once * group
    cdef Py_ssize_t rest = min(done, cells - group), apart = cells - group - rest
    cdef Py_ssize_t fours = registers // 4 if count == 1 else 0
    cdef bint adjoin = target_group == window == size
    cdef Loads loads
    read_loads(&loads, program + PASS_WORDS, count, picking)
    for start in range(stage.start_count):
        target, source = row_at(stage, tables, at, TARGET, start) + program[0], row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            into, read, end = target, source, target + done * target_step
            if adjoin and source_step == 0:  # A fill.
                made = shuffled(&loads, count, read, 0, picking)
                while into != end:
                    store_windows(<void*>into, made)
                    into += WIDEST
            elif adjoin and picking == IN_WINDOWS:
                while into != end:
                    store_windows(<void*>into, shuffled(&loads, count, read, source_group, picking))
                    into, read = into + WIDEST, read + at_once * source_group
            else:
                for _ in range(fours):
                    for _ in range(4):
                        shuffle_next(&into, &read, &loads, count, target_group, source_group, size, picking)
                for _ in range(registers - 4 * fours):
                    shuffle_next(&into, &read, &loads, count, target_group, source_group, size, picking)
            if done < cells:
                made = shuffled(&loads, count, source + rest * source_step, apart * source_step, picking)
                store_groups(target + rest * target_step, apart * target_step, made, size, picking)
            target, source = target + stage.outer.step[TARGET], source + stage.outer.step[SOURCE]


cdef inline void shuffle_next(
    address* target, address* source, const Loads* loads, Py_ssize_t count, Py_ssize_t target_group,
    Py_ssize_t source_group, Py_ssize_t size, Picking picking,
) noexcept nogil:
    cdef Py_ssize_t at_once = WIDEST // window_of(WINDOW, picking)
    store_groups(target[0], target_group, shuffled(loads, count, source[0], source_group, picking), size, picking)
    target[0], source[0] = target[0] + at_once * target_group, source[0] + at_once * source_group


cdef inline void read_loads(Loads* loads, const Py_ssize_t* words, Py_ssize_t count, Picking picking) noexcept nogil:
    for k in range(count):
        loads.offsets[k], loads.picks[k] = words[0], load_whole(words + 1) if picking else load_picks(words + 1)
        if picking == WIDE_BYTES:
            loads.picks[1] = load_whole(<const u8*>(words + 1) + WIDEST)
        words += load_words(WINDOW, picking)


cdef inline windows shuffled(
    const Loads* loads, Py_ssize_t count, address source, Py_ssize_t apart, Picking picking
) noexcept nogil:
    cdef const u8* bytes = <u8*>source + loads.offsets[0]
    cdef windows made = load_whole(bytes) if picking else load_windows(bytes, bytes + apart)
    if picking == WIDE_BYTES:
        return pick_more(pick_first(made, loads.picks[0]), swap_windows(made), loads.picks[1])
    made = pick_words(made, loads.picks[0]) if picking else pick_first(made, loads.picks[0])
    for k in range(1, count):
        bytes = <u8*>source + loads.offsets[k]
        if picking:
            made = pick_more_words(made, load_whole(bytes), loads.picks[k])
        else:
            made = pick_more(made, load_windows(bytes, bytes + apart), loads.picks[k])
    return made


cdef inline void store_groups(
    address target, Py_ssize_t apart, windows made, Py_ssize_t size, Picking picking
) noexcept nogil:
    if picking:
        store_windows(<void*>target, made)
    for which in range(0 if picking else WIDEST // WINDOW):
        store_window(<void*>(target + which * apart), made, which, size)
