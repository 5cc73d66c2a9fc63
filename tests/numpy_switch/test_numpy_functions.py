"""The functions of `stridekit.numpy` against NumPy's, on ordinary calls and on odd and wrong ones."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from draws import REALS, telling_values
from hypothesis import given
from numpy_calls import CALLS, Draws, outcome, seeded, seeds

import stridekit as sk
import stridekit.numpy as snp

MAKERS = {"array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"}


def assert_as_numpy(name, make, function=None):
    """`make` gives a fresh call for each side, since some calls write to their arguments."""
    assert outcome(function or getattr(snp, name), *make()) == outcome(getattr(np, name), *make())


@pytest.mark.parametrize("name", CALLS)
@seeded
@given(seed=seeds)
def test_ordinary_calls_give_numpys_result_without_its_help(name, seed):
    def make():
        return CALLS[name](Draws(seed, odd=False))

    facts = outcome(getattr(np, name), *make())
    is_view = any(facts.get("shares", [])) and "out" not in make()[1]  # Those may be left to NumPy.
    assert outcome(getattr(snp, name) if is_view else getattr(snp, name).attempt, *make()) == facts


@pytest.mark.parametrize("name", CALLS)
@seeded
@given(seed=seeds)
def test_odd_and_wrong_calls_end_as_numpys_do(name, seed, monkeypatch):
    monkeypatch.setattr(getattr(snp, name), "least_size", 0)
    assert_as_numpy(name, lambda: CALLS[name](Draws(seed, odd=True)))


@pytest.fixture
def primitives_called():
    calls = []
    spy = sk.register_backend("spy", np.ndarray)
    for name, primitive in sk.get_backend("numpy").primitives.items():
        spy.primitive(name)(lambda *given, name=name, primitive=primitive: (calls.append(name), primitive(*given))[1])
    with sk.use_backend("spy"):
        yield calls
    sk.unregister_backend("spy")


def image():
    return np.random.default_rng(0).random((3, 300, 400), np.float32).transpose(1, 2, 0)


def picks(*shape):
    return np.random.default_rng(1).integers(-300, 300, shape)


LARGE_CALLS = [
    ("array", lambda: ([image(), image()], "f8")),
    ("asarray", lambda: (image(), None, "F")),
    ("asanyarray", lambda: (image(), "f8")),
    ("reshape", lambda: (image(), (-1, 100))),
    ("ravel", lambda: (image(),)),
    ("ascontiguousarray", lambda: (image(), np.float16)),
    ("asfortranarray", lambda: (image(),)),
    ("copy", lambda: (image(), "C")),
    ("copyto", lambda: (np.zeros((2, 300, 400, 3)), image())),
    ("astype", lambda: (image().astype("f8"), "f4")),
    ("astype", lambda: (image(), ml_dtypes.bfloat16)),
    ("concatenate", lambda: ([image(), picks(300, 400, 1).astype("u1")], -1)),
    ("concat", lambda: ([image(), image()], None)),
    ("stack", lambda: ([image()[..., 0]] * 3, -1)),
    ("hstack", lambda: ([image()] * 2,)),
    ("vstack", lambda: ([image()] * 2,)),
    ("dstack", lambda: ([image(), image()[..., 0]],)),
    ("column_stack", lambda: ([image().ravel()] * 2,)),
    ("take", lambda: (image(), picks(20, 30), 1)),
    ("take", lambda: (image()[0, :7], picks(200_000), None, None, "wrap")),
    ("take_along_axis", lambda: (image(), picks(300, 500, 1), 1)),
    ("put_along_axis", lambda: (image(), picks(300, 500, 1), image()[:, :1].astype("f2"), 1)),
    ("compress", lambda: (picks(400) > 0, image(), 1)),
    ("compress", lambda: (picks(360_000) > 0, image())),
    ("where", lambda: (image() > 0.5, image(), 0)),
    ("where", lambda: (picks(300, 400, 1) > 0, np.nan, image().astype("f8"))),
    ("tril", lambda: (image().T, 5)),
    ("triu", lambda: (image().swapaxes(0, 2).copy(), -5)),
    ("tile", lambda: (image(), (2, 1, 2))),
    ("repeat", lambda: (image(), 2, 1)),
    ("repeat", lambda: (image(), picks(360_000) % 5)),
    ("repeat", lambda: (image()[:2, :9], [70_000, 70_001], 0)),
    ("roll", lambda: (image(), (7, -9, 1), (0, 1, 2))),
    ("roll", lambda: (image(), 12345)),
    ("pad", lambda: (image(), ((5, 6), (7, 8), (0, 1)))),
    ("pad", lambda: (image(), 2, "reflect")),
]


@pytest.mark.parametrize(("name", "make"), LARGE_CALLS)
def test_large_calls_give_numpys_result_without_its_help(name, make, engine):
    assert_as_numpy(name, lambda: (make(), {}), getattr(snp, name).attempt)


@pytest.mark.parametrize(("name", "make"), LARGE_CALLS)
def test_calls_reach_the_primitives(name, make, primitives_called):
    getattr(snp, name)(*make())
    assert {"copy", "gather", "triangle", "scatter", "select"} & set(primitives_called)


@pytest.mark.parametrize(("name", "make"), LARGE_CALLS)
def test_memory_maps_reach_the_primitives(name, make, primitives_called, tmp_path):
    numbers = itertools.count()

    def mapped(value):
        if type(value) is list:
            return [mapped(item) for item in value]
        if type(value) is not np.ndarray:
            return value
        order = np.argsort(value.strides)[::-1]
        file = np.memmap(tmp_path / str(next(numbers)), value.dtype, "w+", shape=value.transpose(order).shape)
        file[...] = value.transpose(order)
        return file.transpose(np.argsort(order))

    assert_as_numpy(name, lambda: (mapped(list(make())), {}))
    assert primitives_called


@pytest.mark.parametrize("source", [*REALS, np.dtype(">f8")], ids=str)
def test_casts_of_extreme_values_keep_numpys_values_and_warnings(source):
    with np.errstate(all="ignore"):
        wild = telling_values(source)[:5000].copy()
        wild[np.isnan(wild)] = 0  # Their payloads may differ.
        plain = wild.astype(np.float64)
    # One value that sends the cast back to NumPy would hide all others.
    tame = [np.resize(wild[(low <= plain) & (plain <= high)], 5000) for low, high in ((0, 1), (-6, 6), (0, 60000))]
    for target, values in itertools.product([*REALS, ">f4"], [wild, *tame]):
        assert_as_numpy("astype", lambda x=values, dtype=target: ((x, dtype), {}))
    for target, errors in itertools.product([*REALS, ">f4"], [{"over": "raise"}, {"under": "warn"}]):
        with np.errstate(**errors):
            assert_as_numpy("copyto", lambda dtype=target: ((np.zeros(5000, dtype), wild[::-1], "unsafe"), {}))
            keywords = {"dtype": target, "casting": "unsafe"}
            assert_as_numpy("concatenate", lambda keywords=keywords: (([wild, wild[:3]],), keywords))


@pytest.mark.parametrize(
    ("source", "target", "value"),
    [("f4", "f2", -np.inf), ("f8", "f4", np.nan), ("f4", "u1", 255.5), ("f8", "i8", -7), ("float8_e5m2", "f4", np.inf)],
)
def test_these_casts_are_not_done_twice(source, target, value):
    x = np.full(5000, value, source)
    assert np.array_equal(snp.astype.attempt(x, target), x.astype(target), equal_nan=True)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("place", [0, 2500, -1])
def test_one_overflow_is_enough_for_the_warning(dtype, place):
    values = np.ones(5001)
    values[place] = -1e300
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert snp.ascontiguousarray(values, dtype)[place] == -np.inf


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("copyto", lambda x: ((x[1:], x[:-1]), {})),
        ("copyto", lambda x: ((x, x[::-1]), {})),
        ("concatenate", lambda x: (([x[2:], x[:2]],), {"out": x})),
        ("take", lambda x: ((x, x[::-1]), {"out": x})),
        ("take", lambda x: ((x, x + 1), {"out": x * 2})),
        ("copyto", lambda x: ((np.broadcast_arrays(x, x[None])[0], x + 1), {})),
    ],
)
def test_writes_to_shared_memory_end_as_numpys_do(name, make):
    assert_as_numpy(name, lambda: make(np.arange(2000)))


@pytest.mark.parametrize("axis", [0, None])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (70, 70)])
@pytest.mark.parametrize("dtypes", [["f4"], ["f4", "i2", ">i2"]])
def test_joins_of_many_arrays(dtypes, shape, axis):
    arrays = [np.full(shape, number, dtypes[number % len(dtypes)]) for number in range(60)]
    assert_as_numpy("concatenate", lambda: ((arrays, axis), {}))


@pytest.mark.parametrize("dtype", ["u1", "S1", "O", "u1,u2"])
def test_long_uneven_repeats(dtype):
    assert_as_numpy("repeat", lambda: ((np.arange(12).reshape(3, 4).astype(dtype), [900, 0, 1100, 7], 1), {}))


def test_copyto_some_fields_leaves_the_others():
    records, other = np.ones(2000, "i4,i4,i4"), np.zeros(2000, "i4,i4,i4")
    snp.copyto(records[["f0", "f2"]], other[["f0", "f2"]])
    assert records.tolist() == [(0, 1, 0)] * 2000


@pytest.mark.parametrize("name", sorted(set(CALLS) - MAKERS))
def test_other_libraries_arrays_get_the_call_with_numpys_function(name):
    class Duck:
        def __array_function__(self, function, types, arguments, keywords):
            return function

    arguments, keywords = CALLS[name](Draws(0, odd=False))
    first = [Duck()] if isinstance(arguments[0], (list, tuple)) else Duck()
    assert getattr(snp, name)(first, *arguments[1:], **keywords) is getattr(np, name)


@pytest.mark.parametrize("name", ["tile", "repeat", "pad"])
def test_sizes_that_overflow_end_as_numpys_do(name):
    assert_as_numpy(name, lambda: ((np.ones(3), 2**61), {}))
