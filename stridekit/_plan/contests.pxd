# Estimates are often a tenth off, and more on a CPU that the costs were not fitted on. So as a job is repeated, the
# strategies that came close take turns with the one that holds it, and one that is quicker every time takes over.
# What threads gain on a short job hangs on how far apart the cores are, so that is timed in the same way.

from libc.math cimport INFINITY

from stridekit._plan.drafts cimport Offer, Search, differ_in_tiles_alone, is_same_strategy
from stridekit._plan.machine cimport Machine
from stridekit._plan.plans cimport Strategy


cdef enum:
    MOST_RIVALS = 32
    RIVAL_RUNS = 2  # In a duel. The first finds the caches as the holder left them.
    WINS_NEEDED = 3
    THREADS = -1  # The rival that is the holder itself, with threads if that is alone, and else without.

cdef struct Contest:
    Strategy holder
    bint is_alone
    Strategy rivals[MOST_RIVALS]  # Those before `rival` have lost.
    int rival, rival_count
    int duels, wins
    int runs_left  # In this duel. The last ones are the rival's.
    double holder_time, rival_time  # The least since this rival came up, and the least in this duel.
    double credit  # The seconds that rivals may still lose.


cdef inline void skip_contest(Contest* contest, Strategy holder) noexcept nogil:
    contest.holder, contest.is_alone, contest.rival, contest.rival_count = holder, False, 0, 0


cdef inline void start_contest(Contest* contest, Search* search, const Machine* machine) noexcept nogil:
    """The cheapest offers come first, but not one kernel on all its tiles before the next. It spoils their costs."""
    cdef double most = cheapest_offer(search).cost * machine.rival_factor
    cdef bint is_short = machine.thread_cycles <= search.best.cost < machine.wake_cycles
    contest.holder, contest.rival, contest.rival_count = search.best.strategy, THREADS if is_short else 0, 0
    contest.is_alone &= is_short
    while contest.rival_count < MOST_RIVALS:
        best = cheapest_offer(search)
        if best.cost > most:
            break
        for number in range(search.offer_count):
            if differ_in_tiles_alone(search.offers[number].strategy, best.strategy):
                search.offers[number].cost *= 1.1
        best.cost = INFINITY
        if not is_same_strategy(best.strategy, contest.holder):
            contest.rivals[contest.rival_count] = best.strategy
            contest.rival_count += 1
    contest.duels, contest.wins, contest.credit, contest.holder_time = 0, 0, 0, INFINITY
    start_duel(contest)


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
    return contest.rivals[contest.rival] if is_rivals_turn(contest) and contest.rival != THREADS else contest.holder


cdef inline bint runs_alone(const Contest* contest) noexcept nogil:
    return contest.is_alone != (is_rivals_turn(contest) and contest.rival == THREADS)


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
        contest.holder, contest.is_alone, contest.wins = contender(contest), runs_alone(contest), 0
    if contest.wins == 0:
        contest.rival, contest.holder_time = contest.rival + 1, INFINITY
    start_duel(contest)
