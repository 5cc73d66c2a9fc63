# Estimates are often a tenth off, and more on a CPU that the costs were not fitted on. So as a job is repeated, the
# strategies that came close take turns with the one that holds it, and one that is quicker every time takes over.
# Threads and prefetch are tried in the same way: their gain hangs on where the cores and the data happen to be.

from libc.math cimport INFINITY

from stridekit._engine.plan.drafts cimport Offer, Search, differ_in_tiles_alone, is_same_strategy
from stridekit._engine.plan.machine cimport Machine
from stridekit._engine.plan.plans cimport Strategy


cdef enum:
    MOST_RIVALS = 32
    RIVAL_RUNS = 2  # In a duel. The first finds the caches as the holder left them.
    WINS_NEEDED = 3

cdef enum:  # Switches, with which a plan runs otherwise than it says.
    NO_THREADS = 1
    NO_PREFETCH = 2

cdef struct Rival:
    Strategy strategy
    int flipped  # If this is a switch, the rival is the holder with it flipped.

cdef struct Contest:
    Strategy holder
    int switches
    Rival rivals[MOST_RIVALS]  # Those before `rival` have lost.
    int rival, rival_count
    int duels, wins
    int runs_left  # In this duel. The last ones are the rival's.
    double holder_time, rival_time  # The least since this rival came up, and the least in this duel.
    double credit  # The seconds that rivals may still lose.


cdef inline void skip_contest(Contest* contest, Strategy holder) noexcept nogil:
    contest.holder, contest.switches, contest.rival, contest.rival_count = holder, 0, 0, 0


cdef inline void start_contest(Contest* contest, Search* search, const Machine* machine, bint fetches) noexcept nogil:
    """The cheapest offers come first, but not one kernel on all its tiles before the next. It spoils their costs."""
    cdef double most = cheapest_offer(search).cost * machine.rival_factor
    contest.holder, contest.rival, contest.rival_count = search.best.strategy, 0, 0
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
                search.offers[number].cost *= 1.1
        best.cost = INFINITY
        if not is_same_strategy(best.strategy, contest.holder):
            add_rival(contest, best.strategy, 0)
    contest.duels, contest.wins, contest.credit, contest.holder_time = 0, 0, 0, INFINITY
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
    return contest.rival < contest.rival_count


cdef inline bint is_rivals_turn(const Contest* contest) noexcept nogil:
    return is_open(contest) and contest.runs_left <= RIVAL_RUNS


cdef inline Strategy contender(const Contest* contest) noexcept nogil:
    """The one that is to run next."""
    if is_rivals_turn(contest) and not contest.rivals[contest.rival].flipped:
        return contest.rivals[contest.rival].strategy
    return contest.holder


cdef inline int switches_of(const Contest* contest) noexcept nogil:
    """For the next run."""
    return contest.switches ^ (contest.rivals[contest.rival].flipped if is_rivals_turn(contest) else 0)


cdef inline void start_duel(Contest* contest) noexcept nogil:
    """Their lengths vary, so that no rhythm of the caller's always favours one side."""
    contest.runs_left, contest.rival_time = 2 * RIVAL_RUNS + (contest.duels + 2) % 3, INFINITY
    contest.duels += 1


cdef inline void note_time(Contest* contest, double seconds, const Machine* machine) noexcept nogil:
    """That of the contender. Other programs only ever add to a time, so the least ones count."""
    contest.runs_left -= 1
    if contest.runs_left >= RIVAL_RUNS:
        contest.holder_time = min(contest.holder_time, seconds)
        contest.credit += seconds * machine.contest_share
        contest.runs_left += contest.runs_left == RIVAL_RUNS and contest.credit < 0
        return
    contest.rival_time = min(contest.rival_time, seconds)
    contest.credit -= min(seconds - contest.holder_time, machine.rival_factor * contest.holder_time)
    if contest.runs_left == 0:
        end_duel(contest, contest.rival_time < machine.winning_share * contest.holder_time)


cdef inline void end_duel(Contest* contest, bint rival_wins) noexcept nogil:
    contest.wins = contest.wins + 1 if rival_wins else 0
    if contest.wins == WINS_NEEDED:
        contest.holder, contest.switches, contest.wins = contender(contest), switches_of(contest), 0
    if contest.wins == 0:
        contest.rival, contest.holder_time = contest.rival + 1, INFINITY
    start_duel(contest)
