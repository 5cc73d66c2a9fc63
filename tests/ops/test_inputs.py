"""What is not a plain array keeps its meaning, or is refused: subclasses, lists, tables and lazy arrays."""

import collections

import numpy as np
import pytest
from oracles import assert_same
from samples import MOVES, SHAPE, assert_all_same, expected, move
from trials import Measured, Tagged

import stridekit as sk

X = np.arange(48.0).reshape(SHAPE)


class Duck:
    def __array__(self, dtype=None, copy=None):
        return X

    def __array_function__(self, *arguments):
        return NotImplemented


class Wrapper:
    def __array__(self, dtype=None, copy=None):
        return X.view(Measured)


@pytest.mark.parametrize("op", MOVES)
def test_a_subclass_is_taken_unless_it_has_functions_of_its_own(op):
    assert_all_same(move(op, X.view(Tagged)), expected(op, X))
    with pytest.raises(TypeError, match=r"Measured.*np\.asarray"):
        move(op, X.view(Measured))


@pytest.mark.parametrize(
    "call",
    [
        lambda rich: sk.copy([[rich], [np.ones(2)]]),
        lambda rich: sk.copy(collections.deque([[1, 2], rich])),
        lambda rich: sk.to_copy([rich[0, ...], 1], "f4"),
        lambda rich: sk.to_copy([rich, rich], object),
        lambda rich: sk.cat(rich[None]),
        lambda rich: sk.copy([1, 1], out=rich),
        lambda rich: sk.unbind_copy([[1, 1]], out=[rich]),
        lambda rich: sk.index_select(X, 0, rich),
        lambda rich: sk.quantize([1.0, 2.0], rich, dim=0),
        lambda rich: sk.dequantize([1, 2], 1, rich, dim=0),
        lambda rich: sk.reorder([1.0, 2.0], "a", "a", shift=rich, dim="a"),
        lambda rich: sk.add(1, rich),
        lambda rich: sk.empty_like(rich),
        lambda rich: sk.copy(Duck()),
        lambda rich: sk.copy(Wrapper()),
    ],
)
def test_it_is_refused_in_every_place(call):
    with pytest.raises(TypeError, match=r"np\.asarray"):
        call(np.ones(2, int).view(Measured))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_numpys_own_subclasses_work(tmp_path):
    mapped = np.memmap(tmp_path / "file", "f8", "w+", shape=(2, 6))
    mapped[:] = X[0]
    for x in (mapped, np.matrix(X[0]), X[0].view("f8,").view(np.recarray)):
        assert_same(sk.transpose_copy(x, 0, 1), np.asarray(x).T)
        assert sk.copy(np.asarray(x)[::-1].copy(), out=x) is x


BIG = 2**63 + 1
CASTS = {
    "to_copy": sk.to_copy,
    "to_dim_order_copy": lambda x, dtype=None, out=None: sk.to_dim_order_copy(x, dtype=dtype, out=out),
    "cat": lambda x, dtype=None, out=None: sk.cat([x], dtype=dtype, out=out, casting=dtype and "unsafe"),
    "stack": lambda x, dtype=None, out=None: sk.stack(
        [x], dtype=dtype, out=out if out is None else out[None], casting=dtype and "unsafe"
    )[0],
    "embedding": lambda x, dtype=None, out=None: sk.embedding(
        x[None] if isinstance(x, np.ndarray) else [x], 0, dtype=dtype, out=out
    ),
}
CONVERSIONS = CASTS | {"reorder": lambda x, dtype=None, out=None: sk.reorder(x, "a", "a", dtype=dtype, out=out)}


@pytest.mark.parametrize("op", CONVERSIONS)
@pytest.mark.parametrize(
    ("values", "dtype", "wanted"),
    [
        ([BIG, 1], "uint64", [BIG, 1]),
        ((np.uint64(BIG), np.int8(1)), ">u8", [BIG, 1]),
        (range(BIG - 2, BIG + 1), "uint64", [BIG - 2, BIG - 1, BIG]),
        ([2**53 + 1, -(2**62) - 1, 2.25], "int64", [2**53 + 1, -(2**62) - 1, 2]),
        ([2**60 + 2**36 + 1, 0.5], "float32", [2**60 + 2**37, 0.5]),
        ([1, "a\0", 2.5], "object", [1, "a\0", 2.5]),
        ([1, 2.5, True], "U4", ["1", "2.5", "True"]),
        ([(1, 2.5), (BIG, 0)], "u8,f4", [(1, 2.5), (BIG, 0)]),
    ],
)
def test_a_list_is_read_with_the_dtype_in_mind(op, values, dtype, wanted):
    result = CONVERSIONS[op](values, dtype)
    assert result.dtype == dtype and result.tolist() == wanted


def test_each_value_of_a_list_follows_the_ops_rule():
    values = [BIG, -1, 2.75, -2.0]
    assert sk.to_copy(values, "uint64").tolist() == [BIG, 0, 2, 0]
    assert sk.to_copy(values[:2], "uint64").tolist() == [BIG, 2**64 - 1]
    assert sk.reorder(values, "a", "a", dtype="uint64").tolist() == [BIG, 0, 3, 0]
    assert sk.to_copy([np.uint64([BIG]), np.int64([1])], "uint64").tolist() == [[BIG], [1]]
    assert sk.to_copy(2**70, "float64") == 2.0**70
    with pytest.raises(TypeError, match="casting='same_kind'"):
        sk.cat([[2**60, 0.5]], dtype="int64")


@pytest.mark.parametrize("op", CASTS)
@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (np.float32([0.5]), "int32"),
        (np.int64([300]), "int8"),
        (np.int8([-1]), "uint64"),
        (np.int8([2]), "bool"),
        (np.array(["abc"]), "U2"),
        (np.array([1], "M8[ms]"), "M8[s]"),
        (np.array([0.5], object), "int8"),
        ([123456], "U2"),
        ([300], "uint8"),
        ([2**60, 0.5], "int64"),
    ],
)
def test_out_alone_implies_no_loss(op, x, dtype):
    out = np.zeros(len(x), dtype)
    with pytest.raises(TypeError, match="pass dtype"):
        CASTS[op](x, out=out)
    assert_same(out, np.zeros_like(out))
    assert_same(CASTS[op](x, dtype, out=out), np.array(x).astype(dtype))


@pytest.mark.parametrize("op", CONVERSIONS)
@pytest.mark.parametrize(
    ("x", "dtype"),
    [(np.float64([0.1]), "f2"), (np.uint8([9]), "i2"), (np.int64([3]), "f4"), ([255, 0], "u1"), ([BIG, 1], "u8")],
)
def test_out_alone_may_widen_or_round_to_a_float(op, x, dtype):
    assert_same(CONVERSIONS[op](x, out=np.ones(len(x), dtype)), np.array(x, dtype))


def test_a_list_of_arrays_is_stacked():
    assert_same(sk.to_copy(list(X), "int16"), X.astype("int16"))
    assert_same(sk.to_copy(tuple(X), out=np.ones(SHAPE, "f4")), X.astype("f4"))
    with pytest.raises(TypeError, match="to_copy: out has dtype int16"):
        sk.to_copy(list(X), out=np.ones(SHAPE, "int16"))


def columns(library, values):
    module = pytest.importorskip(library)
    if library == "pandas":
        column = module.Series(values, dtype="Int64")
        return [column, column.array, module.Index(column), column.to_frame(), column.astype("category")]
    if library == "polars":
        return [module.Series(values), module.DataFrame({"a": values}), module.Series(values).reshape((1, 2))]
    return [module.array(values), module.chunked_array([values]), module.table({"a": values})]


@pytest.mark.parametrize("library", ["pandas", "pyarrow", "polars"])
def test_missing_values_do_not_become_numbers(library):
    for whole, holed in zip(columns(library, [1, 2]), columns(library, [1, None]), strict=True):
        tag = "ab"[: np.ndim(np.asarray(whole))]
        for call in (
            lambda x: sk.to_copy(x, "int32"),
            lambda x: sk.to_copy([x], "uint8"),
            lambda x: sk.cat([x], dtype="int16", casting="unsafe"),
            lambda x, tag=tag: sk.reorder(x, tag, tag, dtype="int8"),
        ):
            assert call(whole).ravel().tolist() == [1, 2]
            with pytest.raises(ValueError, match="missing values"):
                call(holed)
    holed = columns(library, [1, None])[0]
    np.testing.assert_array_equal(sk.to_copy(holed, "float32"), [1, np.nan])
    with pytest.raises(ValueError, match="missing values"):
        sk.quantize(holed, 1)


class Stored:
    """As an array of Zarr or HDF5."""

    shape, dtype = (2**20, 2**20), np.dtype("f4")

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("it was read")


def test_a_lazy_array_is_not_read_for_its_shape():
    like = sk.empty(Stored.shape, backend="meta")
    layout = sk.Layout("ab", a=2**20, b=2**20)
    for result in (
        sk.to_copy(Stored(), backend="meta"),
        sk.to_copy(Stored(), out=like),
        sk.empty_like(Stored(), backend="meta"),
        sk.reorder(Stored(), "ab", "ba", scale=2, backend="meta"),
        sk.Reorder(layout, layout, "f4")(Stored(), like),
    ):
        assert (result.shape, result.dtype, result.strides) == (like.shape, like.dtype, like.strides)
    small = Stored()
    small.shape = (2, 3)
    assert sk.empty_like(small).strides == (12, 4)
