# All that planners know of a CPU: its vectors, its caches, every threshold, and what things cost in cycles.
#
#     vector widths, cache sizes --> `described_machine` --> Machine --> planners, routers and runners
#
# A plan depends only on its job and on a `Machine`, so a test can plan for a CPU that it does not run on.
# A job's "footprint" is the number of bytes that it brings into the caches. A "run" is bytes that lie side by side.
# A "word" is 1 to 32 bytes that one load and one store move. An "oversized" word is wider than the element it moves.
# To "stream" is to write with non-temporal stores, which bypass the caches. A "pick" is an element that an index
# chooses from a gather's source, its "table". plans.pxd defines the kernels, tilings and buffers that are named here.

cdef enum:
    LINE = 64  # A cache line has this many bytes.
    LANE = 16  # A vector is made of lanes of this many bytes. Zips (unpack instructions) work only within a lane.

# The thresholds of the kernels that move bytes. They are constants, because the kernels are compiled for them.
cdef enum:
    ALIGNED_RUN = 8 * LINE  # A run of this many bytes or more is copied with aligned stores.
    LIBRARY_RUN = 96 * LINE  # A run of this many bytes or more is copied by the C library's `memcpy`.
    LIBRARY_PIECE = 256 << 10  # One `memcpy` gets at most this many bytes, because it takes a slower method for more.
    CLOSE_BEHIND = 4 * LINE  # A copy suffers 4K aliasing if `(target - source) % page size` is above 0 and below this.
    DENSE_PICKS = 8  # A gather unrolls this many picks where its elements are single words that lie side by side.
    SINGLY_PICKED_GROUPS = 32  # After a negative index, a gather picks this many such groups one element at a time.
    PREFETCHED_PICK_BYTES = 2048  # A gather prefetches this much of a wide element. The CPU then follows by itself.
    INDEX_BATCH_BYTES = 8 * LINE  # A check of indices reads this many bytes between two rounds of prefetches.
    SCATTER_READ_AHEAD = 1024  # A scatter prefetches its indices and values this many elements ahead.
    SCATTER_BATCH = 64  # A scatter by stripes tests this many indices at a time, each for one bit of a word.
    SCATTER_QUEUE = 256  # A scatter by stripes has room for this many elements that wait for their prefetches.
    PACK_AHEAD = 2048  # The kernel that packs by a mask prefetches this many bytes ahead.
    HELD_ROWS = 8  # A transpose keeps the offsets of up to this many rows in registers.
    WORDS_PER_PASS = 6  # A join by pieces keeps the addresses of this many words in registers.

# The thresholds of the kernels that convert numbers. They are constants too.
cdef enum:
    # After a value that needs special handling, such as NaN or an overflow, the mending loop in kernels/narrow.pxd
    # converts this many numbers before the fast loop resumes.
    # Such values tend to come together, and each change of loops costs a mispredicted branch.
    MENDED_RUN = 256
    # Block quantization prefetches this many bytes ahead. That is two batches, so each is cached before it is measured.
    CODING_AHEAD_BYTES = 16384
    # Block quantization leaves rows of fewer values to the general tiled plans, which are faster there.
    LEAST_CODED_ROW = 32
    USUAL_BLOCK_LENGTH = 32  # Quantized blocks of this many values are measured by an unrolled loop of their own.

cdef enum Distance:  # Where a job's data is likely to be.
    NEAR  # The data is in the core's own caches.
    SHARED  # The data is in the last cache, which the cores share.
    FAR  # The data is in main memory.

cdef struct Costs:  # Each field is a number of cycles, unless it is called a share.
    double load  # A kernel pays this to load one word or vector.
    double store  # A kernel pays this to store one word or vector.
    double shuffle  # A kernel pays this for one zip or shuffle of a vector.
    double offset  # A kernel pays this to read one offset from a table.
    double crossing  # A store costs this much more if it straddles two cache lines.
    double plane  # INTERLEAVE and SPLIT pay this for each vector of each plane.
    double window  # SHUFFLE pays this to load one window and pick bytes from it.
    double window_store  # SHUFFLE pays this for each store.
    double wide_window  # SHUFFLE_WIDE pays this to load two windows as one and pick from them.
    double wide_store  # SHUFFLE_WIDE pays this for each store.
    double joined_word  # A join by pieces pays this for each word of a row.
    double strip  # A transpose pays this to start one strip of squares.
    double downward  # Each store of TRANSPOSE_DOWN costs this much more, because it goes to a new row.
    double row  # A kernel pays this to start its innermost loop.
    double call  # The runner pays this to call a kernel.
    double tile  # The runner pays this to find and start a tile.
    double converted_byte  # A conversion pays this for each byte of its wider side.
    double conversion  # A conversion pays this to start one run of numbers.
    double pick  # A kernel pays this to read and check one index.
    double conflict[2]  # It costs this to fetch a line again because too many rows share its cache set, by operand.
    double crowded_run  # A run of a source in main memory costs this much more if too many runs share cache sets.
    double evicted_line  # Each line of a tile that does not fit the nearest cache costs this much more.
    double overlap  # This share of a kernel's work is done while it waits for memory, and so is free.
    double in_flight  # Memory stays busy for this long after a streaming kernel has returned.
    double hidden_share  # This share of the other stages' work can be done while memory is still busy with stores.
    double streamed_line  # It costs this to write one line with non-temporal stores.
    double streamed_run  # It costs this to start a run of non-temporal stores.

    # These costs have one entry for each `Distance`.
    double draining[3]  # Memory stays busy for this long after a kernel whose stores go through the caches.
    double read_line[3]  # It costs this to read one line.
    double written_line[3]  # It costs this to write one line.
    double unforeseen_line[3]  # A written line costs this much more if the CPU's own prefetch cannot foresee it.
    double picked_line[3]  # It costs this to read a line that an index has chosen.
    double read_run[3]  # It costs this to start reading a run.
    double written_run[3]  # It costs this to start writing a run.
    double resumed_run[3]  # It costs only this to start a run that continues a run of the previous tile.

    double candidate  # The planner itself takes this long to try one candidate.

cdef struct Machine:
    Py_ssize_t vector  # A vector has this many bytes.
    Py_ssize_t window  # One shuffle can pick from this many bytes, which are called a window.
    bint stores_parts  # This says whether the CPU has masked stores, which write only a part of a window.
    bint streams  # This says whether the CPU has non-temporal stores.
    Py_ssize_t nearest_cache  # The first-level data cache has this many bytes.

    # The thresholds of caches and streaming.
    Py_ssize_t shared_bytes  # From this footprint on, a job's data counts as SHARED.
    Py_ssize_t far_bytes  # From this footprint on, a job's data counts as FAR.
    Py_ssize_t stream_bytes  # From this footprint on, a result may be streamed.
    Py_ssize_t stream_tiles_bytes  # A job with over `foreseen_runs` runs in use may stream from this smaller footprint.
    Py_ssize_t least_streamed  # A run needs this many bytes to be streamed.
    Py_ssize_t foreseen_runs  # The CPU's own prefetch follows this many runs well.
    Py_ssize_t unforeseen_factor  # Stores cost extra if a tile writes over this many times `foreseen_runs` runs.
    double crowded_share  # Rows are crowded if they fill more than this share of the cache sets that they fall in.
    Py_ssize_t aliasing_bytes  # Rows of a buffer get a gap between them if their size is a multiple of this.

    # The thresholds of prefetching.
    Py_ssize_t least_prefetched  # A job needs this footprint for its tiles to be prefetched.
    Py_ssize_t batch_lines  # About this many cache lines are prefetched between two rows of a kernel.
    Py_ssize_t bytes_ahead  # A prefetch reaches this many bytes ahead.
    Py_ssize_t fetch_bytes  # This many bytes of a row are prefetched in one go.
    Py_ssize_t foreseen_row_bytes  # The CPU's own prefetch serves a kernel whose rows have more bytes than this.
    # A plan whose target elements are this many times wider than its source's reads too little to need prefetching.
    Py_ssize_t steady_widening
    Py_ssize_t lookup_ahead_factor  # Tiles that an index displaces are prefetched this many times further ahead.
    Py_ssize_t far_table_bytes  # A gather or a scatter prefetches if its indices range over this many bytes.
    Py_ssize_t picks_ahead  # A gather or a scatter prefetches at most this many indices ahead.
    Py_ssize_t index_ahead_divisor  # RESOLVE and CHECK_INDICES prefetch `bytes_ahead / this` bytes ahead.
    # PICK prefetches its indices, and the tables of later rows, `bytes_ahead / this` bytes ahead.
    Py_ssize_t pick_ahead_divisor
    # If each row of a gather picks from its own table, that table is prefetched whole unless it has too many bytes
    # for each pick.
    Py_ssize_t far_sweep_bytes  # This is the most bytes for each pick if the table is in main memory.
    Py_ssize_t cached_sweep_bytes  # This is the most bytes for each pick if the table is in a cache.

    # The thresholds of tiles.
    Py_ssize_t tile_bytes  # An ordinary tile has about this many bytes.
    Py_ssize_t long_tile_factor  # A tile of LONG_ROWS is this many times larger than an ordinary one.
    Py_ssize_t large_tile_factor  # A LARGE_SQUARE is this many times larger than an ordinary tile.
    Py_ssize_t strip_tile_divisor  # A STRIP is this many times smaller than an ordinary tile.
    Py_ssize_t small_tile_divisor  # SMALL_SQUARE, SHORT_ROWS and other small units of work are this many times smaller.
    Py_ssize_t tiny_tile_count  # A TINY tile has at most this many elements.
    Py_ssize_t strip_bytes  # The runs of a STRIP's source have this many bytes.
    double tile_excess  # A tile may grow to this many times its intended size.
    # A tile may grow to this many times its intended size to hold all of a dim whose offsets come from a list.
    double listed_tile_excess
    # The last tile along a dim overlaps the one before it. If the dim has fewer tiles than this, the tiles are resized
    # to reduce that overlap.
    Py_ssize_t evened_tiles
    double evened_excess  # Evening out the tiles may multiply their extent by at most this.
    # A tile's extent along an outer dim is kept a multiple of the elements in a cache line, if the extent is at least
    # this many times that count.
    Py_ssize_t aligned_lines
    Py_ssize_t tiles_in_a_row  # A thread is expected to run this many neighbouring tiles one after another.

    # The thresholds of stages.
    # A stage whose table would need more starting offsets than this loops over its longest dim instead.
    Py_ssize_t most_starts
    # MOVE_LISTED adds no more dims to a row that has this many bytes, since it prefetches only between rows.
    Py_ssize_t listed_row_bytes
    Py_ssize_t least_widened_row  # A row needs this many elements for each to be moved as one oversized word.
    Py_ssize_t least_converted  # A conversion needs runs of this many numbers, unless the whole tile is one run.
    Py_ssize_t least_scaled_run  # Scales that cut a conversion's runs below this many numbers go through a buffer.
    Py_ssize_t most_lanes  # A PLANAR or PACKED buffer has at most this many channels ("lanes" in layouts.pxd).
    Py_ssize_t thorough_bytes  # Wide or long shuffles are planned once a job's calls have moved this many bytes in all.
    Py_ssize_t short_program  # A shuffle counts as long if its cell (see shuffles.pxd) spans more windows than this.
    Py_ssize_t foreseen_passes  # The CPU foresees the stores of a shuffle that has at most this many passes.
    # If a shuffle's cells lie at most this many times their size apart in the source, each store takes only the cells
    # that one load covers.
    double close_cells

    # The thresholds of small jobs, which run without a plan because planning would take longer than the job.
    Py_ssize_t small_bytes  # A small job has at most this footprint.
    Py_ssize_t small_count  # A small copy of runs that are shorter than a line has at most this many runs.
    Py_ssize_t small_run_bytes  # A job that moves runs of a line or more counts as small up to this footprint.
    Py_ssize_t small_row  # A small copy swaps its two loops if the inner extent is below both this and the outer one.

    # The thresholds of gathers, scatters and selects.
    Py_ssize_t least_copied_slice  # A gather whose slices have this many bytes may be planned as a copy of each.
    Py_ssize_t least_widened_table  # A table needs this many entries for each pick to be moved as one oversized word.
    Py_ssize_t least_index_reuse  # A short list of indices is turned into offsets if this many rows use it.
    Py_ssize_t fresh_reuse  # Picks are prefetched if they use each line of their table at most this many times.
    double checked_job_factor  # A check of indices and the job that follows it take this many times the check alone.
    Py_ssize_t scatter_units  # A scatter with fewer units than this for each thread may be shared by stripes instead.
    Py_ssize_t stripes_per_thread  # Each thread of a scatter gets about this many stripes, so that all have work.
    Py_ssize_t widest_unhalved  # A scatter's runs of up to this many bytes count as short. See `stripes_pay`.
    Py_ssize_t shared_stream_divisor  # With threads, a scatter may stream runs from `least_streamed / this` bytes on.
    # If threads split a scatter along a dim on which the indices change, a unit of work spans `tile_bytes / this` bytes
    # of the target.
    Py_ssize_t indexed_unit_divisor
    Py_ssize_t select_row_bytes  # A select's tile takes several rows if one has fewer bytes than this.

    # The thresholds of gathers by bands and by strips, which direct_gathers.pxd defines.
    Py_ssize_t least_banded_rows  # A gather by bands needs this many rows.
    Py_ssize_t least_banded_bytes  # Each row of its target and of its table needs this many bytes.
    Py_ssize_t most_banded_bytes  # A row of its table may have at most this many bytes.
    Py_ssize_t banded_bytes_per_pick  # That row may have at most this many bytes for each element that is picked.
    # A job that repeats stays with bands if it has narrower elements than this, and at most this many bytes for each.
    Py_ssize_t dense_bytes_per_pick
    Py_ssize_t shuffled_row_windows  # A job that repeats leaves bands if a row of its table has fewer windows.
    Py_ssize_t banded_spacing  # The rows of a band may start at most this many times their size apart.
    Py_ssize_t least_packed_bytes  # A gather by strips needs this many bytes in each row of a strip.
    Py_ssize_t most_packed_columns  # A strip has at most this many columns.
    double packed_share  # Strips are packed only if the result has at least this share of the table's count of rows.
    Py_ssize_t strip_picks  # A strip is packed once for at most this many picks, which make one unit of work.
    Py_ssize_t strip_batch_rows  # This many rows are picked from a strip between two rounds of prefetches.

    # The thresholds of joins by pieces. A "piece" is one part's run in a row of the joined array, the "whole".
    Py_ssize_t wide_piece  # Pieces of this many bytes on average are copied in the order of the whole.
    Py_ssize_t least_alike_piece  # Parts that are alike go by tiles if their pieces have fewer bytes than this.
    Py_ssize_t piece_ahead_bytes  # A join by words prefetches each part this many bytes ahead.
    Py_ssize_t least_block_rows  # A block of narrow pieces that are not converted has at least this many rows.
    Py_ssize_t least_streamed_rows  # A block is not shortened below this many rows for the sake of streaming.
    Py_ssize_t least_worded_rows  # A join needs this many rows to be done word by word.
    Py_ssize_t words_per_piece  # A join by words needs pieces that average at most this many 32-byte words.
    # A join uses 32-byte words if a row needs fewer of them than this share of its count of 16-byte words.
    double wide_word_share

    # The thresholds of blockings, which copy an array into a blocked layout. blockings.pxd defines their terms.
    Py_ssize_t least_matrix_blocks  # A blocking needs matrices of this many blocks.
    # From this footprint on, a copy into blocks that needs no padding goes by tiles, whose planning then pays.
    Py_ssize_t unpadded_blocking_bytes
    Py_ssize_t shared_chunk_bytes  # A chunk spans at most this many bytes of a source that its matrices share.

    # The thresholds of traversals, which traversals.pxd defines.
    Py_ssize_t short_loop_row  # A row of fewer elements is joined with the next, through buffers if need be.
    Py_ssize_t short_ordered_row  # The same holds below this many elements if the next dim is ordered.
    Py_ssize_t traversal_tile_bytes  # A tile stops growing once it has this many bytes in its widest operand.
    Py_ssize_t traversal_units  # Each thread gets this many units of work, if their runs are then still ample.
    Py_ssize_t ample_run  # A run of this many bytes is read about as quickly as a longer one.
    Py_ssize_t least_shared_run  # No run is cut into parts of fewer bytes than this for the sake of threads.

    # The routers' thresholds.
    # An array of at most two dims, with up to this many elements of 4 or 8 bytes, is copied directly, without a job.
    Py_ssize_t small_words
    Py_ssize_t small_take_bytes  # The engine does all of a `table[indices]` whose result has up to this many bytes.
    Py_ssize_t small_join_parts  # A join is small up to `small_bytes * (1 + parts // small_join_parts)` bytes.
    # A padded join is not done by pieces if an item has more runs than this, and the runs are short.
    Py_ssize_t padded_runs
    Py_ssize_t padded_run_bytes  # The runs of a padded item count as short below this many bytes.
    Py_ssize_t slab_parts  # A join of at most this many parts may be copied in slabs, which are ranges of its rows.
    Py_ssize_t slab_bytes  # A slab has about this many bytes, so it stays in cache while each part is written to it.
    Py_ssize_t widest_marked  # A mask whose flags each select more bytes than this is turned into a list of indices.

    # The runners' thresholds.
    Py_ssize_t piece_stretch_bytes  # A unit of work on wide pieces has this size. It must not split a number.
    Py_ssize_t stream_ahead_bytes  # The source of a streamed run is prefetched this far ahead.
    Py_ssize_t stream_batch_bytes  # A run that is converted and streamed passes through a buffer in such batches.
    Py_ssize_t short_scatter_row  # A scatter whose rows have fewer elements than this is run down its columns.
    Py_ssize_t scatter_block  # A scatter that works in blocks takes this many indices at a time.
    Py_ssize_t scatter_ahead_bytes  # A scatter prefetches its target about this far beyond the next row.
    Py_ssize_t spin_microseconds  # An idle worker looks for a job for this long before it goes to sleep.

    # The thresholds of threading, which apply to a job's estimated cycles.
    double thread_cycles  # A job of this many cycles is shared with the workers that are awake.
    double wake_cycles  # A job wakes one sleeping worker for each this many cycles that it takes.
    # A job with this footprint wakes a worker whatever its estimate, which assumes data in the caches. A new job wakes
    # that worker before it is planned.
    Py_ssize_t wake_bytes
    double task_cycles  # A thread takes at least this many cycles of work at a time.
    double unlock_cycles  # A job of this many cycles releases the GIL.
    Py_ssize_t tasks_per_thread  # A long job is cut into about this many tasks for each thread.

    # The thresholds of searches and contests.
    double planning_share  # A search for a better plan may take this share of the time that the job has run so far.
    # A search that may take fewer cycles than this stops at its first legal candidate. The planner's code is seldom in
    # the caches, so a short search costs more than its better plan saves.
    double least_search_cycles
    Py_ssize_t review_factor  # A plan is reviewed each time that its number of uses has grown by this factor.
    double rival_factor  # A strategy enters a contest if its estimate is at most this many times the least.
    # When rivals are ordered, a strategy's estimate is multiplied by this for each earlier rival that differs from it
    # only in its tiling.
    double similar_rival_factor
    double contest_share  # The rivals of a contest may lose this share of the time that the job has run.
    double winning_share  # A rival wins a duel if it takes less than this share of the holder's time.
    int wins_needed  # A rival takes over after it has won this many duels in a row.

    Costs costs  # The planners add these up to estimate how long a plan takes.


cdef inline Machine described_machine(
    Py_ssize_t vector, Py_ssize_t window, bint streams, Py_ssize_t first, Py_ssize_t second, Py_ssize_t last
) noexcept nogil:
    """Return the thresholds and costs for a CPU.

    `vector`, `window` and `streams` become the fields of those names. `first`, `second` and `last` are the sizes in
    bytes of the L1 data cache, the L2 cache and the last-level cache, or 0 where unknown.
    """
    cdef Machine machine
    first = first or 32 << 10
    second = second or 512 << 10
    last = min(max(last, 8 << 20), 32 << 20)  # Many cores share a larger cache, so a job cannot count on all of it.
    machine.vector = vector
    machine.window = window
    machine.stores_parts = window > LANE
    machine.streams = streams
    machine.nearest_cache = first

    machine.shared_bytes = second
    machine.far_bytes = last // 2
    machine.stream_bytes = last * 9 // 8
    machine.stream_tiles_bytes = last * 3 // 4
    machine.least_streamed = 4 * LINE
    machine.foreseen_runs = 8
    machine.unforeseen_factor = 4
    machine.crowded_share = 0.75
    machine.aliasing_bytes = 8 * LINE

    machine.least_prefetched = 128 << 10
    machine.batch_lines = 16
    machine.bytes_ahead = 8192
    machine.fetch_bytes = 512
    machine.foreseen_row_bytes = 1024
    machine.steady_widening = 4
    machine.lookup_ahead_factor = 4
    machine.far_table_bytes = last // 8
    machine.picks_ahead = 128
    machine.index_ahead_divisor = 2
    machine.pick_ahead_divisor = 2
    machine.far_sweep_bytes = 2 * LINE
    machine.cached_sweep_bytes = LANE

    machine.tile_bytes = 16 << 10
    machine.long_tile_factor = 8
    machine.large_tile_factor = 2
    machine.strip_tile_divisor = 2
    machine.small_tile_divisor = 4
    machine.tiny_tile_count = 64
    machine.strip_bytes = 2 * LANE
    machine.tile_excess = 1.25
    machine.listed_tile_excess = 2
    machine.evened_tiles = 32
    machine.evened_excess = 1.5
    machine.aligned_lines = 8
    machine.tiles_in_a_row = 8

    machine.most_starts = 64
    machine.listed_row_bytes = 512
    machine.least_widened_row = 4
    machine.least_converted = 8
    machine.least_scaled_run = 256
    machine.most_lanes = 32
    machine.thorough_bytes = 2 << 20
    machine.short_program = 2
    machine.foreseen_passes = 2
    machine.close_cells = 1.5

    machine.small_bytes = 32 << 10
    machine.small_count = 128
    machine.small_run_bytes = min(second // 2, 384 << 10)
    machine.small_row = 4

    machine.least_copied_slice = LINE
    machine.least_widened_table = 64
    machine.least_index_reuse = 64
    machine.fresh_reuse = 4
    machine.checked_job_factor = 3
    machine.scatter_units = 4
    machine.stripes_per_thread = 16
    machine.widest_unhalved = 2 * LINE
    machine.shared_stream_divisor = 4
    machine.indexed_unit_divisor = 64
    machine.select_row_bytes = 8 * LINE

    machine.least_banded_rows = 16
    machine.least_banded_bytes = 2 * LANE
    machine.most_banded_bytes = 16 << 10
    machine.banded_bytes_per_pick = 24
    machine.dense_bytes_per_pick = 8
    machine.shuffled_row_windows = 8
    machine.banded_spacing = 2
    machine.least_packed_bytes = 2 * LANE
    machine.most_packed_columns = 128
    machine.packed_share = 0.5
    machine.strip_picks = 256 << 10
    machine.strip_batch_rows = 8

    machine.wide_piece = 4 * LINE
    machine.least_alike_piece = LANE
    machine.piece_ahead_bytes = 2048
    machine.least_block_rows = 16
    machine.least_streamed_rows = 32
    machine.least_worded_rows = 128
    machine.words_per_piece = 4
    machine.wide_word_share = 0.75

    machine.least_matrix_blocks = 4
    machine.shared_chunk_bytes = second // 16
    machine.unpadded_blocking_bytes = second

    machine.short_loop_row = 128
    machine.short_ordered_row = 12
    machine.traversal_tile_bytes = 128 << 10
    machine.traversal_units = 4
    machine.ample_run = 8 << 10
    machine.least_shared_run = 4 * LINE

    machine.small_words = 128
    machine.small_take_bytes = 4 << 20
    machine.small_join_parts = 32
    machine.padded_runs = 256
    machine.padded_run_bytes = 256
    machine.slab_parts = 16
    machine.slab_bytes = 512 << 10
    machine.widest_marked = 256

    machine.piece_stretch_bytes = 4096
    machine.stream_ahead_bytes = 4096
    machine.stream_batch_bytes = 2048
    machine.short_scatter_row = 16
    machine.scatter_block = 1024
    machine.scatter_ahead_bytes = 4096
    machine.spin_microseconds = 50

    machine.thread_cycles = 8e3
    machine.wake_cycles = 200e3
    machine.wake_bytes = 2560 << 10
    machine.task_cycles = 4e3
    machine.unlock_cycles = 2e3
    machine.tasks_per_thread = 32

    machine.planning_share = 0.25
    machine.least_search_cycles = 400e3
    machine.review_factor = 8
    machine.rival_factor = 2.5
    machine.similar_rival_factor = 1.1
    machine.contest_share = 0.03
    machine.winning_share = 0.97
    machine.wins_needed = 3

    machine.costs = fitted_costs()
    return machine


cdef inline Costs fitted_costs() noexcept nogil:
    """Return the costs that ``asv_bench/strategies.py --fit`` has fitted to timings."""
    cdef Costs costs
    costs.load = 0.24
    costs.store = 0.98
    costs.shuffle = 0.35
    costs.offset = 0.014
    costs.crossing = 0.36
    costs.plane = 0.45
    costs.pick = 0.22
    costs.joined_word = 1.3
    costs.strip = 4.3
    costs.row = 1.6
    costs.call = 35
    costs.tile = 180
    costs.candidate = 3000
    costs.converted_byte = 0.017
    costs.conversion = 33
    costs.overlap = 0.44
    costs.hidden_share = 1
    costs.evicted_line = 0.37
    costs.in_flight = 400
    costs.streamed_line = 1.1
    costs.streamed_run = 4.9
    costs.window = 0.77
    costs.window_store = 0.61
    costs.downward = 0.045
    costs.crowded_run = 5.1
    costs.wide_window = 0.77
    costs.wide_store = 1.5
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
    """Return where the data of a job with this footprint is likely to be."""
    return FAR if footprint >= machine.far_bytes else SHARED if footprint >= machine.shared_bytes else NEAR


cdef inline bint may_stream(const Machine* machine, Py_ssize_t footprint, Py_ssize_t runs) noexcept nogil:
    """Return whether a job is large enough to stream its result, given how many runs it has in use at a time."""
    cdef bint is_foreseen = runs <= machine.foreseen_runs
    return machine.streams and footprint >= (machine.stream_bytes if is_foreseen else machine.stream_tiles_bytes)
