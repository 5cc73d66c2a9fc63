"""Each cache, on calls in a row that differ in one argument. `sequences.py` draws such calls at random."""

import itertools
import mmap
import sys

import ml_dtypes
import numpy as np
import oracles
import pytest
from draws import ALIGNED, FLOATS, GAPPED, REALS
from optional import skip_without

import stridekit as sk
from stridekit import _dtypes
from stridekit.backends import limits, schemes
from stridekit.ops import layouts
from stridekit.ops._support import axes, codes, mappings, records, sources

F4, F8 = np.dtype("f4"), np.dtype("f8")
DTYPES = [*REALS, *(dtype.newbyteorder() for dtype in REALS if dtype.itemsize > 1)]
NUMBERS = [dtype for dtype in DTYPES if dtype.kind != "b"]
PATTERNS = ["(a b) c -> a b c", "(a b) c -> c b a", "(b a) c -> a b c"]
CUBE = np.arange(27, dtype="f4").reshape(3, 3, 3)

# For each memoized function, the values of each of its arguments.
MEMOIZED = {
    _dtypes.integer_range: [DTYPES],
    _dtypes.number_range: [NUMBERS],
    _dtypes.least_positive: [FLOATS],
    _dtypes.is_float: [DTYPES],
    _dtypes.part_dtype: [[*DTYPES, np.dtype("c8"), np.dtype("c16")]],
    _dtypes.scaling_dtype: [DTYPES, DTYPES],
    axes.keyword_axes: [["scale -> scale", "shift -> shift", "a -> a"]],
    axes.parse: [PATTERNS],
    axes.pattern_plan: [PATTERNS, [(6, 2), (6, 3)], [(("a", 2),), (("a", 3),), (("b", 2),)], [None, "a", "c"]],
    codes.is_code: [DTYPES],
    layouts._parse: [["nc", "cn", "nC4c", "nC8c", "Nc4n"]],
    layouts.blocked_digits: [["ab", "ba", "aB4b"], ["ab", "aB4b", "aB8b", "Ba2b2a", "aC4c"]],
    layouts.true_sizes: [["aB4b", "aB4B"], ["ab", "ba"], [(2, 2, 4), (3, 2, 4)], [(("b", 7),), (("b", 8),)]],
    limits.factor_limits: [[F4, F8], [None, *NUMBERS]],
    records.has_gaps: [[*GAPPED, np.dtype("u1,f4"), np.dtype((ALIGNED, 2)), np.dtype("V8")]],
    records._repeated_mask: [GAPPED],
    schemes.ranges_of: [schemes.SCHEMES, [np.dtype("i1"), np.dtype(ml_dtypes.int4), FLOATS[4]], FLOATS, [F4, F8]],
    sources.keeps_values: [DTYPES, DTYPES],
}


def test_every_memoized_function_of_the_ops_is_listed():
    modules = [module for name, module in sys.modules.items() if name.startswith("stridekit.")]
    found = {value for module in modules for value in vars(module).values() if type(value) is type(axes.parse)}
    assert {each for each in found if not any(word in each.__module__ for word in ("vulkan", "torch"))} == set(MEMOIZED)


@pytest.mark.parametrize("function", MEMOIZED, ids=lambda function: function.__name__)
def test_a_memoized_function_gives_what_it_would_compute(function):
    """The keys hold all arguments, but two that are equal share an entry."""
    for arguments in itertools.product(*MEMOIZED[function]):
        np.testing.assert_equal(function(*arguments), function.__wrapped__(*arguments), str(arguments))


def in_a_row(first, **changes):
    """The first call's keywords, before and after each change to one of them."""
    for name, values in changes.items():
        for value in values:
            yield first
            yield first | {name: value}
    yield first


@pytest.mark.parametrize("scale", [None, np.float32([1, 2, 3])])
def test_the_boxes_of_reorder(scale):
    first = {"src": "abc", "dst": "aCb4c", "n": 3, "dim": "a", "scale": scale, "dtype": "f4"}
    changes = {"src": ["bac"], "dst": ["aCb8c", "bCa4c"], "dim": ["b", "c"], "scale": [None, 2.0], "dtype": ["f2"]}
    for call in in_a_row(first, **changes, n=[2]):
        call = dict(call)
        x = CUBE[..., : call.pop("n")]
        sizes = dict(zip(call["src"], x.shape, strict=True))
        expected = oracles.reorder(x, sizes=sizes, **call)
        oracles.assert_same(sk.reorder(x, **call), expected)
        tags = [sk.Layout(call.pop(name), **sizes) for name in ("src", "dst")]
        oracles.assert_same(sk.Reorder(*tags, "f4", **call)(x), expected)


def test_the_boxes_of_a_plain_reorder_are_not_those_of_a_scaled_one():
    sizes = dict.fromkeys("abc", 3)
    for call in in_a_row({"scale": None, "dtype": "f4"}, scale=[2.0], dtype=["i1"]):
        oracles.assert_same(
            sk.reorder(CUBE, "abc", "baC4c", **call), oracles.reorder(CUBE, "abc", "baC4c", sizes, **call)
        )


def test_the_plans_of_rearrange():
    first = {"rows": 12, "b": 2, "after": ("c", "b", "a"), "along": "a"}
    for call in in_a_row(first, rows=[6], b=[3], after=[("b", "c", "a")], along=["b", "c"]):
        x = np.arange(call["rows"] * 2, dtype="f4").reshape(-1, 2)
        extents = {"a": call["rows"] // call["b"], "b": call["b"], "c": 2}
        scale = np.arange(1, extents[call["along"]] + 1, dtype="f4")
        result = sk.rearrange(x, f"(a b) c -> {' '.join(call['after'])}", b=call["b"], scale=scale, along=call["along"])
        after = [[name] for name in call["after"]]
        oracles.assert_same(result, oracles.rearrange(x, "abc", after, extents, F4, call["along"], scale=scale))


def check_conversions(send, **more_changes):
    """These jobs have the same loops, or all but one stride, so only the rest of a plan's key tells them apart."""
    bits = np.random.default_rng(0).integers(256, size=(70, 140), dtype="u1")
    first = {"source": "f2", "dtype": "i1", "scale": None, "nan": None, "rounds": True, "step": 1}
    sources = ["bfloat16", ">f2", "i2", "u2"]
    targets = ["u1", "int4", "uint4", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3", "float8_e5m2", "?"]
    for call in in_a_row(first, source=sources, dtype=targets, scale=[0.5], rounds=[False], step=[-1], **more_changes):
        x = bits.view(call["source"])
        dtype = np.dtype(call["dtype"])
        x = x[:: call["step"]]
        if call["rounds"]:
            result = sk.reorder(send(x), "ab", "ba", dtype=dtype, scale=call["scale"], nan=call["nan"])
            expected = oracles.with_nan(x.T, call["scale"], None, dtype, call["nan"])
        else:
            result = sk.to_copy(send(x.T), dtype)
            expected = oracles.convert(x.T, dtype)
        oracles.assert_same(sk.to_copy(result, backend="cpu"), expected, any_nan=True)


@pytest.mark.usefixtures("no_reports")
def test_the_engines_plans_of_conversions(engine):
    check_conversions(lambda x: x, nan=[5, 6])


@pytest.mark.usefixtures("no_reports")
def test_vulkans_pipelines_and_formats():
    skip_without("vulkan")
    check_conversions(lambda x: sk.to_copy(x, backend="vulkan"))


def test_the_engines_plans_of_codes(engine):
    x = np.linspace(-200, 200, 4900, dtype="f4").reshape(70, 70).T
    first = {"scale": 1.0, "zero_point": 0, "dtype": "i1", "quant_min": -100, "quant_max": 100}
    for call in in_a_row(first, scale=[2.0], zero_point=[3, 0.5], quant_min=[-99, None], quant_max=[99, None]):
        oracles.assert_same(sk.quantize(x, **call), oracles.quantize(x, **call))


def test_the_engines_plans_of_gathers(engine):
    table = np.arange(400 * 6, dtype="f4").reshape(400, 6)
    first = {"rows": 200, "step": 1, "dtype": "i2", "low": 0}
    for call in in_a_row(first, rows=[100], step=[2], dtype=["u2", ">i2", "i4"], low=[-200]):
        x = table[:: call["step"]][: call["rows"]]
        index = np.random.default_rng(0).integers(call["low"], call["rows"], (3000, 6)).astype(call["dtype"])
        oracles.assert_same(sk.gather(x, 0, index), oracles.gather(x, 0, index))
        index[-1, -1] = call["rows"]
        with pytest.raises(IndexError):
            sk.gather(x, 0, index)


def test_the_engines_plans_of_joins(engine):
    x = np.arange(3000 * 8, dtype="u2").reshape(3000, 8)
    for call in in_a_row({"edges": [2, 4], "step": 1}, edges=[[1, 4], [2, 6], [4], [2, 4, 6]], step=[-1]):
        arrays = np.split(x[:: call["step"]], call["edges"], 1)[::-1]
        oracles.assert_same(sk.cat(arrays, 1), np.concatenate(arrays, 1))


def test_more_jobs_than_the_engine_keeps_plans_for(engine):
    arrays = [np.arange(3 * n * 50, dtype="u2").reshape(3, n, 50) for n in range(40, 52)]
    for x in [*arrays, *arrays[::-1], *arrays[::2], *arrays]:
        oracles.assert_same(sk.permute_copy(x, (2, 1, 0)), x.T)


def test_the_dtypes_of_tensors():
    torch = pytest.importorskip("torch")
    import stridekit.torch as skt

    for name in 2 * [
        "float16",
        "bfloat16",
        "int16",
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e5m2",
        "int8",
        "uint8",
    ]:
        tensor = skt.to_copy([1, 2], name)
        assert (tensor.dtype, tensor.tolist()) == (getattr(torch, name), [1, 2])
        assert sk.copy(tensor).dtype.name == name


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which file a map shows")
def test_the_places_of_maps(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(bytes(2 * mmap.PAGESIZE))
    files = {}
    for call in in_a_row({"name": "a", "offset": 0}, name=["b"], offset=[mmap.PAGESIZE]):
        with (
            open(tmp_path / call["name"], "r+b") as file,
            mmap.mmap(file.fileno(), mmap.PAGESIZE, offset=call["offset"]) as mapping,
        ):
            identity, shift = mappings.place_in_file(mapping)
            assert np.frombuffer(mapping, "u1").ctypes.data + shift == call["offset"]
            assert files.setdefault(identity, call["name"]) == call["name"]
