"""Strategies take turns at a repeated job. No test here hangs on which is quicker: the machine fixes who wins."""

import contextlib
import functools
import threading

import numpy as np
import pytest

import stridekit as sk
from stridekit import _explain
from stridekit._engine import control

EAGER = {"planning_share": 1e9, "thorough_bytes": 0, "contest_share": 1e9}
RIVALS_WIN, RIVALS_LOSE = EAGER | {"winning_share": 1e9}, EAGER | {"winning_share": 0}
rng = np.random.default_rng(0)


@contextlib.contextmanager
def machine_with(changes):
    before, threads = control.current_machine(), sk.get_num_threads()
    control.use_machine(before | changes)
    sk.set_num_threads(2)
    try:
        yield
    finally:
        control.use_machine(before)
        sk.set_num_threads(threads)


def values(*shape, dtype="f4"):
    return rng.integers(0, 120, shape).astype(dtype)


def estimated(op, *args):
    return _explain.explained(functools.partial(op, *args), control.current_machine())


def stacks():
    arrays = [values(90, 70, dtype="u2") for _ in range(12)]
    return lambda: ([arrays[number] for number in rng.permutation(12)[:5]], -1)


def same(*args):
    return lambda: args


def columns(dtype):
    table, indices = values(400, 40, dtype=dtype), rng.integers(0, 40, (3, 30))
    return lambda: (table, 1, indices[rng.choice(3, p=[0.96, 0.02, 0.02])])


JOBS = {
    "transpose": (sk.permute_copy, np.transpose, same(values(9, 77, 41), (2, 0, 1))),
    "cast": (sk.to_copy, lambda x, dtype: x.astype(dtype), same(values(150, 130).T, "f2")),
    "arrays that change": (sk.stack, np.stack, stacks()),
    "unlike parts": (sk.cat, np.concatenate, same([values(3000, n) for n in (3, 1, 6)], 1)),
    "groups of parts": (sk.cat, np.concatenate, same([values(700, n % 3 + 1) for n in range(40)], 1)),
    "indices that change": (sk.index_select, lambda x, dim, index: x.take(index, dim), columns("u1")),
    "rows": (sk.index_select, lambda x, dim, index: x[index], same(values(500, 20), 0, rng.integers(0, 500, 900))),
}


@pytest.mark.parametrize("changes", [RIVALS_WIN, RIVALS_LOSE], ids=["rivals win", "rivals lose"])
@pytest.mark.parametrize("name", JOBS)
def test_every_turn_gives_the_right_result(name, changes):
    op, oracle, arguments = JOBS[name]
    with machine_with(changes):
        for _ in range(600):
            args = arguments()
            expected = oracle(*args)
            assert np.array_equal(op(*args, out=np.full(expected.shape, 127, expected.dtype)), expected)


def holders(op, args, calls):
    found = []
    for _ in range(calls):
        op(*args)
        found.append(sk.explain(op, *args).strategy)
    return list(dict.fromkeys(found))


def test_a_quicker_rival_takes_over_and_explain_shows_it():
    args = values(9, 77, 41), (2, 0, 1)
    with machine_with(RIVALS_WIN | {"rival_factor": 2}):
        first, *rivals = holders(sk.permute_copy, args, 100)
        plan = estimated(sk.permute_copy, *args)
        assert first == plan.strategy
        assert len(rivals) >= 3
        assert all(plan.strategies[rival] <= 2 * plan.cycles for rival in rivals)

        seen = []
        other = threading.Thread(target=lambda: seen.append(sk.explain(sk.permute_copy, *args).strategy))
        other.start()
        other.join()
        assert seen == [first]


@pytest.mark.parametrize("changes", [RIVALS_LOSE, RIVALS_WIN | {"rival_factor": 0}])
def test_else_the_estimate_stands(changes):
    args = values(9, 77, 41), (2, 0, 1)
    with machine_with(changes):
        assert holders(sk.permute_copy, args, 100) == [estimated(sk.permute_copy, *args).strategy]


@pytest.mark.parametrize(("wake_cycles", "threads"), [(1e12, 1), (0, 2)])
def test_a_short_job_leaves_the_threads_if_it_is_quicker_alone(wake_cycles, threads):
    args = values(300, 200), (1, 0)
    with machine_with(RIVALS_WIN | {"thread_cycles": 0, "task_cycles": 1, "wake_cycles": wake_cycles}):
        assert sk.explain(sk.permute_copy, *args).threads == 2
        holders(sk.permute_copy, args, 40)
        assert sk.explain(sk.permute_copy, *args).threads == threads


@pytest.mark.parametrize(("changes", "prefetches"), [(RIVALS_WIN, True), (RIVALS_LOSE, False)])
def test_a_small_job_that_repeats_prefetches_only_if_that_is_quicker(changes, prefetches):
    x = values(300, 250, dtype="u4").T
    later_contest = {"least_search_cycles": 4 * EAGER["planning_share"] * estimated(sk.copy, x).cycles}
    with machine_with(changes | later_contest | {"rival_factor": 0, "thread_cycles": 1e12}):
        assert sk.explain(sk.copy, x).prefetches
        for _ in range(30):
            assert np.array_equal(sk.copy(x), x)
        assert sk.explain(sk.copy, x).prefetches == prefetches


@pytest.mark.parametrize(("changes", "prefetches"), [(RIVALS_WIN, False), (RIVALS_LOSE, True)])
def test_a_large_job_leaves_the_prefetch_if_it_is_quicker_without(changes, prefetches):
    x = values(900_000, dtype="u1")[::3]
    streaming = {"far_bytes": 0, "stream_bytes": 0, "stream_tiles_bytes": 0, "streams": True}
    with machine_with(changes | streaming | {"rival_factor": 0, "thread_cycles": 1e12}):
        assert sk.explain(sk.copy, x).prefetches
        for _ in range(18):
            assert np.array_equal(sk.copy(x), x)
        assert sk.explain(sk.copy, x).prefetches == prefetches


@pytest.mark.parametrize(("changes", "prefetches"), [(RIVALS_WIN, False), (RIVALS_LOSE, True)])
def test_so_does_a_gather_whose_tables_are_in_the_last_cache(changes, prefetches):
    x, index = values(100, 500), rng.integers(0, 500, (100, 400))
    with machine_with(changes | {"shared_bytes": 0, "rival_factor": 0, "thread_cycles": 1e12}):
        assert sk.explain(sk.gather, x, 1, index).prefetches
        for _ in range(18):
            assert np.array_equal(sk.gather(x, 1, index), np.take_along_axis(x, index, 1))
        assert sk.explain(sk.gather, x, 1, index).prefetches == prefetches
