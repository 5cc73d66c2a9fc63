"""`explain` shows a call's plan and does nothing, and a kept plan serves only the job that it was made for."""

import numpy as np
import pytest
from oracles import assert_same
from samples import MOVES, SHAPE, each, move

import stridekit as sk
from stridekit import _explain
from stridekit._engine import control


@pytest.mark.parametrize("dtype", ["i4", object])
@pytest.mark.parametrize("op", MOVES)
def test_nothing_is_written(op, dtype):
    x = np.arange(np.prod(SHAPE)).reshape(SHAPE).astype(dtype)
    out = move(op, x)
    for array in each(out):
        array[...] = -1
    explanation = _explain.explained(lambda: move(op, x, out=out), control.current_machine())
    assert all((array == -1).all() for array in each(out))
    assert ("numpy" in [job.kernel for job in explanation.jobs]) == (dtype is object)
    assert not any((array == -1).any() for array in each(move(op, x, out=out)))


def test_it_prints_a_few_lines():
    text = repr(sk.explain("to_copy", np.empty((3, 3000), "u1").T, "f4"))
    assert [line.split()[0] for line in text.splitlines()] == ["loops", "kernel", "stages", "tiles", "threads", "store"]
    assert "3000×(12, 1) 3×(4, 3000)" in text and "convert" in text


def test_a_call_may_have_several_jobs_or_none():
    plan = sk.Reorder(sk.Layout("Cn8c", n=900, c=20), sk.Layout("nc", n=900, c=20), "f4")
    explanation = sk.explain(plan, np.empty((3, 900, 8), "f4"))
    assert len(explanation.jobs) == 2 and explanation.cycles == max(job.cycles for job in explanation.jobs)
    assert repr(explanation).startswith("job 1\n  loops")
    assert sk.explain(sk.copy, np.empty(0)).kernel == "none"


def test_a_bad_call_is_refused_and_later_ones_run():
    with pytest.raises(ValueError, match="permute_copy: dims"):
        sk.explain(sk.permute_copy, np.ones((2, 3)), (0, 0))
    with pytest.raises(TypeError, match="one of stridekit's ops"):
        sk.explain(np.copyto, np.ones(3), 0)
    with pytest.raises(TypeError, match="on 'meta'"):
        sk.explain(sk.cat, [sk.empty(3, backend="meta")])
    with pytest.raises(ValueError, match="backend is 'meta'"):
        sk.explain(sk.to_copy, np.ones(3), backend="meta")
    assert sk.copy([1, 2]).tolist() == [1, 2]


def test_kept_plans_are_reviewed_and_replaced(engine):
    """More jobs than a thread keeps plans for, which differ in one respect each, and some of them many times."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, (300, 40), "i2")
    calls = [(sk.to_copy, (x.T, dtype), x.T.astype(dtype)) for dtype in ("f2", ">f2", "bfloat16", "u2", "f4", "i4")]
    calls += [(sk.copy, (x[::step].T,), x[::step].T) for step in (1, -1, 2, -2)]
    for _ in range(4):
        picks, parts = rng.integers(0, 40, 30), [column.copy() for column in rng.permutation(x.reshape(3, -1))]
        calls += [(sk.index_select, (np.tile(x, (3, 1)), 1, picks), np.tile(x, (3, 1))[:, picks])]
        calls += [(sk.stack, (parts * 2, 1), np.stack(parts * 2, 1))]
    for number in [*rng.integers(0, len(calls), 200), *[0, 6, 10] * 70]:
        op, arguments, expected = calls[number]
        assert_same(op(*arguments), expected)


def test_a_reorder_keeps_its_own_plans():
    plan = sk.Reorder(sk.Layout("nc", n=900, c=20), sk.Layout("cn", n=900, c=20), "f4")
    x = np.arange(18000, dtype="f4").reshape(900, 20)
    for source, kept in ((x, 1), (x, 1), (x[::-1], 2), (x, 2)):
        assert_same(plan(source), source.T)
        for rows in range(800, 830):
            sk.copy(x[:rows].T)
        assert len(plan._plans) == kept
