"""Moves that are easy to do more slowly than NumPy, and writes to files. The benchmarks have their times."""

import io
import tracemalloc

import numpy as np
import pytest
from accelerated import assert_unchanged

import stridekit as sk


def numbers(*shape, dtype="f4"):
    return (np.random.default_rng(0).random(shape) * 200).astype(dtype)


AWKWARD = {
    "a[..., [2, 1, 0]] = b": lambda: (numbers(600, 700, 4, dtype="u1"), numbers(600, 700, 3, dtype="u1")),
    "a[:, [0, 2]] = b": lambda: (numbers(200_000, 4), numbers(200_000, 2)),
    "a[b] = 0": lambda: (numbers(1, 3, 512, 512), np.array([True])),
    "a[[0, 0]] = b": lambda: (numbers(2, 512, 512), numbers(2, 512, 512, dtype="f8")),
    "a = a[b[::-1]]": lambda: (numbers(1 << 20), numbers(1 << 20) > 100),
    "a = a[b]": lambda: (numbers(1 << 20), np.zeros(1 << 20, bool)),
    "a = a[b.T]": lambda: (numbers(900, 800), np.zeros((800, 900), bool)),
    "a.swapaxes(0, 1)[b] = [1, 2, 3]": lambda: (numbers(500, 600, 3), numbers(600, 500) > 100),
    "a.T[b] = [1, 2, 3]": lambda: (numbers(3, 500, 600), numbers(600, 500) > 100),
    "a = a.compress(b, 0)": lambda: (numbers(3000, 900), numbers(3000) > 100),
    "a = a.astype(b)": lambda: (np.where(numbers(1 << 20) > 199, np.nan, 1e10), "i4"),
    "a = a[b % 3 - 1]": lambda: (numbers(9, 4), np.arange(200_000)),
    "a = np.hstack([a] * 30_000)": lambda: (numbers(5), None),
}


@pytest.mark.parametrize("statement", AWKWARD)
def test_awkward_moves_end_as_without_it(statement):
    def result_of(a, b):
        names = {"np": np, "a": a, "b": b}
        with np.errstate(invalid="ignore"):
            exec(statement, names)
        return names["a"]

    assert_unchanged(result_of, lambda: (AWKWARD[statement](), {}))
    with sk.accelerate():
        result = result_of(*AWKWARD[statement]())
    assert result.tobytes() == result_of(*AWKWARD[statement]()).tobytes()


@pytest.mark.parametrize("dtype", ["f8", np.dtype([("flag", "u1"), ("value", "f4")], align=True)])
@pytest.mark.parametrize("call", ["x[rows]", "x[:, rows]", "np.where(mask, x, x[::-1])"])
def test_a_result_in_fortran_order_is_made_only_once(call, dtype):
    x = numbers(500, 500, 4, dtype="f8").astype(dtype, order="F")
    names = {"np": np, "x": x, "rows": numbers(500) > 20, "mask": np.asfortranarray(numbers(500, 500, 4) > 100)}
    wanted = eval(call, names)
    with sk.accelerate(profile=True) as profile:
        eval(call, names)
        tracemalloc.start()
        result = eval(call, names)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert any(row.taken for row in profile)
    assert np.array_equal(result, wanted)
    assert result.strides == wanted.strides
    assert peak < wanted.nbytes + (1 << 20)


STRIDED = ["x[:, ::2]", "x[::-1].T", "x.transpose(1, 0, 2)", "x.astype('>i2')[..., 1:]", "x.view('S4')[1:, 1:]"]


@pytest.mark.parametrize("view", STRIDED)
def test_files_get_numpys_bytes(view, tmp_path):
    def written():
        stream = io.BytesIO()
        np.save(stream, array)
        np.save(tmp_path / "saved.npy", array)
        array.tofile(tmp_path / "by path")
        with open(tmp_path / "by file", "wb") as file:
            file.write(b"before")
            array.tofile(file)
            file.write(b"after")
        return stream.getvalue(), {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    array = eval(view, {"x": numbers(500, 600, 3)})
    with sk.accelerate(profile=True) as profile:
        files = written()
    assert {"save", "x.tofile"} <= {row.call for row in profile if row.taken}
    assert files == written()


def test_a_file_that_cannot_be_written_gives_numpys_error(tmp_path):
    array = numbers(500, 600, 3).T
    with pytest.raises(OSError) as wanted:
        array.tofile(tmp_path / "missing" / "file")
    with sk.accelerate(), pytest.raises(OSError) as raised:
        array.tofile(tmp_path / "missing" / "file")
    assert repr(raised.value) == repr(wanted.value)


def test_choose_refuses_as_many_dims_as_numpy_does():
    indices = np.ones((1,) * 32 + (1 << 18,), np.intp)
    with sk.accelerate(), pytest.raises(RuntimeError, match="only supports up to 32 dimensions"):
        indices.choose([2, 3])
