# The kernel that runs a program of byte shuffles, which `plan/shuffles.pxd` writes.
#
# A row is made of "cells": single elements, or a few that are dense in the target. One store writes a "group" of cells.
# A "window" is the bytes that one shuffle instruction can reach. To build a store, the kernel loads a few windows of
# the source and picks bytes from each. For example, this program takes every second byte:
#
#     source     [a . b . c . d .] [e . f . g . h .]       two loads
#     picks      [0 2 4 6 - - - -] [- - - - 0 2 4 6]
#     target     [a b c d e f g h]                         one store
#
# A cell that is wider than a window takes several stores, and the program has one pass over the tile for each:
#
#     a pass     the store's offset in the cell | the number of loads | a load | a load | ...
#     a load     its offset in the source | a pick for each byte of the store
#
# Loads and stores move whole windows. So a load may pass the last byte that it picks, by up to `stage.overread` bytes,
# and a store may leave junk after its group. The next store writes over that junk, as `transposes.pxd` explains.

from stridekit._engine.kernels.checks cimport CHECKED, require, require_overread, require_spill
from stridekit._engine.kernels.prefetches cimport Prefetcher, note_progress
from stridekit._engine.kernels.table cimport row_at
from stridekit._engine.kernels.vectors cimport (
    WIDEST, WINDOW, load_picks, load_whole, load_windows, pick_first, pick_more, pick_more_words, pick_words,
    store_window, store_windows, swap_windows, windows,
)
from stridekit._engine.kernels.words cimport u8
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET
from stridekit._engine.plan.machine cimport LANE
from stridekit._engine.plan.plans cimport (
    IN_WINDOWS, MOST_LOADS, PASS_WORDS, WIDE_BYTES, WIDE_WORDS, Picking, Stage, load_words, window_of,
)


cdef enum:  # A pass starts with two Py_ssize_t entries, at these positions.
    STORE_OFFSET = 0
    LOAD_COUNT = 1

cdef struct Loads:  # The loads of one pass, copied out of the program so that they can stay in registers.
    Py_ssize_t offsets[MOST_LOADS]  # Each load starts this many bytes from its group's place in the source.
    windows picks[MOST_LOADS]  # Each load has these picks. The one load of WIDE_BYTES has two sets of them.


cdef inline bint shuffle_rows(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher
) noexcept nogil:
    """Run a SHUFFLE or SHUFFLE_WIDE stage, pass by pass. Return False, as it reads no index."""
    if CHECKED:
        check_program(stage, &tables[stage.shuffle.program])
    cdef const Py_ssize_t* program = &tables[stage.shuffle.program]
    cdef Py_ssize_t count
    for _ in range(stage.shuffle.passes):
        count = program[LOAD_COUNT]
        if WIDEST > WINDOW and stage.shuffle.picking == WIDE_BYTES:
            run_pass(stage, tables, at, prefetcher, program, 1, WIDE_BYTES)
        elif WIDEST > WINDOW and stage.shuffle.picking == WIDE_WORDS:
            run_pass_unrolled(stage, tables, at, prefetcher, program, WIDE_WORDS)
        else:
            run_pass_unrolled(stage, tables, at, prefetcher, program, IN_WINDOWS)
        program += PASS_WORDS + count * load_words(WINDOW, stage.shuffle.picking)
    return False


cdef inline void check_program(const Stage* stage, const Py_ssize_t* program) noexcept nogil:
    """Require that the kernel can run the program, and that the stage declares how far its windows pass a group."""
    cdef Picking picking = stage.shuffle.picking
    cdef Py_ssize_t window = window_of(WINDOW, picking)
    require(window <= WIDEST, "a register holds the window of a shuffle")
    require(0 < stage.shuffle.group <= stage.inner.extent, "a row of a shuffle holds a whole group of cells")
    require(0 < stage.shuffle.stored_bytes <= window, "a window holds the bytes that a shuffle stores")
    if WINDOW == LANE:  # AVX-512, which has wider windows, uses masked stores and so never spills.
        require_spill(stage, window - stage.shuffle.stored_bytes)

    # Find where the furthest load ends, and where the furthest byte that any load picks ends.
    cdef Py_ssize_t words = load_words(WINDOW, picking)
    cdef Py_ssize_t pick_bytes = 4 if picking == WIDE_WORDS else 1
    cdef Py_ssize_t loaded_end = program[PASS_WORDS]
    cdef Py_ssize_t picked_end = program[PASS_WORDS]
    cdef const u8* picks
    for _ in range(stage.shuffle.passes):
        count = program[LOAD_COUNT]
        require(0 < count <= (1 if picking == WIDE_BYTES else MOST_LOADS), "the loads of a shuffle fit its registers")
        program += PASS_WORDS
        for _ in range(count):
            loaded_end = max(loaded_end, program[0] + window)
            picks = <const u8*>(program + 1)
            for byte in range((words - 1) * <Py_ssize_t>sizeof(Py_ssize_t)):
                if picks[byte] < window:  # A larger pick takes nothing.
                    picked_end = max(picked_end, program[0] + (picks[byte] + 1) * pick_bytes)
            program += words
    require_overread(stage, loaded_end - picked_end)


cdef inline void run_pass_unrolled(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, const Py_ssize_t* program,
    Picking picking,
) noexcept nogil:
    """Run one pass. A small number of loads is made a constant, so that the loop over them is unrolled."""
    if program[LOAD_COUNT] == 1:
        run_pass(stage, tables, at, prefetcher, program, 1, picking)
    elif program[LOAD_COUNT] == 2:
        run_pass(stage, tables, at, prefetcher, program, 2, picking)
    elif program[LOAD_COUNT] == 3:
        run_pass(stage, tables, at, prefetcher, program, 3, picking)
    elif program[LOAD_COUNT] == 4:
        run_pass(stage, tables, at, prefetcher, program, 4, picking)
    else:
        run_pass(stage, tables, at, prefetcher, program, program[LOAD_COUNT], picking)


cdef inline void run_pass(
    const Stage* stage, const Py_ssize_t* tables, const address* at, Prefetcher* prefetcher, const Py_ssize_t* program,
    Py_ssize_t count, Picking picking,
) noexcept nogil:
    """Run one pass, which has `count` loads, over every row of the tile."""
    cdef Py_ssize_t window = window_of(WINDOW, picking)
    cdef Py_ssize_t at_once = WIDEST // window  # One register builds this many groups.
    cdef Py_ssize_t cells = stage.inner.extent
    cdef Py_ssize_t group = stage.shuffle.group
    cdef Py_ssize_t size = stage.shuffle.stored_bytes
    cdef Py_ssize_t target_step = stage.inner.step[TARGET]
    cdef Py_ssize_t source_step = stage.inner.step[SOURCE]
    cdef Py_ssize_t target_group = group * target_step
    cdef Py_ssize_t source_group = group * source_step

    # Whole registers cover the first `done` cells of a row. One more register covers the others: its first group starts
    # at the cell `rest`, and its second starts `apart` cells later, so that it ends where the row ends.
    cdef Py_ssize_t registers = cells // (at_once * group)
    cdef Py_ssize_t done = registers * at_once * group
    cdef Py_ssize_t rest = min(done, cells - group)
    cdef Py_ssize_t apart = cells - group - rest

    cdef Py_ssize_t fours = registers // 4 if count == 1 else 0  # A pass with one load is unrolled four times.
    cdef bint adjoin = target_group == window == size  # Then one store writes all the groups of a register.
    cdef Py_ssize_t row_bytes = cells * target_step // stage.shuffle.passes
    cdef Loads loads
    read_loads(&loads, program + PASS_WORDS, count, picking)
    for start in range(stage.start_count):
        target = row_at(stage, tables, at, TARGET, start) + program[STORE_OFFSET]
        source = row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            into = target
            read = source
            end = target + done * target_step
            if adjoin and source_step == 0:  # Every group is the same, so it is built only once.
                groups = build_groups(&loads, count, read, 0, picking)
                while into != end:
                    store_windows(<void*>into, groups)
                    into += WIDEST
            elif adjoin and picking == IN_WINDOWS:
                while into != end:
                    store_windows(<void*>into, build_groups(&loads, count, read, source_group, picking))
                    into += WIDEST
                    read += at_once * source_group
            else:
                for _ in range(fours):
                    for _ in range(4):
                        shuffle_next(&into, &read, &loads, count, target_group, source_group, size, picking)
                for _ in range(registers - 4 * fours):
                    shuffle_next(&into, &read, &loads, count, target_group, source_group, size, picking)
            if done < cells:
                groups = build_groups(&loads, count, source + rest * source_step, apart * source_step, picking)
                store_groups(target + rest * target_step, apart * target_step, groups, size, picking)
            note_progress(prefetcher, row_bytes)
            target += stage.outer.step[TARGET]
            source += stage.outer.step[SOURCE]


cdef inline void shuffle_next(
    address* target, address* source, const Loads* loads, Py_ssize_t count, Py_ssize_t target_group,
    Py_ssize_t source_group, Py_ssize_t size, Picking picking,
) noexcept nogil:
    """Build and store one register of groups, and move both addresses past those groups."""
    cdef Py_ssize_t at_once = WIDEST // window_of(WINDOW, picking)
    store_groups(target[0], target_group, build_groups(loads, count, source[0], source_group, picking), size, picking)
    target[0] += at_once * target_group
    source[0] += at_once * source_group


cdef inline void read_loads(Loads* loads, const Py_ssize_t* words, Py_ssize_t count, Picking picking) noexcept nogil:
    """Copy `count` loads from the program entries at `words` into `loads`."""
    for k in range(count):
        loads.offsets[k] = words[0]
        loads.picks[k] = load_whole(words + 1) if picking != IN_WINDOWS else load_picks(words + 1)
        if picking == WIDE_BYTES:
            loads.picks[1] = load_whole(<const u8*>(words + 1) + WIDEST)
        words += load_words(WINDOW, picking)


cdef inline windows build_groups(
    const Loads* loads, Py_ssize_t count, address source, Py_ssize_t apart, Picking picking
) noexcept nogil:
    """Return a register with the group at `source`, and in any second window the group `apart` bytes later."""
    cdef const u8* bytes = <u8*>source + loads.offsets[0]
    cdef windows groups = load_whole(bytes) if picking != IN_WINDOWS else load_windows(bytes, bytes + apart)
    if picking == WIDE_BYTES:
        return pick_more(pick_first(groups, loads.picks[0]), swap_windows(groups), loads.picks[1])
    groups = pick_words(groups, loads.picks[0]) if picking != IN_WINDOWS else pick_first(groups, loads.picks[0])
    for k in range(1, count):
        bytes = <u8*>source + loads.offsets[k]
        if picking != IN_WINDOWS:
            groups = pick_more_words(groups, load_whole(bytes), loads.picks[k])
        else:
            groups = pick_more(groups, load_windows(bytes, bytes + apart), loads.picks[k])
    return groups


cdef inline void store_groups(
    address target, Py_ssize_t apart, windows groups, Py_ssize_t size, Picking picking
) noexcept nogil:
    """Store the first group of a register at `target`, and any second group `apart` bytes later."""
    if picking != IN_WINDOWS:
        store_windows(<void*>target, groups)
    else:
        for which in range(WIDEST // WINDOW):
            store_window(<void*>(target + which * apart), groups, which, size)
