"""Blocks of pages for large arrays, and the cache that recycles them, since page faults cost more than a copy.

A request is served in the first of these ways that works:

1. It is cut from the smallest cached block that is large enough. The two parts join again when both are free.
2. It gets a new mapping, into which the pages of smaller cached blocks are moved as far as the rule below demands.

The rule is that the cache must not raise the peak memory of the process. The cache may hold only the difference between
the most memory that the rest of the process has ever had and what it has now. The rule is applied before each new
mapping. A sweeper thread also applies it every few milliseconds, because other code allocates without telling us.

NumPy calls these functions from any thread, and after the interpreter has ended, so they use no Python.
"""

from libc.string cimport memset

from stridekit._engine.runtime cimport locks, system
from stridekit._engine.runtime.system cimport HUGE_PAGE

cdef enum:
    MOST_CACHED_BLOCKS = 128
    ALLOWANCE = 2 << 20  # The cache may always hold this many bytes, so that a loop over small arrays never faults.
    MOST_CLEARED_BYTES = 32 << 20  # Live recycled blocks that were zeroed stay resident, so their total is capped.
    IDLE_MICROSECONDS = 1_500_000  # A block that lies unused for this long goes back to the system.
    SWEEP_MICROSECONDS = 4000  # The time between two rounds of the sweeper.
    RECHECK_MICROSECONDS = 500  # How long the result of `rations_address_space` is reused.

cdef struct Sweeper:  # The thread that gives blocks back. It ends when the cache has fallen out of use.
    system.Thread thread  # NULL once the thread has been joined.
    locks.Condition alarm
    Py_ssize_t last_kept  # When a block last entered the cache.
    bint is_running

cdef size_t page = system.page_size()
cdef Py_ssize_t has_huge_pages = True

cdef locks.Mutex mutex  # It guards all the variables below.
cdef PageBlock cache[MOST_CACHED_BLOCKS]  # The block that was freed last is at the end.
cdef Py_ssize_t cached_count = 0
cdef Py_ssize_t cached_bytes = 0
cdef Py_ssize_t cache_limit = 0
cdef Py_ssize_t peak_bytes = 0  # The most resident memory that the process has been seen to have outside the cache.
cdef Py_ssize_t cleared_bytes = 0  # The total size of the live blocks that have `was_cleared` set.
cdef Py_ssize_t mapping_count = 0
cdef bint is_rationed = False
cdef Py_ssize_t rationing_checked_at = 0
cdef Sweeper sweeper


def set_cache_limit(Py_ssize_t limit):
    global cache_limit
    lock()
    cache_limit = limit
    shrink_to(limit)
    unlock()


def cache_state():
    """Return the bytes in the cache, and its limit."""
    lock()
    cdef Py_ssize_t held = cached_bytes
    cdef Py_ssize_t limit = cache_limit
    unlock()
    return held, limit


cpdef void empty_cache() noexcept nogil:
    lock()
    shrink_to(0)
    unlock()


cdef void allow_huge_pages(bint allowed) noexcept nogil:
    system.atomic_set(&has_huge_pages, allowed)


cdef void lock() noexcept nogil:
    locks.lock_mutex(&mutex)


cdef void unlock() noexcept nogil:
    locks.unlock_mutex(&mutex)


cdef inline size_t whole_pages(size_t size) noexcept nogil:
    return (size + page - 1) & ~(page - 1)


# Giving blocks out

cdef PageBlock obtain_block(size_t size, Use use) noexcept nogil:
    """Return a block of at least `size` bytes. Its start is NULL if the system has no memory."""
    global cleared_bytes
    cdef PageBlock block = PageBlock(NULL, 0, 0, False, False, 0)
    size = whole_pages(size)
    lock()
    if use != ZEROED or cleared_bytes + size <= MOST_CLEARED_BYTES:
        take_cached(&block, size)
    if block.start == NULL:
        map_new(&block, size, use)
    block.was_cleared = block.is_recycled and use == ZEROED
    if block.was_cleared:
        cleared_bytes += block.size
    unlock()
    if block.was_cleared:
        memset(block.start, 0, size)
    return block


cdef void take_cached(PageBlock* block, size_t size) noexcept nogil:
    """Cut `block` from the smallest cached block that is large enough. If there is none, leave `block` unchanged.

    Among equals the newest wins, since it is the likeliest to be in the CPU's caches. On a system that cannot cut a
    mapping, the cached block is taken whole, and only if it is at most a quarter too large.
    """
    global cached_bytes
    cdef Py_ssize_t slot
    cdef Py_ssize_t best = -1
    for slot in range(cached_count):
        if cache[slot].size >= size and (best < 0 or cache[slot].size <= cache[best].size):
            best = slot
    if best < 0:
        return
    if cache[best].size > size and system.can_cut_mappings():
        block[0] = cache[best]
        block.size = size
        cache[best].start += size
        cache[best].size -= size
        cached_bytes -= size
    elif cache[best].size <= size + size // 4:
        block[0] = remove(best)
    block.is_recycled = block.start != NULL


cdef void map_new(PageBlock* block, size_t size, Use use) noexcept nogil:
    """Fill in `block` with a new mapping, and make the cache give up as much as those new pages will take."""
    global mapping_count
    cdef Py_ssize_t room = room_for_cache(size) if cached_count else 0
    mapping_count += 1
    block.mapping = mapping_count
    block.size = size
    block.start = map_for(size, use)
    if block.start != NULL and use != ZEROED and system.can_move_pages():
        adopt_pages(block, room)
    shrink_to(room)
    if block.start == NULL:
        shrink_to(0)
        block.start = map_for(size, use)


cdef char* map_for(size_t size, Use use) noexcept nogil:
    """Map new pages, and ask for huge ones where that takes no more memory than NumPy's allocator would.

    NumPy's arrays are not aligned to huge pages, so each has about HUGE_PAGE bytes in small pages. An array that
    may stay partly untouched gets as many small pages here.
    """
    cdef size_t small_part = 0 if use == FILLED else HUGE_PAGE
    cdef char* start = system.map_pages(size)
    if start != NULL and size >= small_part + HUGE_PAGE and system.atomic_get(&has_huge_pages):
        system.advise_huge_pages(start + small_part, size - small_part)
    return start


cdef void adopt_pages(PageBlock* block, Py_ssize_t room) noexcept nogil:
    """Move pages from the cache to a new block, until the block is full or the cache holds only `room` bytes.

    Moving one aligned huge page at a time avoids splitting any. If a move fails, the block's start becomes NULL.
    """
    cdef char* target = block.start
    cdef char* end = block.start + block.size
    cdef char* source
    cdef Py_ssize_t slot = 0
    while slot < cached_count and cached_bytes > room and end - target >= HUGE_PAGE:
        source = <char*>(<size_t>(cache[slot].start + cache[slot].size) // HUGE_PAGE * HUGE_PAGE) - <int>HUGE_PAGE
        if source < cache[slot].start:
            slot += 1
            continue
        unmap_end(slot, source + <int>HUGE_PAGE - cache[slot].start)
        if not system.move_huge_page(target, source):
            # The system may have unmapped the target, and another thread may own that range by now. So unmap only the
            # rest of the block.
            system.unmap_pages(block.start, target - block.start)
            system.unmap_pages(target + <int>HUGE_PAGE, end - target - <int>HUGE_PAGE)
            block.start = NULL
            return
        forget_end(slot, source - cache[slot].start)
        target += <int>HUGE_PAGE


cdef bint shorten_block(PageBlock* block, size_t size) noexcept nogil:
    """Release all but the first `size` bytes of a live block. Return False if the system cannot cut a mapping."""
    if not system.can_cut_mappings():
        return False
    cdef PageBlock rest = block[0]
    block.size = whole_pages(size)
    rest.start += block.size
    rest.size -= block.size
    if rest.size:
        release_block(rest)
    return True


# Taking blocks back

cdef void release_block(PageBlock block) noexcept nogil:
    global cleared_bytes
    block.freed_at = system.microseconds()
    lock()
    if block.was_cleared:
        cleared_bytes -= block.size
    cdef bint is_kept = may_cache(block.freed_at) and (sweeper.is_running or start_sweeper())
    if is_kept:
        if not block.is_recycled:  # Record any peak that these new pages caused, before they count as cached.
            measure_process()
        sweeper.last_kept = block.freed_at
        insert(block)
        shrink_to(cache_limit)
    unlock()
    if not is_kept:
        system.unmap_pages(block.start, block.size)


cdef bint may_cache(Py_ssize_t now) noexcept nogil:
    """Return False if the cache is off, or if a kept block could make another library's allocation fail."""
    global is_rationed, rationing_checked_at
    if now - rationing_checked_at > RECHECK_MICROSECONDS:  # A program may set its limits at any time.
        is_rationed = system.rations_address_space()
        rationing_checked_at = now
    if is_rationed:
        shrink_to(0)
    return cache_limit > 0 and not is_rationed


cdef void insert(PageBlock block) noexcept nogil:
    """Add a block to the cache, joined with its free neighbours from the same mapping."""
    global cached_count, cached_bytes
    cdef Py_ssize_t slot
    cdef PageBlock other
    for slot in reversed(range(cached_count)):
        other = cache[slot]
        if other.mapping != block.mapping:
            continue
        if other.start + other.size == block.start or block.start + block.size == other.start:
            remove(slot)
            block.start = min(block.start, other.start)
            block.size += other.size
            block.freed_at = min(block.freed_at, other.freed_at)  # Else a busy part would keep an idle part for ever.
    if cached_count == MOST_CACHED_BLOCKS:
        unmap_end(0, 0)
    cache[cached_count] = block
    cached_count += 1
    cached_bytes += block.size


cdef PageBlock remove(Py_ssize_t slot) noexcept nogil:
    global cached_count, cached_bytes
    cdef PageBlock block = cache[slot]
    cdef Py_ssize_t later
    cached_count -= 1
    cached_bytes -= block.size
    for later in range(slot, cached_count):
        cache[later] = cache[later + 1]
    return block


cdef void forget_end(Py_ssize_t slot, size_t kept) noexcept nogil:
    """Cut a cached block down to its first `kept` bytes, without unmapping the rest."""
    global cached_bytes
    cached_bytes -= cache[slot].size - kept
    cache[slot].size = kept
    if kept == 0:
        remove(slot)


cdef void unmap_end(Py_ssize_t slot, size_t kept) noexcept nogil:
    """Give all but the first `kept` bytes of a cached block back to the system."""
    if kept < cache[slot].size:
        system.unmap_pages(cache[slot].start + kept, cache[slot].size - kept)
        forget_end(slot, kept)


cdef void shrink_to(Py_ssize_t size) noexcept nogil:
    """Unmap the oldest blocks until the cache holds `size` bytes at most."""
    cdef size_t excess
    while cached_bytes > size:
        excess = whole_pages(cached_bytes - size)
        if excess < cache[0].size and system.can_cut_mappings():
            unmap_end(0, cache[0].size - excess)
        else:
            unmap_end(0, 0)


# The rule about the peak

cdef Py_ssize_t measure_process() noexcept nogil:
    """Return the resident bytes of the process outside the cache, and note them if they are a new peak."""
    global peak_bytes
    cdef Py_ssize_t resident = system.resident_bytes() - cached_bytes
    peak_bytes = max(peak_bytes, resident)
    return resident


cdef Py_ssize_t room_for_cache(Py_ssize_t coming) noexcept nogil:
    """Return the bytes that the cache may hold if the process is about to touch `coming` bytes of new pages."""
    cdef Py_ssize_t resident = measure_process()
    return max(peak_bytes - resident - coming, 0) + <Py_ssize_t>ALLOWANCE


# The sweeper

cdef bint start_sweeper() noexcept nogil:
    join_sweeper()
    sweeper.thread = system.start_thread("stridekit-cache", sweep, NULL)
    sweeper.is_running = sweeper.thread != NULL
    return sweeper.is_running


cdef void join_sweeper() noexcept nogil:
    if sweeper.thread != NULL:
        system.join_thread(sweeper.thread)
    sweeper.thread = NULL


cdef void* sweep(void* unused) noexcept nogil:
    cdef Py_ssize_t slot
    cdef Py_ssize_t idle_before
    lock()
    while True:
        idle_before = system.microseconds() - IDLE_MICROSECONDS
        for slot in reversed(range(cached_count)):
            if cache[slot].freed_at <= idle_before:
                unmap_end(slot, 0)
        if cached_count == 0 and sweeper.last_kept <= idle_before:
            break
        if cached_bytes > ALLOWANCE:
            shrink_to(room_for_cache(0))
        system.wait_until(&sweeper.alarm, &mutex, system.microseconds() + SWEEP_MICROSECONDS)
    sweeper.is_running = False
    unlock()
    return NULL


cdef void before_fork() noexcept nogil:
    """Stop the sweeper and empty the cache, since cached pages would be copy-on-write in both processes."""
    lock()
    while sweeper.is_running:
        shrink_to(0)
        sweeper.last_kept = -IDLE_MICROSECONDS
        locks.send_signal(&sweeper.alarm)
        unlock()
        locks.give_way()
        lock()
    join_sweeper()


locks.init_mutex(&mutex)
system.init_condition(&sweeper.alarm)
locks.at_fork(before_fork, unlock, unlock)
