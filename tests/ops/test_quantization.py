"""Quantization beside ONNX's own cases, on every code, on each of the CPU's routes, and with bad input."""

import importlib
import re
import tracemalloc

import ml_dtypes
import numpy as np
import oracles
import pytest
from calls import FOUR_BITS, RARE_CODES

import stridekit as sk

WEIGHTS = np.random.default_rng(0).standard_normal((600, 1024), np.float32)
WEIGHTS[7] = WEIGHTS[:, 64:96] = 0
FLOAT_CODES = [dtype for dtype in RARE_CODES if not oracles.limits(dtype)]
ONNX_NAMES = {"QuantizeLinear": "quantize", "DequantizeLinear": "dequantize", "DynamicQuantizeLinear": None}


@pytest.fixture(scope="module")
def onnx_cases():
    """Importing a module of ONNX's node tests makes its cases. Its own way to collect them makes every op's."""
    node = pytest.importorskip("onnx.backend.test.case.node")
    for name in ONNX_NAMES:
        importlib.import_module(f"{node.__name__}.{name.lower()}")
    # For an array of zeros, DynamicQuantizeLinear has the scale 1 where ours is 0.
    return [case for case in node._NodeTestCases if not case.name.endswith(("expanded", "linear_zero_input"))]


def test_onnx_node_cases(onnx_cases, engine):
    import onnx

    assert len(onnx_cases) >= 30
    for case in onnx_cases:
        (node,), (inputs, outputs) = case.model.graph.node, case.data_sets[0]
        inputs, outputs = (
            [onnx.numpy_helper.to_array(a) if isinstance(a, onnx.TensorProto) else np.asarray(a) for a in arrays]
            for arrays in (inputs, outputs)
        )
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if name := ONNX_NAMES[node.op_type]:
            dim = options.get("axis", 1) if inputs[1].size > 1 else None
            results = [
                getattr(sk, name)(*inputs, dtype=outputs[0].dtype, dim=dim, block_size=options.get("block_size"))
            ]
        else:
            results = sk.quantize_dynamic(inputs[0], "uint8", scheme="minmax")
        for result, expected in zip(results, outputs, strict=True):
            assert (result.dtype, result.tolist()) == (expected.dtype, expected.tolist()), case.name


@pytest.mark.usefixtures("no_reports")
@pytest.mark.parametrize("dtype", FLOAT_CODES, ids=str)
def test_every_float_code_and_every_tie_between_two(dtype, engine):
    codes = np.arange(2 ** oracles.bits(dtype), dtype="u1").repeat(32).view(dtype)
    values = codes.astype("f4")
    np.testing.assert_array_equal(sk.dequantize(codes, -0.25), values * -0.25)
    finite = np.unique(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    x = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), 1.1 * finite, [np.inf]])
    for source in (x.astype("f4"), x.astype("f8")):
        expected = np.clip(source.astype("f4"), finite[0], finite[-1]).astype(dtype).astype("f4")
        np.testing.assert_array_equal(
            sk.quantize(source.astype("f4").astype(source.dtype) * 4, 4, 0, dtype).astype("f4"), expected
        )


LAYOUTS = {
    "whole": (WEIGHTS, {}),
    "rows": (WEIGHTS, {"dim": 0}),
    "long rows": (WEIGHTS.reshape(30, -1), {"dim": 0}),
    "columns": (WEIGHTS[:, :1002], {"dim": 1}),
    "few columns": (WEIGHTS.reshape(-1, 4), {"dim": 1}),
    "blocks": (WEIGHTS, {"dim": 1, "block_size": 32}),
    "odd blocks": (WEIGHTS[:40], {"dim": 1, "block_size": 5}),
    "odd blocks in slabs": (WEIGHTS.reshape(1, -1)[:, :-2], {"dim": 1, "block_size": 1001}),
    "blocks down": (WEIGHTS, {"dim": 0, "block_size": 32}),
    "transposed": (WEIGHTS.T, {"dim": 1, "block_size": 32}),
    "reversed": (WEIGHTS[::-1, ::-1], {"dim": 1, "block_size": 16}),
    "tiles": (WEIGHTS[:, :1000], {"dim": (0, 1), "block_size": 128}),
    "halves": (WEIGHTS[:64].reshape(-1, 2, 16).swapaxes(1, 2), {"dim": 0}),
    "long halves": (WEIGHTS[:64].reshape(-1, 2, 64).swapaxes(1, 2), {"dim": 0}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_large_arrays(layout, engine):
    x, blocks = LAYOUTS[layout]
    kinds = [
        ("int8", "absmax", "f2"),
        ("int4", "signed", "f4"),
        ("uint4", "minmax", "bfloat16"),
        (FOUR_BITS[2], "mx", "float8_e8m0fnu"),
    ]
    dtype, scheme, scale_dtype = kinds[(len(engine) + list(LAYOUTS).index(layout)) % 4]
    packed = dtype != "int8"
    q = sk.quantize_dynamic(x, dtype, scheme=scheme, scale_dtype=scale_dtype, packed=packed, **blocks)
    scale, zero_point = oracles.found_scales(x, dtype, scheme=scheme, scale_dtype=scale_dtype, **blocks)
    codes = oracles.quantize(x, scale, zero_point, dtype, packed=packed, **blocks)
    for got, expected in zip(q, (codes, scale, zero_point), strict=True):
        oracles.assert_same(np.asarray(got), np.asarray(expected, order="C"))
    oracles.assert_same(sk.quantize(x, *q[1:], dtype, packed=packed, **blocks), np.asarray(codes, order="C"))
    restored = sk.dequantize(*q, packed=dtype if packed else None, out=np.empty_like(x), **blocks)
    assert np.array_equal(restored, oracles.dequantize(*q, "f4", packed=dtype if packed else None, **blocks))
    assert not restored[x == 0].any()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bad", [np.nan, -np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_refused_and_out_is_kept(layout, bad):
    x, blocks = LAYOUTS[layout]
    x, out = x.copy("K"), np.ones(x.shape, "i1")
    x[(-1,) * x.ndim] = bad
    for target in (None, out):
        with pytest.raises(ValueError, match=f"x holds {'NaN' if np.isnan(bad) else 'infinity'}, .*replace it"):
            sk.quantize_dynamic(x, out=target, **blocks)
    assert out.all()


@pytest.mark.parametrize("size", [3, 64])
def test_extreme_blocks(size, engine):
    top = np.finfo("f4").max
    x = np.float32([[0, -0.0], [1e-45, 0], [top, -top], [-3, 3]]).repeat(size, 1)
    assert sk.quantize_dynamic(x, dim=0, scheme="signed").scale.tolist() == [0, -(2.0**-149), top / 128, 3 / 128]
    assert sk.quantize_dynamic(x, dim=0, scheme="mx").scale.tolist() == [2.0**-127, 2.0**-127, 2.0**121, 2.0**-5]
    assert sk.quantize_dynamic(x, "u1", dim=0, scheme="minmax").scale[2] == top / np.float32(127.5)


@pytest.mark.parametrize("scale_dtype", ["f4", "bfloat16"])
@pytest.mark.parametrize("rows", [1, 2])
def test_values_next_to_ties_get_the_codes_of_a_division(scale_dtype, rows, engine):
    rng = np.random.default_rng(5)
    for size in (2.0**-120, 2.0**-63, 0.01, 2.0**63, 2.0**100):
        scales = (size * rng.uniform(1, 2, (200, 1))).astype(scale_dtype).astype("f4")
        ties = scales * np.float32(rng.integers(-126, 126, (200, 32)) + 0.5)
        x = (ties.view("i4") + rng.integers(-1, 2, ties.shape, "i4")).view("f4")
        x[:, :1] = 127 * scales
        x = np.tile(x.ravel(), (rows, 1))
        q = sk.quantize_dynamic(x, dim=(0, 1), block_size=(rows, 32), scale_dtype=scale_dtype)
        assert np.array_equal(q.values, np.rint(x / q.scale.astype("f4").repeat(32, 1)))


def test_a_zero_point_that_is_not_whole_is_added_before_rounding(engine):
    x = np.float32([0.3, 0.5, 1, 2]).repeat(40)
    assert sk.quantize(x, 1, 1.5)[::40].tolist() == [2, 2, 2, 4]
    assert sk.quantize(x, 1, 1.0)[::40].tolist() == sk.quantize(x, 1, 1)[::40].tolist() == [1, 1, 2, 3]


def test_the_dtype_of_out_is_the_default():
    assert sk.quantize([300.0], 1, out=np.empty(1, "i2")).item() == 300
    assert sk.dequantize([3], 0.5, out=np.empty(1, ml_dtypes.bfloat16)).item() == 1.5


@pytest.mark.parametrize("dtype", ["f2", ">f2", "bfloat16", "float8_e8m0fnu", "float8_e4m3fnuz"])
def test_nan_among_many_narrow_scales_is_refused(dtype):
    scales = np.ones(500, dtype)
    scales[-1] = np.nan
    with pytest.raises(ValueError, match="scale has the value nan"):
        sk.dequantize(np.ones(500, "i1"), scales, dim=0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dim", "size"), [(None, None), (1, 32), (1, 33), ((0, 1), 128), ((0, 1), 127)], ids=str)
def test_no_full_size_temporary(order, dim, size):
    x, blocks = np.ones((2048, 4096), "f4", order), {"dim": dim, "block_size": size}
    tracemalloc.start()
    try:
        q = sk.quantize_dynamic(x, "int4", scheme="signed", scale_dtype="f2", packed=True, **blocks)
        sk.dequantize(*q, packed="int4", out=x, **blocks)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < q.values.nbytes + 3 * 2**20 and (x == 1).all()


def test_explain_reports_the_pass_and_runs_nothing():
    x, out = np.full((64, 256), np.nan, "f4"), np.ones((64, 128), "u1")
    plan = sk.explain(sk.quantize_dynamic, x, "int4", dim=1, block_size=32, packed=True)
    assert [job.kernel for job in plan.jobs] == ["blocks"]
    for source in (x, x.astype("f8"), np.asfortranarray(x)):
        assert sk.explain(sk.quantize_dynamic, source, "int4", packed=True, out=out).jobs and (out == 1).all()


X = np.ones((2, 6), "f4")


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "for uint8 use 'minmax'", lambda: sk.quantize_dynamic(X, "u1")),
        (ValueError, "use 'absmax' or 'mx'", lambda: sk.quantize_dynamic(X, "float8_e4m3fn", scheme="minmax")),
        (ValueError, "use scheme='mx'", lambda: sk.quantize_dynamic(X, scale_dtype="float8_e8m0fnu")),
        (ValueError, "use a wider scale_dtype", lambda: sk.quantize_dynamic(X * 1e8, scale_dtype="f2")),
        (ValueError, "last dim must be even; pad it", lambda: sk.quantize_dynamic(X[:, :5], "int4", packed=True)),
        (ValueError, "last dim must be even; pad it", lambda: sk.quantize(1.0, 1, 0, "int4", packed=True)),
        (TypeError, "with packed it must be 'int4'", lambda: sk.quantize(X, 1, packed=True)),
        (TypeError, "must be the dtype of the codes", lambda: sk.dequantize(X.view("u1"), 1, packed=True)),
        (TypeError, "with packed it must be uint8", lambda: sk.dequantize(X, 1, packed="int4")),
        (ValueError, "pass dim for a scale per channel", lambda: sk.quantize(X, X[:, :2])),
        (ValueError, "a scalar or (1, 2)", lambda: sk.quantize(X, X[:1, :1], dim=(0, 1), block_size=(2, 4))),
        (ValueError, "a scalar or (2,)", lambda: sk.quantize(X, X[:1], dim=0)),
        (ValueError, "one for each of dim (0, 1)", lambda: sk.quantize(X, 1, dim=(0, 1), block_size=(1, 2, 3))),
        (ValueError, "must be a value of int8", lambda: sk.quantize(X, 1, quant_max=128)),
        (ValueError, "must be a value of int8", lambda: sk.quantize(X, 1, quant_max=1.5)),
        (ValueError, "less than quant_max", lambda: sk.quantize(X, 1, quant_min=3, quant_max=3)),
        (ValueError, "range must hold 0", lambda: sk.quantize(X, 1, 0, "float8_e5m2", quant_min=1)),
    ],
)
def test_bad_input_says_what_to_change(error, message, call):
    with pytest.raises(error, match=re.escape(message)):
        call()
