"""Large values that need a cast or another order are converted a portion at a time."""

import contextlib
import tracemalloc

import numpy as np
import pytest

import stridekit as sk
from stridekit.backends.table import view_of
from stridekit.ops._support.portions import portions

ROWS, COLUMNS = 1500, 700
MOST_EXTRA_BYTES = 2 << 20


def extra_bytes(call):
    """Return the result of a call, and its peak memory beyond the result's."""
    tracemalloc.start()
    try:
        result = call()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return result, peak - kept


def table(dtype, order="C", shape=(ROWS, COLUMNS), seed=0):
    return np.random.default_rng(seed).integers(0, 100, shape).astype(dtype, order=order)


@pytest.mark.parametrize("seed", range(40))
def test_portions_cover_each_element_once_and_keep_the_order_that_is_asked_for(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 9, rng.integers(1, 5)))
    ordered = [dim for dim in range(len(shape)) if rng.random() < 0.5]
    size = int(rng.integers(1, 40))
    turns = np.zeros(shape, int, order=rng.choice(["C", "F"]))
    for turn, (view,) in enumerate(portions([view_of(turns)], size, ordered), 1):
        assert 0 < view.count() <= size and not view.numpy().any()
        view.numpy()[...] = turn
    assert turns.all()
    free = [dim for dim in range(len(shape)) if dim not in ordered]
    lanes = turns.transpose(free + ordered).reshape(-1, np.prod([shape[dim] for dim in ordered], dtype=int))
    assert (np.diff(lanes) >= 0).all()


WHERE_INPUTS = {
    "both are cast": lambda: (table(bool), table("i4"), table("f4", seed=1)),
    "one is transposed": lambda: (table(bool), table("f8", "F"), table("f8", seed=1)),
    "all are transposed": lambda: (table(bool, "F"), table("i4", "F"), table("f4", "F", seed=1)),
    "the condition is cast": lambda: (table("f8", shape=(4 * ROWS, COLUMNS)), 1, np.int8(2)),
    "one is a row": lambda: (table(bool), table(">f4"), table("i8", shape=COLUMNS)),
}


@pytest.mark.parametrize("inputs", WHERE_INPUTS)
def test_where_needs_no_second_array(inputs):
    arguments = WHERE_INPUTS[inputs]()
    expected = np.where(*arguments)
    for function in (sk.where, sk.accelerate()(np.where)):
        result, extra = extra_bytes(lambda function=function: function(*arguments))
        assert np.array_equal(result, expected) and extra < MOST_EXTRA_BYTES


REPEATED_ROWS = np.random.default_rng(2).integers(0, 900, ROWS)
MASK = table("u1", seed=3) < 70
KEYS = {
    "rows": REPEATED_ROWS,
    "rows in two dims": REPEATED_ROWS.reshape(3, -1),
    "columns": np.s_[:, REPEATED_ROWS[:500] % COLUMNS],
    "elements": (table("i8", seed=4), table("i8", seed=5)),
    "mask": MASK,
    "mask of rows": MASK[:, 0],
}


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "F"), (">i2", "F")])
def test_a_write_needs_no_copy_of_its_values(key, dtype, order):
    key = KEYS[key]
    expected = table("f8")
    values = table(dtype, order, expected[key].shape, seed=6)
    expected[key] = values.astype("f8", order="C")
    for write in (sk.assign, sk.accelerate()(np.ndarray.__setitem__)):
        target = table("f8")
        _, extra = extra_bytes(lambda write=write, target=target: write(target, key, values))
        assert np.array_equal(target, expected) and extra < MOST_EXTRA_BYTES


@pytest.mark.parametrize("dim", [0, 1])
def test_the_ops_that_write_along_a_dim_need_no_copy_of_their_values(dim, engine):
    values = table("f4", "F", seed=7)
    indices = table("i8", seed=8)
    expected = table("f8")
    target = expected.copy()
    np.put_along_axis(expected, indices, values.astype("f8", order="C"), dim)
    _, extra = extra_bytes(lambda: sk.scatter(target, dim, indices, values, out=target))
    assert np.array_equal(target, expected) and extra < 3 * MOST_EXTRA_BYTES
    slices = REPEATED_ROWS[: values.shape[dim]] % 600
    expected[(slice(None),) * dim + (slices,)] = values.astype("f8", order="C")
    _, extra = extra_bytes(lambda: sk.index_copy(target, dim, slices, values, out=target))
    assert np.array_equal(target, expected) and extra < 3 * MOST_EXTRA_BYTES


@pytest.mark.parametrize("distance", [0, 1, 8, 16, 31, 32, 255, 256, 4095])
@pytest.mark.parametrize("size", [6144, 6145, 6208, 70_001, 600_000])
def test_runs_are_copied_whole_however_far_apart_they_lie_in_their_pages(distance, size, engine):
    memory = np.random.default_rng(size).integers(0, 256, 2 * size + 3 * 4096, "u1")
    start = (size // 4096 + 1) * 4096 + distance
    expected = memory.copy()
    expected[start : start + size] = memory[:size]
    sk.copy(memory[:size], out=memory[start : start + size])
    assert np.array_equal(memory, expected)


@pytest.mark.parametrize("write", ["a[rows] = v", "a[a >= 0] = v.ravel()", "np.put_along_axis(a, indices, v, 1)"])
@pytest.mark.parametrize("dtype", ["i2", "f2"])
def test_a_fault_in_a_late_portion_gives_numpys_values_and_warnings(write, dtype):
    values = table("f8")
    values[-1, -3:] = np.nan, 1e30, -70000
    indices = np.broadcast_to(np.arange(COLUMNS), values.shape).copy()
    outcomes = []
    for context in (contextlib.nullcontext(), sk.accelerate()):
        target = table(dtype)
        with context, pytest.warns(RuntimeWarning) as caught:
            exec(write, {"np": np, "a": target, "v": values, "rows": np.arange(ROWS), "indices": indices})
        outcomes.append((target.tobytes(), [str(warning.message) for warning in caught]))
    assert outcomes[0] == outcomes[1]
