"""Keys, writes in place and masks, beyond what the random calls draw."""

import mmap
import tracemalloc

import numpy as np
import oracles
import pytest
from calls import CALLS
from draws import Draw

import stridekit as sk

X = np.arange(24).reshape(2, 3, 4)


class Two:
    def __index__(self):
        return 2

    def __repr__(self):
        return "Two()"


@pytest.mark.parametrize(
    "key",
    [
        *((), ..., None, True, False, np.True_, np.array(False), (True, 1, True), (False, [0]), [], [[]], range(2)),
        *(np.s_[:, Two()], np.s_[:, : Two()], np.s_[np.uint8(1), np.array(2)], np.s_[(0, 1), (2, 0)], [True, False]),
        *(np.s_[0, ..., [1]], np.s_[:, [0], ..., [1]], np.s_[:, [0], None, [1]], np.s_[:, 0, [1]], np.s_[[9], []]),
        *(np.zeros(0, bool), np.s_[:, X[0] > 4], np.s_[X[:, :, 0] > 4, [1]], np.s_[X[:, 0, 0] > 0, :, [0, 1]]),
    ],
    ids=repr,
)
def test_keys_mean_what_they_mean_to_numpy(key):
    oracles.assert_same(sk.index(X, key), np.array(X[key]))
    x, value = X.copy(), -np.array(X[key])
    assert sk.assign(x, key, value) is x
    oracles.assert_same(x, oracles.assign(X, key, value))


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (2, "key has the value 2, which is out of range; it must be from -2 to 1"),
        ((0, [0, -4]), r"key\[1\] has the value -4"),
        (([0, 1], slice(0), [0, 4]), r"key\[2\] has the value 4"),
        ((0, 0, 0, 0), r"key\[3\] is past the last dim"),
        ((..., 0, ...), r"key\[2\] is a second \.\.\."),
        ((0, 1.0), r"key\[1\] is 1.0"),
        ([0.5], r"key is \[0.5\]"),
        ([slice(1)], r"key is \[slice"),
        ("a", "key is 'a'"),
        ({0}, "key is {0}"),
        ((0, np.zeros(0)), r"key\[1\] has dtype float64"),
        (
            (0, np.ones((3, 5), bool)),
            r"key\[1\] is a mask of shape \(3, 5\), but the dims that it covers have \(3, 4\)",
        ),
        (([0, 1], [0, 1, 2]), r"key\[0\] \(2,\), key\[1\] \(3,\)"),
        ((0, slice(0.5)), r"key\[1\] is slice\(None, 0.5, None\)"),
        (slice(0, 1, 0), "step other than 0"),
        ((0, [[0], [0, 1]]), r"key\[1\] is not an array"),
        ((None,) * 62, "key gives 65 dims"),
    ],
)
@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_bad_key_gets_numpys_error_and_changes_nothing(key, message):
    with pytest.raises((IndexError, TypeError, ValueError, DeprecationWarning)) as numpys:
        X[key]
    kind, x = IndexError if numpys.type is DeprecationWarning else numpys.type, X.copy()  # Older NumPys only warn.
    with pytest.raises(kind, match=f"index: .*{message}"):
        sk.index(x, key)
    with pytest.raises(kind, match=f"assign: .*{message}"):
        sk.assign(x, key, -1)
    assert np.array_equal(x, X)


@pytest.mark.parametrize("op", ["index_copy", "scatter"])
def test_random_calls_in_place(op, engine, no_reports):
    for seed in range(100):
        d = Draw(seed)
        call = CALLS[op](d)
        x = d.holding(call.arguments["x"])
        assert getattr(sk, op)(**call.arguments | {"x": x, "out": x}) is x
        oracles.assert_same(x, call.expected, any_nan=call.converts)


@pytest.mark.parametrize("index_dtype", ["i8", "u4", ">i2"])
@pytest.mark.parametrize("row", [(), (3,), (20,), (700,)])
def test_the_last_of_repeated_indices_wins(row, index_dtype, engine):
    rng = np.random.default_rng(0)
    extent = 30_000 // (row[0] if row else 1)
    x, index = np.zeros((extent, *row), "i4"), rng.integers(extent, size=3 * extent).astype(index_dtype)
    source = rng.integers(2**31, size=(len(index), *row), dtype="i4")
    expected = oracles.assign(x, index, source)
    assert np.array_equal(sk.index_copy(x, 0, index, source), expected)
    pairs = sk.assign(x.reshape(2, -1, *row), np.divmod(index, extent // 2), source)
    assert np.array_equal(pairs.reshape(x.shape), expected)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda x: (np.s_[1:], x[:-1]),
        lambda x: (x, x[::-1]),
        lambda x: ((x[::2],), 7),
        lambda x: (x % 3 > 0, x[100:3100]),
        lambda x: (x.view(bool)[: len(x)], 0),
    ],
)
def test_keys_and_values_may_overlap_the_target(arguments, engine):
    x = np.random.default_rng(0).permutation(4500)
    expected = oracles.assign(x, *arguments(x.copy()))
    assert np.array_equal(sk.assign(x, *arguments(x)), expected)


@pytest.mark.parametrize("width", [*range(1, 18), 40])
def test_masks_of_every_width_and_density(width, engine):
    rng = np.random.default_rng(width)
    x, y = rng.integers(256, size=(2, 3001, width), dtype="u1")
    for share in (0.01, 0.5, 0.99):
        mask = rng.random(len(x)) < share
        assert np.array_equal(sk.index(x, mask), x[mask])
        assert np.array_equal(sk.where(mask[:, None], x, y), np.where(mask[:, None], x, y))
        assert np.array_equal(sk.assign(x.copy(), mask, y[mask]), np.where(mask[:, None], y, x))
        assert np.array_equal(sk.assign(x.copy(), mask, 9), np.where(mask[:, None], 9, x))


def test_where_of_transposed_inputs():
    x = np.arange(60_000).reshape(200, 300).T
    assert np.array_equal(sk.where(x % 3 > 0, x, x[:1]), np.where(x % 3 > 0, x, x[:1]))


def test_a_few_rows_cost_those_rows_alone():
    x = np.frombuffer(mmap.mmap(-1, 1 << 30, access=mmap.ACCESS_COPY), "f4").reshape(-1, 1024)
    rows, values = np.array([5, 200_000, -1]), np.ones((3, 1024), "f2")
    calls = [
        (sk.assign, (x, rows, values), {}),
        (sk.index_copy, (x, 0, rows, values), {"out": x}),
        (sk.scatter, (x, 0, rows[:, None].repeat(1024, 1), values), {"out": x}),
    ]
    for op, arguments, keywords in calls:
        jobs = sk.explain(op, *arguments, **keywords).jobs
        assert max(np.prod([extent for extent, _ in job.loops]) for job in jobs) == values.size
        x[rows] = 0
        tracemalloc.start()
        op(*arguments, **keywords)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1 << 17 and x[rows].all()


def test_explain_reports_the_jobs_and_writes_nothing():
    x, mask = np.zeros((1000, 3)), np.arange(1000) % 2 == 0
    for kernels, op, *arguments in (
        (["check", "place"], sk.assign, x, np.arange(500), np.ones(3)),
        (["count", "expand"], sk.assign, x, mask, np.ones((500, 3))),
        (["count", "compress"], sk.index, x, mask),
        (["select"], sk.where, mask[:, None], x, 1),
    ):
        assert [job.kernel for job in sk.explain(op, *arguments).jobs] == kernels
    assert sk.explain(sk.where, mask[:, None], 1, x, out=x).kernel and not x.any()


@pytest.mark.parametrize("dtype", [object, "T", "U4", "M8[s]"])
def test_dtypes_that_are_not_numbers(dtype):
    x = np.array([["2001", "2002"], ["2003", "2004"]], dtype)
    mask, listed = np.array([[True, False], [False, True]]), x.tolist()
    assert sk.index(x, mask).tolist() == [listed[0][0], listed[1][1]]
    assert sk.where(mask, x, x[::-1]).tolist() == [[listed[0][0], listed[1][1]]] * 2
    assert sk.index_copy(x, 0, [0, 0], x).tolist() == [listed[1]] * 2
    assert sk.assign(x, mask, x[0, 1]).tolist() == [[listed[0][1]] * 2, [listed[1][0], listed[0][1]]]


def test_pythons_values_are_read_as_numpy_reads_them():
    assert sk.assign(np.zeros(2, "u8"), ..., [2**64 - 1, 2.7]).tolist() == [2**64 - 1, 2]
    assert sk.assign(np.zeros(2, "u1,f4"), [1], (3, 0.5)).tolist() == [(0, 0), (3, 0.5)]
    assert sk.assign(np.zeros(2, object), 0, [1, 2]).tolist() == [[1, 2], 0]
    assert sk.where([1, 0], np.float16(1), 2.5).dtype == np.float16
    with pytest.raises(ValueError, match="assign: value is 300, which is not a value or an array of uint8"):
        sk.assign(np.zeros(2, "u1"), 0, 300)
    with pytest.raises(ValueError, match="where: y is -1"):
        sk.where([1, 0], np.uint8(1), -1)
    with pytest.raises(TypeError, match="value has dtype float64, which casting='same_kind' does not take to int64"):
        sk.assign(X.copy(), 0, np.zeros(4))


@pytest.mark.parametrize("width", [3, 9, 64, 131, 700])
def test_the_last_of_repeated_rows_wins_over_many_batches(width, engine):
    rng = np.random.default_rng(width)
    x, source = rng.integers(0, 256, (900, width), "u1"), rng.integers(0, 256, (1500, width), "u1")
    index, expected = rng.integers(-900, 900, 1500), x.copy()
    for place, row in zip(index, source, strict=True):
        expected[place] = row
    assert np.array_equal(sk.index_copy(x, 0, index, source, out=x), expected)


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "S12"])
def test_both_names_of_a_place_have_one_owner_among_the_threads(dtype, threads, engine):
    rng = np.random.default_rng(threads)
    index, source = rng.integers(-5003, 5003, 20_014), rng.integers(256, size=20_014).astype(dtype)
    before = sk.get_num_threads()
    sk.set_num_threads(threads)
    try:
        for target_step, index_step, source_step in (1, 1, 1), (-3, 1, 1), (1, 2, 1), (1, 1, -2):
            places, values = index[::index_step][:10_007], source[::source_step][:10_007]
            whole, expected = np.zeros((2, 5003 * abs(target_step)), dtype)
            for place, value in zip(places, values, strict=True):
                expected[::target_step][place] = value
            sk.assign(whole[::target_step], places, values)
            assert np.array_equal(whole, expected)
    finally:
        sk.set_num_threads(before)
