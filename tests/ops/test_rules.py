"""The rules that hold for every op: inputs, dtypes, results and `out`."""

import array
import pickle
import sys

import ml_dtypes
import numpy as np
import oracles
import pytest
from numpy.lib.stride_tricks import as_strided
from samples import MOVES, SHAPE, assert_all_same, each, expected, mapped, move

import stridekit as sk

every_op = pytest.mark.parametrize("op", MOVES)
NUMBERS = np.arange(1, 49).reshape(SHAPE)
WORDS = np.array([f"{n}" * n for n in range(1, 49)]).reshape(SHAPE)  # Long ones live outside a StringDType array.
LISTS = np.frompyfunc(lambda n: [n, n], 1, 1)(NUMBERS)
UNUSUAL = {
    "object": LISTS,
    "StringDType": WORDS.astype(np.dtypes.StringDType()),
    "record with an object": np.rec.fromarrays([NUMBERS, WORDS.astype(object)]).view(np.ndarray),
    "record": np.rec.fromarrays([NUMBERS, NUMBERS / 2], "u1,f8").view(np.ndarray),
    "record of no bytes": np.zeros(SHAPE, []),
    "str": WORDS,
    "bytes": NUMBERS.astype("S3"),
    "datetime": NUMBERS.astype("M8[ms]"),
    "timedelta": NUMBERS.astype("m8[D]"),
    "complex": NUMBERS * (1 + 2j),
    "bfloat16": NUMBERS.astype(ml_dtypes.bfloat16),
    "int4": NUMBERS.astype(ml_dtypes.int4),
}


class Tagged(np.ndarray):
    pass


@every_op
@pytest.mark.parametrize("kind", UNUSUAL)
def test_moves_take_every_dtype(op, kind):
    x = UNUSUAL[kind]
    wanted = expected(op, x)
    assert_all_same(move(op, x), wanted)
    out = mapped(lambda like: np.empty((2, *like.shape[::-1]), like.dtype)[1].T[::-1], wanted)
    assert_all_same(move(op, x, out=out), wanted)


@pytest.mark.parametrize("op", [op for op in MOVES if op not in ("cat", "stack")])
def test_a_record_moves_without_the_bytes_in_its_gaps(op, engine):
    raw = np.arange(48 * 8, dtype="u1").view("V8").reshape(SHAPE)
    results = move(op, raw.view(np.dtype("u1,f4", align=True)))
    cleared = (raw[..., None].view("u1") * np.uint8([1, 0, 0, 0, 1, 1, 1, 1])).view("V8")[..., 0]
    assert_all_same(mapped(lambda result: result.view("V8"), results), expected(op, cleared))


@every_op
def test_results_hold_references_of_their_own(op):
    token = object()
    x = np.full(SHAPE, token)
    before = sys.getrefcount(token)
    results = each(move(op, x))
    assert sys.getrefcount(token) - before == sum(result.ravel().tolist().count(token) for result in results)
    move(op, x, out=results if isinstance(expected(op, NUMBERS), tuple) else results[0])
    del results
    assert sys.getrefcount(token) == before


@every_op
def test_strings_outlive_their_source(op):
    x = WORDS.astype(np.dtypes.StringDType())
    results = move(op, x)
    x[...] = "overwritten" * 9
    del x
    assert_all_same(results, expected(op, UNUSUAL["StringDType"]))


@every_op
def test_results_are_new_plain_arrays(op):
    for result in each(move(op, NUMBERS.view(Tagged))):
        assert type(result) is np.ndarray
        assert result.flags.owndata and result.flags.writeable and result.flags.c_contiguous


@pytest.mark.parametrize(
    "call",
    [
        lambda: sk.copy(np.int64(7)),
        lambda: sk.select_copy([6, 7], 0, 1),
        lambda: sk.squeeze_copy([[7]]),
        lambda: sk.squeeze_copy(7, 0),
        lambda: sk.transpose_copy(7, 0, -1),
        lambda: sk.as_strided_copy([6, 7], (), (), 1),
        lambda: sk.unbind_copy([7])[0],
        lambda: sk.index_select(7, 0, 0),
        lambda: sk.index_select(7, -1, [0]),
        lambda: sk.gather(7, 0, 0),
        lambda: sk.quantize(7.2, 1.0),
        lambda: sk.add(3, 4),
    ],
)
def test_a_0d_result_is_an_array(call, engine):
    result = call()
    assert (type(result), result.shape, result.item()) == (np.ndarray, (), 7)


class Wrapper:
    def __array__(self, dtype=None, copy=None):
        return np.arange(3)


@pytest.mark.parametrize(
    "x", [[[1, 2]], (1.5,), range(3), 2, True, "ab", [None], array.array("i", [1, 2]), memoryview(b"ab"), Wrapper()]
)
def test_inputs_are_what_asarray_takes(x):
    oracles.assert_same(sk.copy(x), np.asarray(x))


@every_op
def test_memory_mapped_input_and_out(op, tmp_path):
    NUMBERS.tofile(tmp_path / "x")
    wanted = expected(op, NUMBERS)
    paths = (tmp_path / name for name in "abc")
    out = mapped(lambda a: np.memmap(next(paths), a.dtype, "w+", shape=a.shape) if a.size else a.copy(), wanted)
    results = move(op, np.memmap(tmp_path / "x", NUMBERS.dtype, "r", shape=SHAPE), out=out)
    assert all(result is given for result, given in zip(each(results), each(out), strict=True))
    assert_all_same(results, wanted)


@every_op
def test_masked_arrays_are_refused(op):
    with pytest.raises(TypeError, match=f"{op}: .*masked"):
        move(op, np.ma.array(NUMBERS))
    with pytest.raises(TypeError, match=f"{op}: out.*masked"):
        move(op, NUMBERS, out=mapped(np.ma.array, move(op, NUMBERS)))


@every_op
def test_integer_arguments_take_numpy_integers_and_refuse_floats(op):
    for name, value in MOVES[op][0].items():
        if isinstance(value, (int, tuple)):
            for given in (mapped(np.int8, value), np.array(value)):
                assert_all_same(move(op, NUMBERS, **{name: given}), expected(op, NUMBERS))
            with pytest.raises(TypeError, match=f"{op}: {name} is"):
                move(op, NUMBERS, **{name: mapped(float, value)})


@every_op
def test_ops_pickle_by_name(op):
    assert pickle.loads(pickle.dumps(getattr(sk, op))) is getattr(sk, op)


def read_only(out):
    out.flags.writeable = False
    return out


@every_op
@pytest.mark.parametrize(
    ("spoil", "error", "words"),
    [
        (read_only, ValueError, "is read-only"),
        (lambda out: out[..., 1:], ValueError, "has shape"),
        (lambda out: out[None], ValueError, "has shape"),
        (lambda out: as_strided(out, strides=(*out.strides[:-1], 4)), ValueError, "overlap"),
        (lambda out: out.tolist(), TypeError, "is of type list"),
    ],
)
def test_a_bad_out_is_refused_and_left_alone(op, spoil, error, words):
    out = mapped(np.zeros_like, move(op, NUMBERS))
    with pytest.raises(error, match=f"{op}: out.*{words}"):
        move(op, NUMBERS, out=(*out[:-1], spoil(out[-1])) if isinstance(out, tuple) else spoil(out))
    assert not any(array.any() for array in each(out))


@every_op
def test_out_gives_the_dtype_where_the_op_has_one(op):
    wanted = mapped(lambda result: result.astype("f4"), expected(op, NUMBERS))
    out = mapped(np.zeros_like, wanted)
    if op in ("cat", "stack", "to_copy", "to_dim_order_copy", "embedding", "reorder"):
        assert_all_same(move(op, NUMBERS, out=out), wanted)
        with pytest.raises(TypeError, match="out has dtype float32, but the result has float64"):
            move(op, NUMBERS, dtype="f8", out=out)
    else:
        with pytest.raises(TypeError, match="has dtype float32, but the result has int64"):
            move(op, NUMBERS, out=out)


@every_op
@pytest.mark.parametrize("kind", ["complex", "object", "StringDType"])
def test_out_may_overlap_the_input(op, kind):
    wanted = expected(op, UNUSUAL[kind])
    memory = np.concatenate([UNUSUAL[kind].ravel()] * 3)
    ends = iter(np.cumsum([result.size for result in each(wanted)]) + 1)
    out = mapped(lambda like: memory[: next(ends)][::-1][: like.size].reshape(like.shape), wanted)
    assert_all_same(move(op, memory[:48].reshape(SHAPE), out=out), wanted)


def test_out_may_be_the_indices_or_the_scales(engine):
    index = np.arange(999)[::-1].copy()
    assert sk.index_select(-np.arange(999), 0, index[::-1], out=index).tolist() == list(range(0, -999, -1))
    index = np.arange(999)
    assert sk.gather(np.arange(999) + 1, 0, index, out=index[::-1]).tolist() == list(range(1, 1000))
    scale = np.arange(999, dtype="f4")
    assert sk.dequantize(np.full(999, 2, "i1"), scale, dim=0, out=scale[::-1]).tolist() == list(range(0, 1998, 2))
    shift = np.arange(999, dtype="f4")
    assert sk.reorder(np.ones(999, "f4"), "c", "c", shift=shift, dim="c", out=shift[::-1])[::998].tolist() == [1, 999]


def test_out_may_interleave_without_overlap(engine):
    x = np.arange(6).reshape(3, 2)
    assert sk.copy(x, out=as_strided(np.zeros(9, int), (3, 2), (16, 24))).tolist() == x.tolist()
    columns = np.zeros_like(x)
    sk.unbind_copy(x, 1, out=[columns[:, 1], columns[:, 0]])
    assert columns.tolist() == x[:, ::-1].tolist()


@pytest.mark.parametrize("pair", [np.s_[:3, :3], np.s_[:3, 2:5], np.s_[:5:2, 1:4], np.s_[2::-1, :7:3]])
def test_outs_may_not_overlap_each_other(pair):
    memory = np.zeros(9)
    with pytest.raises(ValueError, match=r"unbind_copy: out\[0\] and out\[1\] overlap"):
        sk.unbind_copy(np.ones((2, 3)), out=[memory[part] for part in pair])
    assert not memory.any()


@pytest.mark.parametrize("dtype", ["U1", "S1", object, np.dtypes.StringDType()])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: sk.to_copy(x, float, out=out),
        lambda x, out: sk.cat([np.ones((1, 1)), x[1:]], casting="unsafe", out=out),
        lambda x, out: sk.embedding(x, [0, 1], dtype=float, out=out),
        lambda x, out: sk.reorder(x, "ab", "ab", out=out),
    ],
)
def test_a_value_that_does_not_convert_leaves_out_alone(call, dtype):
    out = np.zeros((2, 1))
    with pytest.raises(ValueError, match="could not convert"):
        call(np.array([["1"], ["x"]], dtype), out)
    assert not out.any()


def test_the_strides_of_out_win_over_a_memory_format(engine):
    out = np.empty(SHAPE, NUMBERS.dtype, order="F")
    assert sk.to_copy(NUMBERS, memory_format="channels_last", out=out).flags.f_contiguous
    oracles.assert_same(out, NUMBERS)
