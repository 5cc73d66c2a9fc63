"""The `dask` backend: right for any chunking, lazy, and clear about what it refuses."""

import inspect
import os
import random
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import oracles
import pytest
from calls import CALLS, invoke, is_python_numbers
from draws import Draw
from trials import without_found

import stridekit as sk
from stridekit.testing import CASES, check_case


@pytest.fixture(autouse=True)
def no_threads():
    with dask.config.set(scheduler="synchronous"):
        yield


def in_thirds(array):
    return da.from_array(array, tuple(max(2, extent // 3) for extent in array.shape), name=False)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("send", [None, in_thirds], ids=["one chunk", "many chunks"])
def test_conforms(send, case):
    check_case(case, "dask", refuses={"out", "strides"}, send=send)


def cut_at_random(array, rng):
    cut = rng.sample(range(array.ndim), min(array.ndim, 3))
    edges = [
        sorted(rng.choices(range(extent + 1), k=rng.randint(0, 2))) if extent and dim in cut else []
        for dim, extent in enumerate(array.shape)
    ]
    chunks = [tuple(np.diff([0, *inner, extent]).tolist()) for inner, extent in zip(edges, array.shape, strict=True)]
    return da.from_array(array, tuple(chunks), name=False)


def check_random_call(op, seed):
    call, rng = CALLS[op](Draw(seed, 0)), random.Random(seed)
    arguments = {name: value for name, value in call.arguments.items() if name not in ("memory_format", "dim_order")}
    data = next(iter(inspect.signature(getattr(sk, op)).parameters))
    for name, value in arguments.items():
        if name == "arrays":
            arguments[name] = [cut_at_random(np.asarray(item), rng) for item in value]
        elif is_python_numbers(value):
            continue
        elif name in (data, *getattr(sk, op).data) or (isinstance(value, np.ndarray) and rng.random() < 0.5):
            arguments[name] = cut_at_random(np.asarray(value), rng)
    results = without_found(invoke(op, arguments), call, lambda lazy: sk.to_copy(lazy, backend="cpu"))
    pairs = zip(results, call.expected, strict=True) if isinstance(results, tuple) else [(results, call.expected)]
    for result, expected in pairs:
        assert isinstance(result, da.Array) and (result.shape, result.dtype) == (expected.shape, expected.dtype)
        oracles.assert_same(sk.to_copy(result, backend="cpu"), np.array(expected, order="C"), any_nan=call.converts)
        for index in [(0,) * result.ndim, (-1,) * result.ndim] if result.size else []:
            assert np.shape(result.blocks[index].compute()) == result.blocks[index].shape


@pytest.mark.filterwarnings("ignore::dask.array.PerformanceWarning")
@pytest.mark.parametrize("op", [op for op in CALLS if op != "assign"])
@pytest.mark.filterwarnings("ignore:.* encountered in cast")  # Its workers have an `np.errstate` of their own.
def test_random_calls_on_random_chunks(op):
    for seed in range(12):
        check_random_call(op, seed)


def test_nothing_is_computed_until_asked():
    def refuse(*arguments, **keywords):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse), sk.use_backend("dask"):
        for case in CASES:
            if case.inputs and not case.raises and not case.is_in_place and "strides" not in case.needs:
                x, *rest = case.arguments
                lazy = (
                    [in_thirds(item.array) for item in x] if isinstance(x, list) else in_thirds(getattr(x, "array", x))
                )
                rest = [in_thirds(value.array) if hasattr(value, "array") else value for value in rest]
                result = case.call(lazy, *rest, **{key: getattr(v, "array", v) for key, v in case.keywords.items()})
                assert all(isinstance(part, da.Array) for part in (result if isinstance(result, tuple) else [result]))


def test_chunks_change_only_where_a_block_would_be_cut():
    x = da.zeros((4, 40, 6, 6), chunks=((1, 3), (16, 10, 14), (4, 2), (3, 3)), dtype="float32")
    assert sk.permute_copy(x, (0, 2, 3, 1)).chunks == ((1, 3), (4, 2), (3, 3), (16, 10, 14))
    assert sk.reorder(x, "nchw", "nChw8c").chunks == ((1, 3), (2, 1, 2), (4, 2), (3, 3), (8,))
    assert sk.pixel_shuffle(x, 2).chunks == ((1, 3), (4, 2, 4), (8, 4), (6, 6))
    assert sk.pixel_unshuffle(x, 2).chunks == ((1, 3), (64, 40, 56), (2, 1), (1, 2))
    assert sk.quantize(x, np.ones(40), dim=1).chunks == sk.empty_like(x).chunks == x.chunks
    assert sk.quantize(x, np.ones((4, 5, 6, 6)), dim=1, block_size=8).chunks == ((1, 3), (16, 8, 16), (4, 2), (3, 3))


def test_chunks_run_on_our_kernels():
    calls = []
    spy = sk.register_backend("spy", np.ndarray)
    spy.primitives.update(sk.get_backend("numpy").primitives)
    spy.impl("permute_copy")(lambda x, dims: calls.append(x.shape) or NotImplemented)
    try:
        with sk.use_backend("spy"):
            sk.permute_copy(da.ones((4, 6), chunks=(2, 3)), (1, 0)).compute()
    finally:
        sk.unregister_backend("spy")
    assert calls == [(2, 3)] * 4


def test_a_numpy_table_is_looked_up_by_chunks_of_indices():
    weight, tokens = np.arange(24.0).reshape(6, 4), np.array([[5, 0, 1], [2, 2, 4]])
    rows = sk.embedding(weight, da.from_array(tokens, (1, 2)), dtype="float32")
    assert rows.chunks == ((1, 1), (2, 1), (4,)) and rows.dtype == "float32"
    np.testing.assert_array_equal(rows.compute(), weight[tokens])


def test_bad_lazy_indices_raise_when_computed_even_for_an_empty_result():
    for x in (da.ones((3, 2), chunks=1), da.ones((3, 2)), da.ones((3, 0))):
        result = sk.index_select(x, 0, da.from_array(np.array([0, 3]), 1))
        with pytest.raises(IndexError, match="index_select: index has the value 3"):
            result.compute()


def test_add_takes_lists_and_scalars():
    x = da.from_array(np.int8([1, 2]), 1)
    assert sk.add(x, [10, 20], alpha=2).compute().tolist() == [21, 42] and sk.add(3, x).dtype == "int8"


def test_a_plan_is_lazy():
    sizes = {"h": 4, "w": 5, "c": 3}
    plan = sk.Reorder(sk.Layout("hwc", **sizes), sk.Layout("chw", **sizes), "u1", dtype="f4", scale=[1, 2, 4], dim="c")
    x = np.arange(60, dtype="u1").reshape(4, 5, 3)
    np.testing.assert_array_equal(plan(da.from_array(x, 2)).compute(), (x * np.float32([1, 2, 4])).transpose(2, 0, 1))


def test_results_of_different_calls_do_not_share_keys():
    x = da.from_array(np.float32([[1, 2], [3, 4]]), 1)
    halves, quarters = dask.compute(sk.quantize(x, 0.5), sk.quantize(x, 0.25))
    assert (halves.tolist(), quarters.tolist()) == ([[2, 4], [6, 8]], [[4, 8], [12, 16]])


NAMES = """
import dask, dask.array as da, numpy as np, stridekit as sk
x = da.from_array(np.float32([1, 2, 3, 4]), 2)
dtypes = ["float8_e4m3fn", "int4", "float8_e5m2", "uint4"]
for call in (sk.to_copy, sk.empty_like, lambda x, dtype: sk.reorder(x, "a", "a", dtype=dtype)):
    lazies = [call(x, dtype) for dtype in dtypes]
    assert [result.dtype.name for result in dask.compute(*lazies)] == dtypes
    assert [lazy.name for lazy in lazies] == [call(x, dtype).name for dtype in dtypes]
assert sk.to_copy(x, "int4").compute().tolist() == [1, 2, 3, 4]
"""


def test_dtypes_that_dask_cannot_tell_apart_get_names_of_their_own():
    subprocess.run([sys.executable, "-P", "-c", NAMES], check=True)


PLANNING = """
import dask.array as da, pytest, stridekit as sk
x = da.ones((4, 4), chunks=2)
for call in (
    lambda: sk.copy(x),
    lambda: sk.flip(x, 0),
    lambda: sk.cat([x, x]),
    lambda: sk.embedding([[1.0]], x.astype(int)),
    lambda: sk.empty(3, backend="dask"),
    lambda: sk.to_copy([1], backend="dask"),
):
    with pytest.raises(NotImplementedError, match="does not work with Dask's array.query-planning.*turn that setting"):
        call()
assert sk.flip([1, 2], 0).tolist() == [2, 1]
"""


def test_query_planning_is_refused_with_one_error():
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run([sys.executable, "-P", "-c", PLANNING], check=True, env=environment)


def test_equal_calls_get_equal_names_and_others_do_not():
    x, table = da.from_array(np.arange(6.0).reshape(3, 2), -1), np.arange(6.0).reshape(3, 2)
    for call in (
        lambda n: sk.index_select(x, 0, [n, 2]),
        lambda n: sk.embedding(table + n, da.zeros(2, dtype=int)),
        lambda n: sk.embedding(x[:, :0], da.full(2, n)),
        lambda n: sk.quantize(x, [1, 2 + n], dim=1),
        lambda n: sk.to_copy([n], backend="dask"),
        lambda n: sk.empty(4, ["f4,f4", "i8,"][n], backend="dask"),
    ):
        assert call(0).name == call(0).name != call(1).name


@pytest.mark.parametrize(
    ("size", "stride", "offset", "chunks"),
    [((10, 10), (80, 1), 0, 1), ((4, 4), (-80, -1), 80 * 11 + 11, 4), ((80,), (81,), 0, 8), ((80,), (80,), 15, 8)],
)
def test_as_strided_copy_reads_only_its_chunks(size, stride, offset, chunks):
    x, read = np.arange(6400).reshape(80, 80), []
    lazy = da.from_array(x, 10).map_blocks(lambda chunk: read.append(1) or chunk, meta=x[:0, :0])
    result = sk.as_strided_copy(lazy, size, stride, offset).compute()
    oracles.assert_same(result, oracles.as_strided(x, size, stride, offset))
    assert len(read) == chunks


def test_as_strided_copy_of_any_window_in_small_pieces():
    rng, x = random.Random(0), np.arange(5 * 6 * 7).reshape(5, 6, 7)
    for _ in range(40):
        size = [rng.randint(1, 4) for _ in range(rng.randint(0, 3))]
        stride = [rng.choice([0, 1, -1, 2, 6, 7, -8, 15, -20]) for _ in size]
        reach = [(n - 1) * step for n, step in zip(size, stride, strict=True)]
        offset = rng.randint(-sum(n for n in reach if n < 0), x.size - 1 - sum(n for n in reach if n > 0))
        with dask.config.set({"array.chunk-size": rng.choice(["200B", "1MB"])}):
            result = sk.as_strided_copy(cut_at_random(x, rng), size, stride, offset)
        oracles.assert_same(np.asarray(result.compute()), oracles.as_strided(x, size, stride, offset))


def test_moving_to_meta_computes_nothing():
    assert sk.to_copy(da.zeros((2**20, 2**20), chunks=2**19), "uint8", backend="meta").nbytes == 2**40


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sk.copy(x, out=x), NotImplementedError, "copy: backend 'dask' takes no out="),
        (lambda x: sk.copy(x, out=np.ones(x.shape)), TypeError, "copy: out is on 'cpu', but x is on 'dask'"),
        (lambda x: sk.to_copy(x, out=np.ones(x.shape)), NotImplementedError, "to_copy: backend 'dask' takes no out="),
        (lambda x: sk.to_copy(x, memory_format="channels_last"), NotImplementedError, "no memory_format='channels_l"),
        (lambda x: sk.to_dim_order_copy(x, (2, 0, 1)), NotImplementedError, "takes no dim_order"),
        (lambda x: sk.empty_strided((2,), (2,), backend="dask"), NotImplementedError, "takes no stride"),
        (lambda x: sk.cat([x, np.ones(x.shape)]), TypeError, r"cat: arrays\[1\] is on 'cpu'"),
        (lambda x: sk.stack([x, [1]]), TypeError, r"stack: arrays\[1\] is on 'cpu', but arrays\[0\] is on 'dask'"),
        (lambda x: sk.copy([x, x]), TypeError, "copy: x is a list that holds Dask arrays"),
        (lambda x: sk.copy(x[x > 0]), ValueError, r"copy: x has shape \(nan,\).*compute_chunk_sizes"),
        (lambda x: sk.copy(da.ma.masked_equal(x, 1)), TypeError, "copy: x is or holds a masked array"),
        (lambda x: sk.index_select(x, 0, [2]), IndexError, "index_select: index has the value 2"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(da.ones((2, 3, 4), chunks=2))


def test_without_dask_the_error_says_what_to_install():
    program = "import sys; sys.modules['dask'] = None; import stridekit; stridekit.empty(1, backend='dask')"
    done = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True)
    assert "ImportError: empty: backend 'dask' needs Dask: pip install 'stridekit[dask]'" in done.stderr


def test_a_reorder_larger_than_the_memory_of_a_cluster():
    subprocess.run([sys.executable, "-P", Path(__file__).with_name("dask_cluster.py")], check=True)
