"""The two conversion rules, on every pair of tuned dtypes and on the values where rounding goes wrong."""

import functools
import subprocess
import sys
from fractions import Fraction

import ml_dtypes
import numpy as np
import oracles
import pytest
from draws import EXTENSIONS, FEW_BITS, FLOATS, INTEGERS, MINIFLOATS, NIBBLES, REALS, telling_values

import stridekit as sk

pytestmark = pytest.mark.usefixtures("no_reports")

SMALL_FLOATS = [FLOATS[0], FLOATS[3], *MINIFLOATS]
COMPLEX_HALVES = [dtype for dtype in EXTENSIONS if "complex" in dtype.name]
RULES = {"cast": sk.to_copy, "round": lambda x, dtype: sk.reorder(x, "a", "a", dtype=dtype)}


def check(x, dtype, rule="cast", wanted=None):
    wanted = oracles.convert(x, dtype, rule) if wanted is None else wanted
    try:
        oracles.assert_same(RULES[rule](x, dtype), wanted, any_nan=True)
    except AssertionError as failure:
        failure.add_note(f"{x.dtype} to {dtype}, rule {rule}")
        raise


@np.errstate(all="ignore")
def astype(x, dtype):
    """NumPy's and ml_dtypes' own, but a float with no infinity saturates."""
    if not np.isinf(np.float32(np.inf).astype(dtype)):
        x = np.clip(x, float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max))
    return x.astype(dtype)


def every_pattern(dtype):
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def byte_orders(dtype):
    return [dtype, dtype.newbyteorder()] if dtype.itemsize > 1 else [dtype]


@functools.cache
def turning_points(target, source):
    """Each value of a small float, each tie between two, the point of overflow, and their neighbours in `source`."""
    with np.errstate(invalid="ignore"):
        values = np.unique(np.abs(every_pattern(target).astype(np.float64)))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    with np.errstate(over="ignore"):
        points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [np.inf, np.nan, 1e300]]).astype(source)
        points = np.concatenate(
            [points, np.nextafter(points, source.type(0)), np.nextafter(points, source.type(np.inf))]
        )
    return np.concatenate([points, -points])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("source", REALS, ids=str)
def test_every_pair(source, rule, engine):
    for ordered in byte_orders(source):
        x = telling_values(ordered)[:1099]
        for target in REALS:
            for dtype in byte_orders(target):
                check(x, dtype, rule)


@pytest.mark.parametrize("source", SMALL_FLOATS, ids=str)
def test_every_bit_pattern_of_a_small_float(source, engine):
    x = every_pattern(source)
    for target in (*FLOATS[1:3], *SMALL_FLOATS):
        if target != source:
            check(x, target, wanted=astype(x.astype(np.float32), target))
    for target in (np.dtype(bool), *INTEGERS[:6]):
        check(x, target, "cast")
        check(x, target, "round")


@pytest.mark.parametrize("source", INTEGERS[:4] + FEW_BITS, ids=str)
def test_every_small_integer(source, engine):
    for target in SMALL_FLOATS + INTEGERS[:4]:
        check(every_pattern(source)[: 2 ** oracles.bits(source)], target, "round")


@pytest.mark.parametrize("target", SMALL_FLOATS, ids=str)
def test_ties_subnormals_and_overflow_on_the_way_down(target, engine):
    x = turning_points(target, np.dtype("f4"))
    check(x, target, wanted=astype(x, target))
    check(turning_points(target, np.dtype("f8")), target)


@pytest.mark.parametrize("target", SMALL_FLOATS, ids=str)
def test_the_oracle_rounds_float32_as_numpy_and_ml_dtypes_do(target):
    x = turning_points(target, np.dtype("f4"))
    with np.errstate(all="ignore"):
        oracles.assert_same(oracles.convert(x, target), astype(x, target), any_nan=True)


def test_float64_to_float32_at_ties_subnormals_and_overflow(engine):
    bits = np.concatenate([np.arange(64), 2**23 + np.arange(-32, 32), 0x7F7FFFFF - np.arange(64)])
    values = bits.astype("u4").view("f4").astype("f8")
    ties = values + 2.0 ** (np.maximum(bits >> 23, 1) - 151)
    x = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    check(np.concatenate([x, -x]), np.dtype("f4"))


@pytest.mark.parametrize("target", FLOATS, ids=str)
@pytest.mark.parametrize("source", INTEGERS[4:], ids=str)
def test_wide_integers_round_once(source, target, engine):
    (low, high), precision = oracles.limits(source), ml_dtypes.finfo(target).nmant + 1
    ties = [2**top + odd * 2 ** (top - precision) for top in range(precision, 64) for odd in (1, 3)]
    values = [sign * tie + nudge for tie in ties for nudge in (-1, 0, 1) for sign in (1, -1)]
    values = [n for n in [*values, low, high] if low <= n <= high]
    units = [2 ** max(abs(n).bit_length() - precision, 0) for n in values]
    nearest = [float(round(Fraction(n, unit)) * unit) for n, unit in zip(values, units, strict=True)]
    check(np.array(values, source), target, wanted=astype(np.array(nearest), target))


@pytest.mark.parametrize(("rule", "whole"), [("cast", int), ("round", round)])
@pytest.mark.parametrize("source", ["f4", "f8"])
def test_floats_saturate_at_each_integers_limits(source, rule, whole, engine):
    x = np.array([2.0**bits + half / 2 for bits in range(66) for half in range(-3, 4)], source)
    x = np.concatenate([x, np.nextafter(x, x.dtype.type(0))])
    x = np.concatenate([x, -x])
    for target in INTEGERS + FEW_BITS:
        low, high = oracles.limits(target)
        wanted = [min(max(whole(value), low), high) for value in x.tolist()]
        assert RULES[rule](x, target).tolist() == wanted, target
        special = np.tile(np.array([np.nan, -np.nan, np.inf, -np.inf], source), 17)
        assert RULES[rule](special, target).tolist() == [0, 0, high, low] * 17, target


@pytest.mark.parametrize("target", FLOATS[:4], ids=str)
def test_infinities_and_nans_among_usual_values(target, engine):
    for bits in (0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00000, 0x7F800001, 0x7FFFFFFF):
        x = np.arange(3000, dtype="f4")
        x.view("u4")[::97] = bits
        check(x, target)
        scaled = sk.reorder(x, "a", "a", dtype=target, scale=-2)
        oracles.assert_same(scaled, oracles.scaled(x, -2, -0.0, target), any_nan=True)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("source", ["f4", "f8"])
def test_floats_that_all_fit_an_integer_or_all_but_one(source, rule, engine):
    for target in INTEGERS + FEW_BITS:
        low, high = oracles.limits(target)
        x = np.linspace(max(low, -(2**50)), min(high, 2**50) * 0.99, 70).astype(source)
        check(x, target, rule)
        for value in (low - 1, high + 1, 2**50, 2**51, -(2**50) - 1):
            check(np.append(x, x.dtype.type(value)), target, rule)


def test_which_op_has_which_rule(engine):
    for value, cast, rounded in ((2.7, 2, 3), (300, 44, 255)):
        x = np.array([[value]])
        assert sk.to_copy(x, "u1").item() == sk.to_dim_order_copy(x, dtype="u1").item() == cast
        assert sk.embedding(x, 0, dtype="u1").item() == cast
        assert [join([x], dtype="u1", casting="unsafe").item() for join in (sk.cat, sk.stack)] == [cast, cast]
        assert [sk.reorder(x, "ab", "ba", dtype="u1", scale=scale).item() for scale in (None, 1)] == [rounded] * 2


def test_any_nonzero_byte_of_a_bool_is_true(engine):
    x = np.arange(256, dtype="u1").view(bool)
    for target in INTEGERS + FLOATS:
        assert sk.to_copy(x, target).tolist() == [0] + [1] * 255, target


def test_the_high_half_of_a_4_bit_value_is_ignored(engine):
    for dtype in NIBBLES:
        x = every_pattern(dtype)
        assert sk.to_copy(x, "f4").tolist() == x[:16].tolist() * 16
        assert sk.pack_int4(x).tolist() == oracles.pack_int4(x[:16]).tolist() * 16


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("i2", "c8"),
        ("c16", "c8"),
        ("c8", "?"),
        ("g", "i2"),
        ("i2", "U"),
        ("U2", "f4"),
        ("i8", "M8[s]"),
        ("M8[s]", "M8[ms]"),
        ("f4", "O"),
        ("O", "i2"),
        ("i2", "T"),
        ("u1,f4", "i8,f8"),
    ],
)
def test_numpy_converts_the_rest(source, target):
    x = np.arange(12).reshape(3, 4).astype(source).T
    result, wanted = sk.to_copy(x, target), x.astype(target)
    assert (result.dtype, result.tolist()) == (wanted.dtype, wanted.tolist())


@pytest.mark.parametrize("dtype", [dtype for dtype in MINIFLOATS if "fn" in dtype.name], ids=str)
@pytest.mark.parametrize("rule", RULES)
def test_a_float_with_no_infinity_saturates(rule, dtype, engine):
    low, high = float(ml_dtypes.finfo(dtype).min), float(ml_dtypes.finfo(dtype).max)
    for source in ("f4", "f8", "g", "bfloat16"):
        assert RULES[rule](np.array([3e38, np.inf, -3e38, -np.inf], source), dtype).tolist() == [high, high, low, low]
    assert sk.reorder(np.uint8([2]), "a", "a", dtype=dtype, scale=1.6e38).tolist() == [high]


@pytest.mark.parametrize("dtype", COMPLEX_HALVES, ids=str)
def test_complex_numbers_of_two_halves(dtype):
    x = np.complex64([1.5 - 2j, 300j])
    halves = sk.to_copy(x, dtype)
    oracles.assert_same(halves, x.astype(dtype))
    assert sk.to_copy(halves, "c16").tolist() == x.tolist()
    assert sk.to_copy(halves, bool).tolist() == [True, True]
    assert sk.reorder(halves, "a", "a", scale=2).astype("c8").tolist() == (2 * x).tolist()
    assert sk.to_copy(np.int8([-3]), dtype).astype("c8").tolist() == [-3]
    with pytest.warns(np.exceptions.ComplexWarning):
        assert sk.to_copy(halves, "int8").tolist() == [1, 0]


def test_long_double_rounds_once():
    x = np.array([1 + 2**-11], np.longdouble)
    assert sk.to_copy(np.nextafter(x, 2), "float16").tolist() == [1 + 2**-10]


@pytest.mark.parametrize("dtype", ["f4", "i4", "bfloat16"])
def test_dropping_an_imaginary_part_warns_as_numpy_does(dtype):
    with pytest.warns(np.exceptions.ComplexWarning):
        assert sk.to_copy([1 + 2j], dtype).tolist() == [1]


def test_names_of_ml_dtypes_need_no_import_and_say_when_it_is_missing():
    script = """
import sys
import stridekit as sk

class Absence:
    def find_spec(name, *_):
        if name == "ml_dtypes":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absence)
print(sk.to_copy([2.5], "float16"))
try:
    sk.to_copy([2.5], "bfloat16")
except TypeError as error:
    print(error)
sys.meta_path.remove(Absence)
print(sk.to_copy([2.5], "bfloat16").dtype)
"""
    lines = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True).stdout
    assert lines.splitlines() == [
        "[2.5]",
        "to_copy: dtype is 'bfloat16', which needs ml_dtypes: pip install ml_dtypes",
        "bfloat16",
    ]
