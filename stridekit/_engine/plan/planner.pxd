# The entry to the planners, and the cache of plans that each thread keeps.
#
#     job --> key --> kept plan? -- no, or due for review --> search --> build --> plan
#                         |
#                         +-- yes --> the same plan, rebuilt only if the job's list or the contest's turn has changed
#
# A job's first search is short, and a short job just takes its first legal candidate. The plan is reviewed, with a
# longer search, each time that its uses have grown by `review_factor`. Once a search has seen every candidate, a
# contest among the best follows each review.
# A contest times strategies on real calls (see contests.pxd). A job's "list" is the offsets in `Job.listed`.

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.string cimport memcmp, memcpy

from stridekit._engine.plan.contests cimport NO_PREFETCH, Contest, contender, is_open, skip_contest, start_contest
from stridekit._engine.plan.copies cimport plan_copy
from stridekit._engine.plan.drafts cimport ILLEGAL, Draft, Search, is_same_strategy, offer, start_search
from stridekit._engine.plan.formats cimport Format
from stridekit._engine.plan.gathers cimport picked_bytes, plan_check, plan_gather, prefetches_picks
from stridekit._engine.plan.joins cimport plan_join
from stridekit._engine.plan.loops cimport INDICES, SOURCE, TARGET, Loops, is_listed
from stridekit._engine.plan.machine cimport FAR, NEAR, Machine, distance_of
from stridekit._engine.plan.plans cimport (
    CHECK, COPY, GATHER, JOIN, MAX_LISTED, PIECES, IndexTerm, Job, Plan, Strategy, by_pieces,
)
from stridekit._engine.plan.prefetches cimport has_prefetches
from stridekit._engine.plan.tiles cimport forget_tiles


cdef enum:
    KEPT_PLANS = 10
    KEY_WORDS = 160  # A job that needs a longer key is planned afresh for each call.
    KEY_HEAD_WORDS = 7  # Every key starts with this many words, before the loops.
    KEY_RECIPE_WORDS = 4  # A conversion adds this many words to a key.
    KEY_SPARE_ROWS = 4  # A join's extents, or a gather's terms, fit in the words of this many loops.

cdef struct KeptPlan:
    Py_ssize_t uses  # The job has run this many times.
    Py_ssize_t next_review  # The plan is reviewed when `uses` reaches this.
    # The last search was given this value of `uses`. A rebuild reuses the value, to make the same choices.
    double searched_uses
    bint is_contested  # This says whether the last search was complete, so that a contest followed it.
    Contest contest
    Py_ssize_t key_size  # This many words of `key` are in use.
    Py_ssize_t key[KEY_WORDS]  # The key identifies the job. See `write_key`.
    Py_ssize_t listed[MAX_LISTED]  # The plan's tables were made from these offsets, if it holds a list.
    Plan plan

cdef struct PlanCache:  # A cache that is filled with zeros is empty.
    size_t hashes[KEPT_PLANS]  # The hashes of the keys lie together, so that a lookup touches few cache lines.
    int oldest  # The next new job takes over this entry.
    bint is_thorough  # This says whether the plans are meant to run often, so that the first search is a full one.
    KeptPlan entries[KEPT_PLANS]


cdef inline void make_plan(
    Plan* plan, Draft* draft, const Job* job, const Machine* machine, double uses, const Strategy* forced
) noexcept nogil:
    """Search for a job's plan and build it, without the cache. `uses` and `forced` are described in `Search`."""
    start_search(&draft.search, uses, forced)
    search_and_build(plan, draft, job, machine)


cdef inline void search_and_build(Plan* plan, Draft* draft, const Job* job, const Machine* machine) noexcept nogil:
    """Run the job's planner to search, unless the search is decided, and then again to build the winner.

    The plan's cost is ILLEGAL if no candidate is legal, which can happen only to a join.
    """
    cdef Search* search = &draft.search
    draft.plan = plan
    draft.job = job
    draft.machine = machine
    draft.builds = False
    draft.distances[TARGET] = distance_of(machine, job.footprint)
    draft.distances[SOURCE] = distance_of(machine, picked_bytes(job) if job.kind == GATHER else job.footprint)
    forget_tiles(draft, 0)
    plan.lookups = 0
    plan.holds_list = False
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
        draft.builds = True
        search.is_decided = True
    plan.strategy = search.best.strategy
    plan.cost = search.best.cost


cdef inline KeptPlan* kept_plan(
    PlanCache* cache, Draft* draft, const Job* job, const Machine* machine, Py_ssize_t edition, const Strategy* forced
) noexcept nogil:
    """Count one use of a job, and return its entry with a plan that is ready to run.

    The entry is valid until the next call on this cache. `edition` must change whenever the machine or `forced` does.
    """
    cdef KeptPlan* entry = entry_for(cache, job, edition, True)
    cdef size_t list_size = listed_count(job) * sizeof(Py_ssize_t)
    cdef bint has_new_list = entry.uses and entry.plan.holds_list and memcmp(entry.listed, job.listed, list_size)
    # A list holds either a gather's offsets or, with `lists_arrays`, the addresses of a join's parts. New offsets can
    # change the costs, so planning starts again. New addresses only need the plan's tables to be rebuilt.
    if has_new_list and not job.lists_arrays:
        forget_uses(entry)
    entry.uses += 1
    if entry.uses >= entry.next_review and not is_open(&entry.contest):
        review(entry, draft, job, machine, INFINITY if forced != NULL or cache.is_thorough else entry.uses, forced)
    elif has_new_list or not is_same_strategy(contender(&entry.contest), entry.plan.strategy):
        start_search(&draft.search, entry.searched_uses, NULL)
        draft.search.best.strategy = contender(&entry.contest)
        draft.search.is_decided = True
        search_and_build(&entry.plan, draft, job, machine)
        if entry.plan.cost == ILLEGAL:  # The strategy was legal for the old list, but is not for the new one.
            review(entry, draft, job, machine, entry.searched_uses, forced)
    else:
        return entry
    if entry.plan.holds_list:
        memcpy(entry.listed, job.listed, list_size)
    return entry


cdef inline void review(
    KeptPlan* entry, Draft* draft, const Job* job, const Machine* machine, double uses, const Strategy* forced
) noexcept nogil:
    """Search again for an entry's plan, and start a contest if the search was complete.

    The winner of the last contest keeps the job, whatever the estimates say, until a rival beats it.
    """
    cdef bint was_contested = entry.is_contested
    make_plan(&entry.plan, draft, job, machine, uses, &entry.contest.holder if was_contested else forced)
    entry.searched_uses = uses
    entry.next_review = entry.uses * machine.review_factor
    entry.is_contested = not (draft.search.is_cut_short or draft.search.was_hasty) and forced == NULL
    if entry.is_contested and entry.plan.cost != ILLEGAL:
        start_contest(&entry.contest, &draft.search, machine, may_prefetch(&entry.plan, draft))
    else:
        skip_contest(&entry.contest, entry.plan.strategy)
    # A small job that keeps coming is likely to find its data in the caches. A contest may turn prefetch on again.
    if entry.uses > 1 and not was_contested and draft.distances[TARGET] == NEAR and has_prefetches(&entry.plan):
        entry.contest.switches |= NO_PREFETCH
    if forced != NULL:
        entry.next_review = PY_SSIZE_T_MAX


cdef inline bint may_prefetch(const Plan* plan, const Draft* draft) noexcept nogil:
    """Return whether running a plan may prefetch, in which case a contest also tries the plan without prefetch."""
    if plan.strategy.kernel == PIECES:
        return True
    return draft.distances[SOURCE] == FAR or has_prefetches(plan) or prefetches_picks(plan)


cdef inline void forget_uses(KeptPlan* entry) noexcept nogil:
    """Reset an entry, so that its next use plans the job as a new one."""
    entry.uses = 0
    entry.next_review = 1
    entry.is_contested = False
    skip_contest(&entry.contest, entry.plan.strategy)


cdef inline KeptPlan* entry_for(PlanCache* cache, const Job* job, Py_ssize_t edition, bint adds) noexcept nogil:
    """Return a job's entry. On a miss, reuse the oldest entry if `adds` is set, or else return NULL."""
    cdef Py_ssize_t key[KEY_WORDS]
    cdef Py_ssize_t size = write_key(key, job, edition)
    cdef size_t digest = 0
    for i in range(size):
        digest += <size_t>key[i] * (0x9E3779B97F4A7C15ULL + 2 * i * i)  # Each word has its own odd multiplier.
    if size:
        for slot in range(KEPT_PLANS):
            if cache.hashes[slot] == digest and cache.entries[slot].key_size == size:
                if not memcmp(cache.entries[slot].key, key, size * sizeof(Py_ssize_t)):
                    return &cache.entries[slot]
    if not adds:
        return NULL
    entry = &cache.entries[cache.oldest]
    cache.hashes[cache.oldest] = digest
    cache.oldest = (cache.oldest + 1) % KEPT_PLANS
    memcpy(entry.key, key, size * sizeof(Py_ssize_t))
    entry.key_size = size
    forget_uses(entry)
    return entry


cdef inline Py_ssize_t listed_count(const Job* job) noexcept nogil:
    """Return the number of offsets in a job's list, or 0 if it has none."""
    if job.listed == NULL:
        return 0
    for dim in range(job.loops.ndim):
        if is_listed(&job.loops, dim):
            return job.loops.dims[dim].extent
    return 0


cdef inline Py_ssize_t write_key(Py_ssize_t* key, const Job* job, Py_ssize_t edition) noexcept nogil:
    """Write down all that planners read of a job, except its list. Return the count of words, or 0 if too many."""
    cdef const Loops* loops = &job.loops
    cdef Py_ssize_t row = 1 + loops.operands
    cdef Py_ssize_t size = KEY_HEAD_WORDS
    cdef Py_ssize_t word = sizeof(Py_ssize_t)
    if size + KEY_RECIPE_WORDS + (loops.ndim + KEY_SPARE_ROWS) * row > KEY_WORDS:
        return 0
    key[0] = edition
    key[1] = job.width
    key[2] = job.target_width
    key[3] = job.footprint
    key[4] = loops.ndim << 8 | loops.operands
    key[5] = job.kind << 2 | job.converts << 1 | job.lists_arrays
    key[6] = <Py_ssize_t>job.pieces_cost
    for dim in range(loops.ndim):
        key[size] = loops.dims[dim].extent
        for operand in range(loops.operands):
            key[size + 1 + operand] = loops.dims[dim].step[operand]
        size += row
    if job.converts:
        key[size] = format_key(&job.recipe.source)
        key[size + 1] = format_key(&job.recipe.target)
        key[size + 2] = job.recipe.replaces_nan << 16 | job.recipe.scale_width << 8 | job.recipe.rule
        key[size + 3] = job.recipe.nan | job.recipe.bounds  # No rule uses both fields, so they share a word.
        size += KEY_RECIPE_WORDS
    if job.kind == JOIN:
        size += add_to_key(key + size, &job.joined, row * word)
        size += add_to_key(key + size, job.extents, (loops.operands - SOURCE) * word)
    elif job.kind != COPY:
        size += add_to_key(key + size, job.terms, (loops.operands - INDICES) * sizeof(IndexTerm))
    return size


cdef inline Py_ssize_t add_to_key(Py_ssize_t* key, const void* data, size_t size) noexcept nogil:
    """Copy `size` bytes into a key, and return how many words they fill."""
    memcpy(key, data, size)
    return size // sizeof(Py_ssize_t)


cdef inline Py_ssize_t format_key(const Format* format) noexcept nogil:
    """Pack the fields that tell number formats apart into one word."""
    cdef Py_ssize_t key = <Py_ssize_t>format.largest << 32 | (format.bias & 0xFF) << 23 | format.mantissa << 16
    return key | format.bits << 8 | format.storage << 2 | format.is_signed << 1 | format.is_swapped
