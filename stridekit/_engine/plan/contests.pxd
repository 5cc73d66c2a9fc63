# Contests, which time the best strategies for a job that is repeated.
#
# Estimates are often a tenth off, and more on a CPU that the costs were not fitted on. So each strategy that came close
# becomes a "rival", and fights duels with the "holder", the strategy that has the job. Every run is a real call:
#
#     calls     H H H H R R   H H R R   H H H R R   ...       H is the holder, and R is the rival.
#               one duel      another   a third
#
# A rival that wins `wins_needed` duels in a row becomes the holder. One that loses a duel makes way for the next rival.
# Running without threads or without prefetch is tried in the same way, since the gain from threads and prefetch
# depends on where the cores and the data happen to be.

from libc.math cimport INFINITY

from stridekit._engine.plan.drafts cimport Offer, Search, differ_in_tiles_alone, is_same_strategy
from stridekit._engine.plan.machine cimport Machine
from stridekit._engine.plan.plans cimport Strategy


cdef enum:
    MOST_RIVALS = 32
    RIVAL_RUNS = 2  # A rival runs twice in each duel, because its first run finds the caches as the holder left them.

cdef enum:  # Each "switch" is a bit that turns off something that a plan would otherwise use.
    NO_THREADS = 1
    NO_PREFETCH = 2

cdef struct Rival:
    Strategy strategy  # The rival runs this strategy, unless `flipped` is set.
    int flipped  # If this is not 0, the rival is the present holder with this switch flipped.

cdef struct Contest:
    Strategy holder  # This strategy runs the job, except when it is a rival's turn.
    int switches  # The holder runs with these switches.
    Rival rivals[MOST_RIVALS]  # The rivals take on the holder in this order.
    int rival  # This is the position of the present rival. Those before it have had their turn.
    int rival_count  # This many entries of `rivals` are in use.
    int duels  # This many duels have begun in this contest.
    int wins  # The present rival has won this many duels in a row.
    int runs_left  # The present duel has this many runs left. The last RIVAL_RUNS of them are the rival's.
    double holder_time  # This is the holder's least time, in seconds, since the present rival came up.
    double rival_time  # This is the rival's least time, in seconds, in the present duel.
    double credit  # The rivals may still waste this many seconds. Each run of the holder adds to this budget.


cdef inline void skip_contest(Contest* contest, Strategy holder) noexcept nogil:
    """Give the job to `holder`, with no rivals and no switches."""
    contest.holder = holder
    contest.switches = 0
    contest.rival = 0
    contest.rival_count = 0


cdef inline void start_contest(Contest* contest, Search* search, const Machine* machine, bint fetches) noexcept nogil:
    """Start a contest between a search's winner and its other cheap offers. This overwrites the offers' costs.

    The cheapest offers come first. But choosing one raises the costs of the offers that differ from it only in their
    tiles, so that different kernels get an early turn. `fetches` says whether to try the holder without prefetch.
    """
    cdef double most = cheapest_offer(search).cost * machine.rival_factor
    contest.holder = search.best.strategy
    contest.rival = 0
    contest.rival_count = 0
    if machine.thread_cycles <= search.best.cost < machine.wake_cycles or contest.switches & NO_THREADS:
        add_rival(contest, contest.holder, NO_THREADS)
    if fetches:
        add_rival(contest, contest.holder, NO_PREFETCH)
    while contest.rival_count < MOST_RIVALS:
        best = cheapest_offer(search)
        if best.cost > most:
            break
        for number in range(search.offer_count):
            if differ_in_tiles_alone(search.offers[number].strategy, best.strategy):
                search.offers[number].cost *= machine.similar_rival_factor
        best.cost = INFINITY
        if not is_same_strategy(best.strategy, contest.holder):
            add_rival(contest, best.strategy, 0)
    contest.duels = 0
    contest.wins = 0
    contest.credit = 0
    contest.holder_time = INFINITY
    start_duel(contest)


cdef inline void add_rival(Contest* contest, Strategy strategy, int flipped) noexcept nogil:
    contest.rivals[contest.rival_count] = Rival(strategy, flipped)
    contest.rival_count += 1


cdef inline Offer* cheapest_offer(Search* search) noexcept nogil:
    cdef Offer* best = search.offers
    for number in range(search.offer_count):
        if search.offers[number].cost < best.cost:
            best = &search.offers[number]
    return best


cdef inline bint is_open(const Contest* contest) noexcept nogil:
    """Return whether a contest still has a rival to try."""
    return contest.rival < contest.rival_count


cdef inline bint is_rivals_turn(const Contest* contest) noexcept nogil:
    return is_open(contest) and contest.runs_left <= RIVAL_RUNS


cdef inline Strategy contender(const Contest* contest) noexcept nogil:
    """Return the strategy that is to run next."""
    if is_rivals_turn(contest) and not contest.rivals[contest.rival].flipped:
        return contest.rivals[contest.rival].strategy
    return contest.holder


cdef inline int switches_of(const Contest* contest) noexcept nogil:
    """Return the switches that the next run is to have."""
    return contest.switches ^ (contest.rivals[contest.rival].flipped if is_rivals_turn(contest) else 0)


cdef inline void start_duel(Contest* contest) noexcept nogil:
    """Begin a duel. The holder's count of runs varies, so that a periodic caller cannot always favour one side."""
    contest.runs_left = 2 * RIVAL_RUNS + (contest.duels + 2) % 3
    contest.rival_time = INFINITY
    contest.duels += 1


cdef inline void note_time(Contest* contest, double seconds, const Machine* machine) noexcept nogil:
    """Record how long the contender's run took, and end the duel after its last run.

    Only each side's least time counts, because other programs can only add to a time.
    """
    contest.runs_left -= 1
    if contest.runs_left >= RIVAL_RUNS:
        contest.holder_time = min(contest.holder_time, seconds)
        contest.credit += seconds * machine.contest_share
        if contest.runs_left == RIVAL_RUNS and contest.credit < 0:  # The rival must wait until there is credit again.
            contest.runs_left += 1
        return
    contest.rival_time = min(contest.rival_time, seconds)
    contest.credit -= min(seconds - contest.holder_time, machine.rival_factor * contest.holder_time)
    if contest.runs_left == 0:
        end_duel(contest, machine, contest.rival_time < machine.winning_share * contest.holder_time)


cdef inline void end_duel(Contest* contest, const Machine* machine, bint rival_wins) noexcept nogil:
    """Count a duel's result, and start the next duel. The next rival comes up if this one has lost or taken over."""
    contest.wins = contest.wins + 1 if rival_wins else 0
    if contest.wins == machine.wins_needed:
        contest.holder = contender(contest)
        contest.switches = switches_of(contest)
        contest.wins = 0
    if contest.wins == 0:
        contest.rival += 1
        contest.holder_time = INFINITY
    start_duel(contest)
