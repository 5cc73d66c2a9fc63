# The kernel that runs a program of byte shuffles, as `_plan/shuffles.pxd` lays one out.

from stridekit._cpu.table cimport row_at
from stridekit._cpu.vectors cimport (
    WIDEST, WINDOW, load_picks, load_windows, pick_first, pick_more, store_window, store_windows, windows,
)
from stridekit._cpu.words cimport u8
from stridekit._plan.address cimport address
from stridekit._plan.loops cimport SOURCE, TARGET
from stridekit._plan.plans cimport MOST_LOADS, PASS_WORDS, Stage, load_words


cdef struct Loads:  # Those of one pass.
    Py_ssize_t offsets[MOST_LOADS]
    windows picks[MOST_LOADS]


cdef inline bint shuffle_rows(const Stage* stage, const Py_ssize_t* tables, const address* at) noexcept nogil:
    cdef const Py_ssize_t* program = &tables[stage.sources]
    for _ in range(stage.passes):
        if program[1] == 1:
            run_pass(stage, tables, at, program, 1)
        elif program[1] == 2:
            run_pass(stage, tables, at, program, 2)
        elif program[1] == 3:
            run_pass(stage, tables, at, program, 3)
        elif program[1] == 4:
            run_pass(stage, tables, at, program, 4)
        else:
            run_pass(stage, tables, at, program, program[1])
        program += PASS_WORDS + program[1] * load_words(WINDOW)
    return False


cdef inline void run_pass(
    const Stage* stage, const Py_ssize_t* tables, const address* at, const Py_ssize_t* program, Py_ssize_t count
) noexcept nogil:
    """As many groups of cells at a time as a register has windows. The last group overlaps the one before."""
    cdef Py_ssize_t cells = stage.inner.extent, group = stage.group, size = stage.across, at_once = WIDEST // WINDOW
    cdef Py_ssize_t target_step = stage.inner.step[TARGET], source_step = stage.inner.step[SOURCE]
    cdef Py_ssize_t target_group = group * target_step, source_group = group * source_step
    cdef Py_ssize_t registers = cells // (at_once * group), done = registers * at_once * group
    cdef Py_ssize_t rest = min(done, cells - group), apart = cells - group - rest
    cdef bint adjoin = target_group == WINDOW == size
    cdef Loads loads
    for k in range(count):
        loads.offsets[k] = program[PASS_WORDS + k * load_words(WINDOW)]
        loads.picks[k] = load_picks(&program[PASS_WORDS + k * load_words(WINDOW) + 1])
    for start in range(stage.start_count):
        target, source = row_at(stage, tables, at, TARGET, start) + program[0], row_at(stage, tables, at, SOURCE, start)
        for _ in range(stage.outer.extent):
            into, read, end = target, source, target + done * target_step
            if adjoin and source_step == 0:  # A fill.
                made = shuffled(&loads, count, read, 0)
                while into != end:
                    store_windows(<void*>into, made)
                    into += WIDEST
            elif adjoin:
                while into != end:
                    store_windows(<void*>into, shuffled(&loads, count, read, source_group))
                    into, read = into + WIDEST, read + at_once * source_group
            else:
                for _ in range(registers):
                    store_groups(into, target_group, shuffled(&loads, count, read, source_group), size)
                    into, read = into + at_once * target_group, read + at_once * source_group
            if done < cells:
                made = shuffled(&loads, count, source + rest * source_step, apart * source_step)
                store_groups(target + rest * target_step, apart * target_step, made, size)
            target, source = target + stage.outer.step[TARGET], source + stage.outer.step[SOURCE]


cdef inline windows shuffled(const Loads* loads, Py_ssize_t count, address source, Py_ssize_t apart) noexcept nogil:
    cdef const u8* bytes = <u8*>source + loads.offsets[0]
    cdef windows made = pick_first(load_windows(bytes, bytes + apart), loads.picks[0])
    for k in range(1, count):
        bytes = <u8*>source + loads.offsets[k]
        made = pick_more(made, load_windows(bytes, bytes + apart), loads.picks[k])
    return made


cdef inline void store_groups(address target, Py_ssize_t apart, windows made, Py_ssize_t size) noexcept nogil:
    for which in range(WIDEST // WINDOW):
        store_window(<void*>(target + which * apart), made, which, size)
