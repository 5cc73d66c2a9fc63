# The kernel that joins narrow pieces, a row at a time. Each piece is moved as words of one size. A word that is wider
# than its piece spills onto those that follow, which are written after it.

from stridekit._engine.kernels.words cimport u128, u256
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.pieces cimport Pieces


ctypedef fused wide_word:
    u128
    u256

cdef enum:
    GROUP = 6  # So many words' addresses stay in registers.

cdef struct Group:  # The words of one pass over the rows.
    Py_ssize_t count
    address sources[GROUP]
    Py_ssize_t steps[GROUP]
    Py_ssize_t places[GROUP]


cdef inline void join_rows(const Pieces* pieces, address target, Py_ssize_t top, Py_ssize_t rows) noexcept nogil:
    """To rows that adjoin. It reads and writes up to a word past the last."""
    cdef Py_ssize_t word = pieces.word, number = 0, done = 0, offset
    cdef bint is_first = True
    cdef Group group
    while number < pieces.count:
        group.count = 0
        while number < pieces.count and group.count < GROUP - (not is_first):
            piece = &pieces.pieces[number]
            offset, done = max(min(done, piece.width - word), 0), done + word
            add_word(&group, piece.start + top * piece.step + offset, piece.step, piece.place + offset)
            if done >= piece.width:
                number, done = number + 1, 0
        if not is_first and group.places[group.count - 1] + word > pieces.width:
            add_word(&group, target + pieces.width, pieces.width, pieces.width)  # Puts back the next row's start.
        if word == sizeof(u128):
            move_group(<u128*>NULL, &group, target, pieces.width, rows)
        else:
            move_group(<u256*>NULL, &group, target, pieces.width, rows)
        is_first = False


cdef inline void add_word(Group* group, address source, Py_ssize_t step, Py_ssize_t place) noexcept nogil:
    group.sources[group.count], group.steps[group.count], group.places[group.count] = source, step, place
    group.count += 1


cdef inline void move_group(
    wide_word* kind, const Group* group, address target, Py_ssize_t step, Py_ssize_t rows
) noexcept nogil:
    """Only the type of `kind` matters."""
    if group.count == 1:
        move_words(kind, group, 1, target, step, rows)
    elif group.count == 2:
        move_words(kind, group, 2, target, step, rows)
    elif group.count == 3:
        move_words(kind, group, 3, target, step, rows)
    elif group.count == 4:
        move_words(kind, group, 4, target, step, rows)
    elif group.count == 5:
        move_words(kind, group, 5, target, step, rows)
    else:
        move_words(kind, group, GROUP, target, step, rows)


cdef inline void move_words(
    wide_word* kind, const Group* group, Py_ssize_t count, address target, Py_ssize_t step, Py_ssize_t rows
) noexcept nogil:
    """The last word is read first, since it may be one of the target's."""
    cdef address end = target + rows * step
    cdef address sources[GROUP]
    for k in range(count):
        sources[k] = group.sources[k]
    while target != end:
        last = (<wide_word*>sources[count - 1])[0]
        for k in range(count):
            (<wide_word*>(target + group.places[k]))[0] = last if k == count - 1 else (<wide_word*>sources[k])[0]
            sources[k] += group.steps[k]
        target += step
