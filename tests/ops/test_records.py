"""The gaps of a new record array hold zeros: neither the source's dropped fields, nor what the memory held before."""

import io

import numpy as np
import pytest
from draws import GAPPED
from oracles import assert_same, assert_zero_gaps, gaps
from samples import MOVES, SHAPE, assert_all_same, each, expected, move

import stridekit as sk
import stridekit.numpy as snp

OVERLAID = np.dtype({"names": ["pair", "raw"], "formats": [GAPPED[0], "S2"], "offsets": [0, 0], "itemsize": 11})
DTYPES = [*GAPPED, OVERLAID]
DROPPED = np.dtype("i4,S8,i4")[["f0", "f2"]]
PADDED = np.dtype("u1,f8", align=True)


def noisy(shape, dtype):
    """Records in which no byte is zero."""
    return np.random.default_rng(0).integers(1, 100, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]


def test_the_check_sees_a_gap():
    assert gaps(noisy((5,), DROPPED)).shape == (5, 8) and gaps(noisy((5,), DROPPED)).all()
    assert gaps(noisy((5,), OVERLAID)).shape == (5, 5)


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("op", MOVES)
def test_moves(op, dtype, backend):
    x = noisy(SHAPE, dtype)
    with sk.use_backend(backend):
        results = move(op, x, **({"dtype": dtype} if op in ("cat", "stack") else {}))
    assert_all_same(results, expected(op, x))
    for result in each(results):
        assert_zero_gaps(result)
    assert gaps(x).all()


OTHER_OPS = {
    "cat": lambda x: sk.cat([x, x]),
    "index": lambda x: sk.index(x, np.s_[::-1, [1, 0]]),
    "mask": lambda x: sk.index(x, np.array([True, False, True, True])),
    "where": lambda x: sk.where(np.arange(6) > 2, x, x),
    "index_copy": lambda x: sk.index_copy(x, 0, [3, 2, 1, 0], x),
    "scatter": lambda x: sk.scatter(x, 0, np.zeros(SHAPE, int), x),
    "pad": lambda x: sk.pad(x, 1),
    "long repeats": lambda x: sk.repeat_interleave(x, [9, 8, 7, 9, 8, 7], 2),
    "rearrange": lambda x: sk.rearrange(x, "a b c -> c (b a)"),
    "collate": lambda x: sk.collate([x, sk.slice_copy(x, 0, 1)], dtype=x.dtype),
    "cast": lambda x: sk.to_copy(x, PADDED),
    "empty_like": sk.empty_like,
}


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("dtype", [DROPPED, PADDED], ids=str)
@pytest.mark.parametrize("name", OTHER_OPS)
def test_other_ops(name, dtype, backend):
    with sk.use_backend(backend):
        assert_zero_gaps(OTHER_OPS[name](noisy(SHAPE, dtype)))


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5), (300, 701)])
def test_factories(shape):
    assert_zero_gaps(sk.empty(shape, DROPPED, memory_format="F"))
    assert_zero_gaps(sk.empty_strided(shape, (2, 700)[: len(shape)], DROPPED))


@pytest.mark.parametrize("op", MOVES)
def test_records_that_hold_objects(op):
    table = np.empty(SHAPE, "O,S8,O,i2")
    table["f0"], table["f1"], table["f2"], table["f3"] = "kept", b"a secret", "dropped", 7
    for result in each(move(op, table[["f0", "f3"]])):
        assert_zero_gaps(result)
        assert set(result.ravel().tolist()) <= {("kept", 7), (0, 0)}


@pytest.mark.parametrize("op", MOVES)
def test_dask_chunks(op):
    da = pytest.importorskip("dask.array")
    for result in each(move(op, da.from_array(noisy(SHAPE, DROPPED), (2, 2, 4), name=False))):
        for chunk in result.to_delayed().flat:
            assert_zero_gaps(chunk.compute(scheduler="synchronous"))
        assert_zero_gaps(sk.to_copy(result, backend="cpu"))


NUMPY_CALLS = {
    "copy": lambda np, x: np.copy(x),
    "array": lambda np, x: np.array(x, order="F"),
    "array of a list": lambda np, x: np.array([x, x], x.dtype),
    "array of tuples": lambda np, x: np.array([(1, 2)] * x.size, x.dtype),
    "cast": lambda np, x: np.astype(x, PADDED),
    "ravel": lambda np, x: np.ravel(x.T),
    "reshape": lambda np, x: np.reshape(x.T, -1),
    "concatenate": lambda np, x: np.concatenate([x, x], dtype=x.dtype),
    "stack": lambda np, x: np.stack([x, x], -1),
    "take": lambda np, x: np.take(x, np.arange(len(x)), 0),
    "take_along_axis": lambda np, x: np.take_along_axis(x, np.zeros(x.shape, int), 0),
    "compress": lambda np, x: np.compress(np.ones(len(x), bool), x, 0),
    "where": lambda np, x: np.where(np.ones(x.shape, bool), x, x),
    "tril": lambda np, x: np.tril(x),
    "tile": lambda np, x: np.tile(x, 2),
    "repeat": lambda np, x: np.repeat(x, np.arange(x.shape[1]) % 2 + 5, 1),
    "roll": lambda np, x: np.roll(x, 1),
    "pad": lambda np, x: np.pad(x, 1),
}
ACCELERATED_CALLS = NUMPY_CALLS | {
    "method": lambda np, x: x.copy(),
    "flatten": lambda np, x: x.flatten(),
    "rows": lambda np, x: x[np.arange(len(x))],
    "columns": lambda np, x: x[:, np.arange(x.shape[1])],
    "mask": lambda np, x: x[np.ones(x.shape, bool)],
    "recarray": lambda np, x: x.view(np.recarray).copy(),
    "delete": lambda np, x: np.delete(x, 1, 0),
    "sort": lambda np, x: np.sort(x[..., None]),
    "empty": lambda np, x: np.empty(x.shape, x.dtype, "F"),
    "empty_like": lambda np, x: np.empty_like(x.T),
}


def assert_as_numpys_with_zero_gaps(result, wanted, name):
    assert_zero_gaps(result)
    assert (type(result), result.shape, result.dtype) == (type(wanted), wanted.shape, wanted.dtype)
    assert result.strides == wanted.strides or 1 in result.shape
    if not name.startswith("empty"):
        assert_same(result, wanted)


@pytest.mark.parametrize("rows", [2, 400])
@pytest.mark.parametrize("dtype", [DROPPED, PADDED], ids=str)
@pytest.mark.parametrize("name", NUMPY_CALLS)
def test_stridekit_numpy(name, dtype, rows):
    x = noisy((rows, 200), dtype)
    assert_as_numpys_with_zero_gaps(NUMPY_CALLS[name](snp, x), NUMPY_CALLS[name](np, x), name)
    assert gaps(x).all()


@pytest.mark.parametrize("rows", [100, 400], ids=["by NumPy", "by an attempt"])
@pytest.mark.parametrize("dtype", [DROPPED, PADDED], ids=str)
@pytest.mark.parametrize("name", ACCELERATED_CALLS)
def test_accelerate(name, dtype, rows):
    x = noisy((rows, 200), dtype)
    wanted = ACCELERATED_CALLS[name](np, x)
    with sk.accelerate():
        np.full(wanted.nbytes, 0xEE, np.uint8)  # This leaves a dirty block in the cache.
        result = ACCELERATED_CALLS[name](np, x)
    assert_as_numpys_with_zero_gaps(result, wanted, name)
    assert gaps(x).all()


def test_no_dropped_field_is_saved():
    table = np.full(100_000, np.array((1, b"a secret", 2), "i4,S8,i4"))
    file = io.BytesIO()
    with sk.accelerate():
        np.save(file, table[["f0", "f2"]].copy())
        data = table[["f0", "f2"]].tobytes()
    assert b"secret" not in file.getvalue()
    assert data == np.full(100_000, np.array((1, b"", 2), "i4,S8,i4")).tobytes()


class Lender:
    def __array__(self, dtype=None, copy=None):
        return noisy((400, 200), np.dtype("i4,S8,i4")).copy()[["f0", "f2"]]


@pytest.mark.parametrize("module", [np, snp], ids=["accelerate", "stridekit.numpy"])
def test_views_keep_the_other_fields(module):
    table = noisy((400, 200), np.dtype("i4,S8,i4")).copy()
    owner = np.empty(table.shape, DROPPED)
    owner.view("V16")[...] = table.view("V16")
    with sk.accelerate():
        for x in (table[["f0", "f2"]], owner):
            views = [module.asarray(x), module.ravel(x), module.reshape(x, -1), x.astype(x.dtype, copy=False)]
            assert all(gaps(view).all() for view in views)
        assert gaps(module.asarray(Lender())).all()
