# From a job to its plan, and the plans that a thread keeps.
#
# A first plan is found quickly. It is looked at again, for longer, each time that it has run several times as often.
# When the search has seen every strategy, a contest among the best of them follows each such review.

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcmp, memcpy

from stridekit._engine.plan.contests cimport Contest, contender, is_open, skip_contest, start_contest
from stridekit._engine.plan.copies cimport plan_copy
from stridekit._engine.plan.drafts cimport ILLEGAL, Draft, Search, is_same_strategy, offer, start_search
from stridekit._engine.plan.formats cimport Format
from stridekit._engine.plan.gathers cimport picked_bytes, plan_check, plan_gather, prefetches_picks
from stridekit._engine.plan.joins cimport plan_join
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET, Loops, is_listed
from stridekit._engine.plan.machine cimport FAR, Machine, distance_of
from stridekit._engine.plan.plans cimport CHECK, COPY, GATHER, JOIN, MAX_LISTED, PIECES, Job, Plan, Strategy, IndexTerm, by_pieces
from stridekit._engine.plan.tiles cimport forget_tiles


cdef enum:
    KEPT_PLANS = 10
    KEY_WORDS = 160
    REVIEW_FACTOR = 8

cdef struct KeptPlan:
    Py_ssize_t uses, next_review
    double searched_uses  # What the last search was told.
    bint is_contested
    Contest contest
    Py_ssize_t key_size
    Py_ssize_t key[KEY_WORDS]
    Py_ssize_t listed[MAX_LISTED]
    Plan plan

cdef struct PlanCache:  # All zeros is an empty one.
    size_t hashes[KEPT_PLANS]
    int oldest
    bint is_thorough  # Whether its plans are meant to run often, so that the first search is the full one.
    KeptPlan entries[KEPT_PLANS]


cdef inline void make_plan(
    Plan* plan, Draft* draft, const Job* job, const Machine* machine, double uses, const Strategy* forced
) noexcept nogil:
    start_search(&draft.search, uses, forced)
    search_and_build(plan, draft, job, machine)


cdef inline void search_and_build(Plan* plan, Draft* draft, const Job* job, const Machine* machine) noexcept nogil:
    """The plan's cost is ILLEGAL if there is none, which only a join may find."""
    cdef Search* search = &draft.search
    draft.plan, draft.job, draft.machine, draft.builds = plan, job, machine, False
    draft.distances[TARGET] = distance_of(machine, job.footprint)
    draft.distances[SOURCE] = distance_of(machine, picked_bytes(job) if job.kind == GATHER else job.footprint)
    forget_tiles(draft, 0)
    plan.lookups, plan.holds_list = 0, False
    if job.pieces_cost and (search.best.strategy.kernel == PIECES or not search.is_decided):
        offer(search, by_pieces(), job.pieces_cost)
    while not (search.is_decided and search.best.strategy.kernel == PIECES):
        if job.kind == COPY:
            plan_copy(draft)
        elif job.kind == GATHER:
            plan_gather(draft)
        elif job.kind == CHECK:
            plan_check(draft)
        else:
            plan_join(draft)
        if draft.builds or search.best.cost == ILLEGAL:
            break
        draft.builds = search.is_decided = True
    plan.strategy, plan.cost = search.best.strategy, search.best.cost


cdef inline KeptPlan* kept_plan(
    PlanCache* cache, Draft* draft, const Job* job, const Machine* machine, Py_ssize_t edition, const Strategy* forced
) noexcept nogil:
    """It lasts until the next call. `edition` must change whenever the machine or `forced` does."""
    cdef KeptPlan* entry = entry_for(cache, job, edition, True)
    cdef size_t list_size = listed_count(job) * sizeof(Py_ssize_t)
    cdef bint has_new_list = entry.uses and entry.plan.holds_list and memcmp(entry.listed, job.listed, list_size)
    if has_new_list and not job.lists_arrays:  # Where arrays lie has no bearing on costs, but indices have.
        forget_uses(entry)
    entry.uses += 1
    if entry.uses >= entry.next_review and not is_open(&entry.contest):
        review(entry, draft, job, machine, ILLEGAL if forced != NULL or cache.is_thorough else entry.uses, forced)
    elif has_new_list or not is_same_strategy(contender(&entry.contest), entry.plan.strategy):
        start_search(&draft.search, entry.searched_uses, NULL)
        draft.search.best.strategy, draft.search.is_decided = contender(&entry.contest), True
        search_and_build(&entry.plan, draft, job, machine)
        if entry.plan.cost == ILLEGAL:  # The list has changed since it was offered.
            review(entry, draft, job, machine, entry.searched_uses, forced)
    else:
        return entry
    if entry.plan.holds_list:
        memcpy(entry.listed, job.listed, list_size)
    return entry


cdef inline void review(
    KeptPlan* entry, Draft* draft, const Job* job, const Machine* machine, double uses, const Strategy* forced
) noexcept nogil:
    """A strategy that has won a contest holds the job in the next one."""
    make_plan(&entry.plan, draft, job, machine, uses, &entry.contest.holder if entry.is_contested else forced)
    entry.searched_uses, entry.next_review = uses, entry.uses * REVIEW_FACTOR
    entry.is_contested = not (draft.search.is_cut_short or draft.search.was_hasty) and forced == NULL
    if entry.is_contested and entry.plan.cost != ILLEGAL:
        start_contest(&entry.contest, &draft.search, machine, may_prefetch(&entry.plan, draft))
    else:
        skip_contest(&entry.contest, entry.plan.strategy)
    if forced != NULL:
        entry.next_review = PY_SSIZE_T_MAX


cdef inline bint may_prefetch(const Plan* plan, const Draft* draft) noexcept nogil:
    return draft.distances[SOURCE] == FAR or plan.prefetching.run_count or prefetches_picks(plan)


cdef inline void forget_uses(KeptPlan* entry) noexcept nogil:
    entry.uses, entry.next_review, entry.is_contested = 0, 1, False
    skip_contest(&entry.contest, entry.plan.strategy)


cdef inline KeptPlan* entry_for(PlanCache* cache, const Job* job, Py_ssize_t edition, bint adds) noexcept nogil:
    """If there is none, it takes the oldest one's place if it `adds`, and else returns NULL."""
    cdef Py_ssize_t key[KEY_WORDS]
    cdef Py_ssize_t size = write_key(key, job, edition)
    cdef size_t digest = 0
    for i in range(size):
        digest += <size_t>key[i] * (0x9E3779B97F4A7C15ULL + 2 * i * i)
    for slot in range(KEPT_PLANS if size else 0):
        if cache.hashes[slot] == digest and cache.entries[slot].key_size == size:
            if not memcmp(cache.entries[slot].key, key, size * sizeof(Py_ssize_t)):
                return &cache.entries[slot]
    if not adds:
        return NULL
    entry, cache.hashes[cache.oldest] = &cache.entries[cache.oldest], digest
    cache.oldest = (cache.oldest + 1) % KEPT_PLANS
    memcpy(entry.key, key, size * sizeof(Py_ssize_t))
    entry.key_size = size
    forget_uses(entry)
    return entry


cdef inline Py_ssize_t listed_count(const Job* job) noexcept nogil:
    for dim in range(job.loops.ndim if job.listed != NULL else 0):
        if is_listed(&job.loops, dim):
            return job.loops.dims[dim].extent
    return 0


cdef inline Py_ssize_t write_key(Py_ssize_t* key, const Job* job, Py_ssize_t edition) noexcept nogil:
    """All that planners read of a job, but for its list. Returns how many words that is, or 0 for too many."""
    cdef const Loops* loops = &job.loops
    cdef Py_ssize_t row = 1 + loops.operands, size = 7, word = sizeof(Py_ssize_t)
    if size + 4 + (loops.ndim + 4) * row > KEY_WORDS:
        return 0
    key[0], key[1], key[2], key[3] = edition, job.width, job.target_width, job.footprint
    key[4], key[5] = loops.ndim << 8 | loops.operands, job.kind << 2 | job.converts << 1 | job.lists_arrays
    key[6] = <Py_ssize_t>job.pieces_cost
    for dim in range(loops.ndim):
        key[size] = loops.dims[dim].extent
        for operand in range(loops.operands):
            key[size + 1 + operand] = loops.dims[dim].step[operand]
        size += row
    if job.converts:
        key[size], key[size + 1] = format_key(&job.recipe.source), format_key(&job.recipe.target)
        key[size + 2] = job.recipe.replaces_nan << 16 | job.recipe.scale_width << 8 | job.recipe.rule
        key[size + 3], size = job.recipe.nan | job.recipe.bounds, size + 4  # No rule has both.
    if job.kind == JOIN:
        size += add_to_key(key + size, &job.joined, row * word)
        size += add_to_key(key + size, job.extents, (loops.operands - SOURCE) * word)
    elif job.kind != COPY:
        size += add_to_key(key + size, job.terms, (loops.operands - INDICES) * sizeof(IndexTerm))
    return size


cdef inline Py_ssize_t add_to_key(Py_ssize_t* key, const void* data, size_t size) noexcept nogil:
    memcpy(key, data, size)
    return size // sizeof(Py_ssize_t)


cdef inline Py_ssize_t format_key(const Format* format) noexcept nogil:
    cdef Py_ssize_t key = <Py_ssize_t>format.largest << 32 | (format.bias & 0xFF) << 23 | format.mantissa << 16
    return key | format.bits << 8 | format.storage << 2 | format.is_signed << 1 | format.is_swapped
