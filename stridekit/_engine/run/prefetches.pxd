# Steers the prefetcher of `kernels/prefetches.pxd` along the tiles of a plan, a few tiles ahead of the work.
#
# Memory delivers long runs best. So where one tile has only a short stretch of each row, the rows of a "panel" of
# consecutive tiles are prefetched together. Each tile that is run meanwhile takes an equal share of the panel's lines.
#
#     rows of the source    | tile being run |      |      |<----- panel ----->|
#                           | ############## |      |      | 1 2  3 4  5 6     |      the order of the prefetches
#                           | ############## |      |      | 7 8  9 . . .      |

from cpython.pyport cimport PY_SSIZE_T_MAX

from stridekit._engine.kernels.prefetches cimport LineCursor, Prefetcher, prefetch
from stridekit._engine.plan.address cimport address
from stridekit._engine.plan.loops cimport SOURCE, TARGET, ceil_div
from stridekit._engine.plan.machine cimport LINE
from stridekit._engine.plan.plans cimport Job, Plan, Prefetching
from stridekit._engine.run.places cimport Tile, find_tile
from stridekit._engine.run.walks cimport Walker, start_walk, walk


cdef struct Panel:  # A few consecutive upcoming tiles, whose runs in one operand are prefetched together.
    Walker ahead  # This walker keeps a fixed number of tiles ahead of the tile that is being run.
    Py_ssize_t tiles_left  # The next panel starts after this many more tiles have been run.
    Py_ssize_t lines_left  # This many of the panel's cache lines have yet to be prefetched.
    Py_ssize_t lines_per_tile  # This many are prefetched while one tile is run.


cdef inline void start_idle(Prefetcher* prefetcher) noexcept nogil:
    """Make a prefetcher that never prefetches."""
    prefetcher.credit = PY_SSIZE_T_MAX
    prefetcher.cursors[SOURCE].lines = 0
    prefetcher.cursors[SOURCE].pace = 0
    prefetcher.cursors[TARGET].lines = 0


cdef inline void start_prefetching(
    Prefetcher* prefetcher, Panel* panels, const Plan* plan, const Job* job, Py_ssize_t first
) noexcept nogil:
    """Prepare an idle prefetcher, and a panel for each of the two operands, to run the tiles from `first` on."""
    cdef const Prefetching* prefetching
    cdef Py_ssize_t skipped
    prefetcher.catch_up = catch_up
    prefetcher.batch_credit = plan.batch_credit
    for operand in range(2):
        prefetching = &plan.prefetching[operand]
        prefetcher.batch_lines[operand] = prefetching.batch_lines
        prefetcher.cursors[operand].pace = prefetching.pace
        if not prefetching.run_count:
            continue
        # The thread that ran the tiles before `first` has prefetched a few beyond them. The job's first tiles have no
        # such thread, so they are prefetched at once.
        skipped = prefetching.distance if first else 0
        start_walk(&panels[operand].ahead, &plan.loops, plan.tile, job.loops.start, first + skipped)
        panels[operand].tiles_left = 0
        for _ in range(skipped, prefetching.distance):
            assign_lines(&prefetcher.cursors[operand], &panels[operand], plan, job, operand)
            prefetch_lines(&prefetcher.cursors[operand], PY_SSIZE_T_MAX)


cdef inline void start_tile(Prefetcher* prefetcher, Panel* panels, const Plan* plan, const Job* job) noexcept nogil:
    """Tell the prefetcher which lines to fetch while the next tile is run."""
    prefetcher.credit = 0
    for operand in range(2):
        if plan.prefetching[operand].run_count:
            assign_lines(&prefetcher.cursors[operand], &panels[operand], plan, job, operand)


cdef inline void end_tile(Prefetcher* prefetcher) noexcept nogil:
    """Prefetch the lines that are still due when a tile's stages have run."""
    for operand in range(2):
        prefetch_lines(&prefetcher.cursors[operand], PY_SSIZE_T_MAX)


cdef inline void catch_up(Prefetcher* prefetcher) noexcept nogil:
    """Prefetch batches of lines until the kernels have credit again."""
    while prefetcher.credit < 0:
        prefetch_lines(&prefetcher.cursors[SOURCE], prefetcher.batch_lines[SOURCE])
        prefetch_lines(&prefetcher.cursors[TARGET], prefetcher.batch_lines[TARGET])
        prefetcher.credit += prefetcher.batch_credit


cdef inline void prefetch_lines(LineCursor* cursor, Py_ssize_t most) noexcept nogil:
    """Prefetch up to `most` of the lines that a cursor has left."""
    cdef Py_ssize_t left = min(most, cursor.lines)
    cdef Py_ssize_t count
    cdef address place = cursor.next
    cursor.lines -= left
    while left:
        if place >= cursor.end:
            place = cursor.base + cursor.run[0]
            cursor.run += 1
            cursor.end = place + cursor.size
        count = min(left, <Py_ssize_t>(<size_t>(cursor.end - place + LINE - 1) // LINE))
        left -= count
        while count >= 4:
            for _ in range(4):
                prefetch(<void*>place, 0, 3)
                place += LINE
            count -= 4
        for _ in range(count):
            prefetch(<void*>place, 0, 3)
            place += LINE
    cursor.next = place


cdef inline void assign_lines(
    LineCursor* cursor, Panel* panel, const Plan* plan, const Job* job, int operand
) noexcept nogil:
    """Give a cursor one tile's share of its panel's lines."""
    if not panel.tiles_left:
        start_panel(cursor, panel, plan, job, operand)
    cursor.lines = min(panel.lines_per_tile, panel.lines_left)
    panel.lines_left -= cursor.lines
    panel.tiles_left -= 1
    walk(&panel.ahead, &plan.loops, plan.tile)


cdef inline void start_panel(
    LineCursor* cursor, Panel* panel, const Plan* plan, const Job* job, int operand
) noexcept nogil:
    """Point a cursor at the runs of the panel that starts at `panel.ahead`."""
    cdef const Prefetching* prefetching = &plan.prefetching[operand]
    cdef Py_ssize_t elements_left = plan.loops.dims[0].extent - panel.ahead.position[0]
    cdef Tile tile
    panel.tiles_left = prefetching.panel
    if elements_left < prefetching.panel * plan.tile[0]:  # A panel stops at the end of the innermost loop.
        panel.tiles_left = ceil_div(elements_left, plan.tile[0])
    panel.lines_left = 0
    if find_tile(&tile, &panel.ahead, plan, job):
        cursor.base = tile.at[operand]
        cursor.run = &plan.tables[prefetching.runs]
        cursor.next = 0
        cursor.end = 0
        cursor.size = prefetching.run_bytes + (panel.tiles_left - 1) * prefetching.advance
        if not prefetching.are_resumed:  # No later panel fetches the cache line in which a run ends, so this one must.
            cursor.size += LINE - 1
        panel.lines_left = prefetching.run_count * ceil_div(cursor.size, LINE)
    panel.lines_per_tile = panel.lines_left if panel.tiles_left == 1 else ceil_div(panel.lines_left, panel.tiles_left)
