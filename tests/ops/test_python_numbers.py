"""Python's numbers keep the conversion rules, in every op that takes one and on every backend."""

import warnings

import ml_dtypes
import numpy as np
import oracles
import pytest
from draws import FEW_BITS, MINIFLOATS
from optional import skip_without

import stridekit as sk

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
LEAST_FLOAT32 = float(np.finfo("f4").min)
WRITES = {
    "assign": lambda x, number: sk.assign(x, 0, number),
    "assign by index": lambda x, number: sk.assign(x, [0], [number]),
    "assign by mask": lambda x, number: sk.assign(x, np.array([True, False]), (number,)),
    "where": lambda x, number: sk.where([True, False], number, x),
    "scatter": lambda x, number: sk.scatter(x, 0, [0], number),
    "index_copy": lambda x, number: sk.index_copy(x, 0, [0], [number]),
}
PADS = [lambda x, number: sk.pad(x, 1, value=number)[0], lambda x, number: sk.collate([x[:0], x], fill=number)[0, 0]]


@pytest.fixture(params=["cpu", "numpy", "dask", "vulkan"])
def backend(request):
    if request.param in ("dask", "vulkan"):
        skip_without(request.param)
    with sk.use_backend("numpy" if request.param == "numpy" else "cpu"):
        yield request.param


def written(write, dtype, number, backend="cpu"):
    if (backend == "dask" and write.startswith("assign")) or (backend == "vulkan" and write not in ("assign", "where")):
        pytest.skip("the backend lacks this write")
    x = sk.to_copy(np.ones(2, dtype), backend=backend)
    return sk.to_copy(WRITES[write](x, number), backend="cpu")[:1]


@pytest.mark.parametrize("write", WRITES)
def test_on_every_backend(write, backend):
    assert written(write, ml_dtypes.float8_e4m3fn, -1e4, backend).item() == -448
    with pytest.raises(ValueError, match="not a value or an array of int4"):
        written(write, ml_dtypes.int4, 9, backend)
    with pytest.warns(RuntimeWarning, match="overflow encountered in cast") as caught:
        assert written(write, BFLOAT16, LEAST_FLOAT32, backend).item() == -np.inf
    assert len(caught) == 1


def test_meta_refuses_what_the_cpu_does():
    for write in WRITES.values():
        with pytest.raises(ValueError, match="not a value or an array of uint4"):
            write(sk.empty(2, "uint4", backend="meta"), 16)


def test_tensors():
    torch = pytest.importorskip("torch")
    import stridekit.torch as skt

    x = torch.zeros(2, dtype=torch.float8_e4m3fn)
    assert skt.where(torch.tensor([True, False]), 1e4, x).tolist() == [448, 0]
    assert skt.assign(x, 0, -1e4).tolist() == [-448, 0]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("dtype", [*MINIFLOATS, BFLOAT16, np.dtype("f2"), np.dtype("f4")], ids=str)
def test_floats_round_once_and_report_as_a_cast_does(write, dtype):
    past_a_tie = 1 + 2.0 ** -(ml_dtypes.finfo(dtype).nmant + 1) + 2.0**-45
    for number in (past_a_tie, -past_a_tie, 0.0, -0.0, 1e-45, 3, -70000, 1e39, -1e300, 10**30, np.inf, np.nan):
        source = np.array([float(number)])
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = written(write, dtype, number)
        oracles.assert_same(result, oracles.convert(source, dtype), any_nan=True)
        assert len(caught) == sum(fault.item() for fault in oracles.faults(source, dtype)), number


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("power", [60, 90])
def test_long_integers_round_once(write, power):
    for dtype, digits in ((np.dtype("f4"), 24), (BFLOAT16, 8)):
        number = 2**power + 2 ** (power - digits) + 1
        assert written(write, dtype, number).item() == 2**power + 2 ** (power - digits + 1)
        assert sk.to_copy([number, 0.5], dtype)[0] == written(write, dtype, number)[0]


@pytest.mark.parametrize("write", [write for write in WRITES if write != "where"])
@pytest.mark.parametrize("dtype", [*FEW_BITS, np.dtype("u1"), np.dtype(">i2")], ids=str)
def test_integers_must_fit(write, dtype):
    low, high = oracles.limits(dtype)
    for number in (low, high, np.int64(high), high + 0.5):
        assert written(write, dtype, number).item() == int(number)
    for number in (low - 1, high + 1, np.int64(high + 1), np.int32(low - 1), high + 1.0, 2**70, np.nan, np.inf):
        with pytest.raises(ValueError, match="not a value or an array of"):
            written(write, dtype, number)


def test_lists_of_arrays_and_of_numpy_scalars():
    x = np.zeros((1, 2), ml_dtypes.float8_e4m3fn)
    assert sk.assign(x, ..., [np.float32([1e4, -1e4])]).tolist() == [[448, -448]]
    assert sk.assign(x, ..., [[np.float64(-1e4), np.int64(999)]]).tolist() == [[-448, 448]]
    with pytest.raises(ValueError, match="its range is from 0 to 255"):
        sk.assign(np.zeros((1, 2), "u1"), ..., [np.array([1, 300])])


def test_the_narrow_fields_of_a_record():
    inner = np.dtype([("code", ml_dtypes.int4)])
    x = np.zeros(2, [("name", "U2"), ("pair", ml_dtypes.float8_e4m3fn, 2), ("inner", inner)])
    for result in (sk.assign(x.copy(), ..., [("a", [1e4, 2], (-8,))]), sk.pad(x, 1, value=("a", [1e4, 2], (-8,)))):
        assert (result["name"][0], result["pair"][0].tolist(), result["inner"]["code"][0]) == ("a", [448, 2], -8)
    with pytest.raises(ValueError, match="its range is from -8 to 7"):
        sk.assign(x, 0, ("a", [0, 0], (9,)))


@pytest.mark.parametrize("pad", PADS)
@pytest.mark.parametrize("dtype", [*MINIFLOATS, BFLOAT16], ids=str)
def test_padding_rounds_once_and_must_fit(pad, dtype):
    x = np.ones(2, dtype)
    info = ml_dtypes.finfo(dtype)
    assert float(pad(x, 1 + 2.0 ** -(info.nmant + 1) + 2.0**-45)) == 1 + 2.0**-info.nmant
    assert float(pad(x, 1.001 * float(info.max))) == float(info.max)
    with pytest.raises(ValueError, match="can hold"):
        pad(x, 2 * float(info.max))


@pytest.mark.parametrize("backend", ["cpu", "dask"])
def test_add(backend):
    if backend == "dask":
        skip_without(backend)
    x = sk.to_copy([0], "float8_e4m3fn", backend=backend)
    for result in (sk.add(x, -1e4), sk.add(-1e4, x), sk.add(x, sk.add(x, 1), alpha=-1e4)):
        assert sk.to_copy(result, backend="cpu").tolist() == [-448]
    with pytest.raises(ValueError, match="add: b is 9"):
        sk.add(sk.to_copy([0], "int4", backend=backend), 9)


def test_an_overflow_is_reported_after_the_write():
    x = np.zeros(2, "f2")
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        sk.assign(x, 0, 1e6)
    assert x.tolist() == [np.inf, 0]


def test_accelerate_keeps_numpys_answers():
    def program():
        x = np.zeros(1 << 21, ml_dtypes.float8_e4m3fn)
        x[np.arange(0, x.size, 2)] = -1e4
        return x.tobytes(), np.pad(x, 1, constant_values=1e4).tobytes()

    expected = program()
    with sk.accelerate():
        assert program() == expected
