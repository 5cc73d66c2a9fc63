# All that planners know of a CPU: its vectors, its caches, every threshold, and what things cost, in cycles.

cdef enum:
    LINE = 64  # The bytes of a cache line,
    LANE = 16  # and of the part of a vector within which it zips.

# The thresholds of the kernels that move bytes. They are constants, because the kernels are compiled for them.

# The thresholds of the kernels that convert numbers. They are constants too.

cdef enum Distance:  # Where a job's data is likely to be.
    NEAR  # In the core's own caches.
    SHARED  # In the last cache.
    FAR  # In memory.

cdef struct Costs:
    double load, store, shuffle  # Of a word or a vector.
    double offset  # Reading one from a table.
    double crossing  # A store that straddles two lines.
    double plane  # A vector of one plane, as it is interleaved or split.
    double window, window_store  # A shuffle's load with its picks, and its store;
    double wide_window, wide_store  # and the same across two windows.
    double joined_word
    double strip  # Starting one of a transpose.
    double downward  # A transpose's store, where each goes to another row.
    double row, call, tile  # Starting a kernel's innermost loop, a kernel and a tile.
    double converted_byte, conversion, pick
    double conflict[2]  # A line of the target or the source that is fetched again, as too many rows share its set.
    double crowded_run  # One of the source, in memory, of so many that share sets that some are fetched twice.
    double evicted_line  # A line of a tile that is too large for the nearest cache.
    double overlap  # The share of a kernel's work that waiting for memory hides.
    double in_flight, hidden_share  # How long memory is busy after a streaming kernel, and how much work that hides.
    double streamed_line, streamed_run
    # By Distance. A run is bytes in a row; it is resumed if the tile before has ended there.
    double draining[3]  # As `in_flight`, after stores that go through the caches.
    double read_line[3]
    double written_line[3]
    double unforeseen_line[3]  # What a written one adds, in one of many resumed runs or of many passes.
    double picked_line[3]
    double read_run[3]
    double written_run[3]
    double resumed_run[3]
    double candidate  # Planning one.

cdef struct Machine:
    Py_ssize_t vector  # The bytes that zips work on,
    Py_ssize_t window  # and that one shuffle can pick from.
    bint stores_parts  # Whether a part of a window can be stored.
    bint streams  # Whether there are stores that pass the caches by.
    Py_ssize_t nearest_cache

    # Bytes that a job touches. A result is streamed sooner where the CPU would not foresee its stores.
    Py_ssize_t shared_bytes, far_bytes, stream_tiles_bytes, stream_bytes
    Py_ssize_t foreseen_runs  # How many the CPU's own prefetch follows well.
    Py_ssize_t scattered_bytes  # From here on a copy with more runs is prefetched, as the caches may have lost them.
    Py_ssize_t far_table_bytes  # A gather prefetches if it touches this much of its table,
    Py_ssize_t picks_ahead  # and so far ahead at most.
    Py_ssize_t bytes_ahead  # The same for any prefetch.
    Py_ssize_t tile_bytes
    Py_ssize_t fetch_bytes  # How much of a row is prefetched in one go.
    Py_ssize_t least_streamed  # Bytes in a run.
    Py_ssize_t least_converted  # Numbers in a run, for a conversion to work where they lie.
    Py_ssize_t most_lanes  # Planes that a buffer may be laid out by.
    Py_ssize_t small_count, small_bytes  # A job within both is over before a plan is found,
    Py_ssize_t small_run_bytes  # and one that moves runs of a line or more has nothing to gain from one.
    Py_ssize_t thorough_bytes  # What a job must have moved, over all its calls, for long shuffles to be planned.
    Py_ssize_t wide_piece  # Bytes. A join's pieces of this size are copied in the order of the whole.

    # The routers' thresholds.
    Py_ssize_t small_words  # A matrix of up to this many words is copied in less time than a job takes to describe.
    Py_ssize_t small_join_parts  # The size limit of a small join grows by `small_bytes` for each so many parts.
    Py_ssize_t padded_runs  # A padded item with more runs than this gets a plan of its own, unless they are long.
    Py_ssize_t padded_run_bytes  # The size from which such runs count as long.
    Py_ssize_t slab_parts  # The most parts that a join copies slab by slab.
    Py_ssize_t slab_bytes  # The size of one slab of the whole, which stays in cache while each part is written to it.
    Py_ssize_t widest_marked  # A mask over wider slices is turned into indices, which then cost next to nothing.

    # The runners' thresholds.

    # Cycles that a job takes.
    double thread_cycles  # From here on it is shared with workers that are awake,
    double wake_cycles  # and from here on it wakes them.
    double task_cycles  # The least that a thread takes at a time.
    double unlock_cycles  # From here on it releases the GIL.
    double planning_share  # Of the time that a plan has run, this much may go into finding a better one.
    Py_ssize_t tasks_per_thread

    double rival_factor  # Strategies whose estimates are within this of the least are timed as a job is repeated.
    double contest_share  # They may lose this share of the time that it has run,
    double winning_share  # and must take less than this of the holder's.
    Costs costs


cdef inline Machine described_machine(
    Py_ssize_t vector, Py_ssize_t window, bint streams, Py_ssize_t first, Py_ssize_t second, Py_ssize_t last
) noexcept nogil:
    """From the sizes of its three caches, with 0 for one that is not known."""
    cdef Machine machine
    machine.vector, machine.window, machine.stores_parts, machine.streams = vector, window, window > LANE, streams
    first, second = first or 32 << 10, second or 512 << 10
    last = min(max(last, 8 << 20), 32 << 20)  # One that is larger is shared by many cores.
    machine.nearest_cache = first

    machine.shared_bytes, machine.far_bytes, machine.stream_bytes = second, last // 2, last * 9 // 8
    machine.stream_tiles_bytes, machine.foreseen_runs, machine.scattered_bytes = last * 3 // 4, 8, last // 4
    machine.far_table_bytes, machine.picks_ahead, machine.bytes_ahead = last // 8, 128, 8192
    machine.tile_bytes, machine.fetch_bytes = 16 << 10, 512
    machine.least_streamed, machine.least_converted, machine.most_lanes = 4 * LINE, 8, 32
    machine.small_count, machine.small_bytes = 128, 32 << 10
    machine.small_run_bytes = min(second // 2, 384 << 10)
    machine.thorough_bytes, machine.wide_piece = 2 << 20, 4 * LINE

    machine.small_words = 128
    machine.small_join_parts = 32
    machine.padded_runs = 256
    machine.padded_run_bytes = 256
    machine.slab_parts = 16
    machine.slab_bytes = 512 << 10
    machine.widest_marked = 256

    machine.thread_cycles, machine.wake_cycles, machine.task_cycles = 8e3, 200e3, 4e3
    machine.unlock_cycles, machine.planning_share, machine.tasks_per_thread = 2e3, 0.25, 32
    machine.rival_factor, machine.contest_share, machine.winning_share = 2.5, 0.03, 0.97
    machine.costs = fitted_costs()
    return machine


cdef inline Costs fitted_costs() noexcept nogil:
    """From ``asv_bench/strategies.py --fit``."""
    cdef Costs costs
    costs.load, costs.store, costs.shuffle, costs.offset = 0.24, 0.98, 0.35, 0.014
    costs.crossing, costs.plane, costs.pick, costs.joined_word = 0.36, 0.45, 0.22, 1.3
    costs.strip, costs.row, costs.call, costs.tile, costs.candidate = 4.3, 1.6, 35, 180, 3000
    costs.converted_byte, costs.conversion, costs.overlap, costs.hidden_share = 0.017, 33, 0.44, 1
    costs.evicted_line, costs.in_flight, costs.streamed_line, costs.streamed_run = 0.37, 400, 1.1, 4.9
    costs.window, costs.window_store, costs.downward, costs.crowded_run = 0.77, 0.61, 0.045, 5.1
    costs.wide_window, costs.wide_store = 0.77, 1.5
    costs.conflict[:] = [8, 4.3]
    costs.draining[:] = [1, 85, 89]
    costs.read_line[:] = [0.19, 0.49, 0.39]
    costs.written_line[:] = [0.48, 0.67, 7]
    costs.unforeseen_line[:] = [0.05, 0.3, 6]
    costs.picked_line[:] = [0.13, 0.61, 4.4]
    costs.read_run[:] = [0.5, 2.1, 21]
    costs.written_run[:] = [0.5, 4.8, 18]
    costs.resumed_run[:] = [0.45, 3.1, 1.8]
    return costs


cdef inline Distance distance_of(const Machine* machine, Py_ssize_t footprint) noexcept nogil:
    return FAR if footprint >= machine.far_bytes else SHARED if footprint >= machine.shared_bytes else NEAR


cdef inline bint may_stream(const Machine* machine, Py_ssize_t footprint, Py_ssize_t runs) noexcept nogil:
    """For a job that has so many runs of memory in use at a time."""
    cdef bint is_foreseen = runs <= machine.foreseen_runs
    return machine.streams and footprint >= (machine.stream_bytes if is_foreseen else machine.stream_tiles_bytes)
