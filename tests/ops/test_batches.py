"""`rearrange` beside einops, `collate` beside PyTorch, and what both say to bad input."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stridekit as sk

QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@st.composite
def patterns(draw):
    """A pattern, the shape of an input and the sizes that it needs."""

    def grouped(names):
        groups = []
        for name in names:
            groups += [[]] * (draw(st.integers(0, 9)) == 0)
            groups.append([*(groups.pop() if groups and draw(st.booleans()) else []), name])
        return groups

    def spelt(groups):
        return " ".join(draw(st.sampled_from([f"({' '.join(g)})", *(g or ["1"]) * (len(g) < 2)])) for g in groups)

    extents = draw(st.dictionaries(st.sampled_from(["b", "c", "h", "w", "dim", "x", "p_1"]), st.integers(1, 4)))
    new = draw(st.lists(st.sampled_from(["r", "2", "3"]), max_size=2, unique=True))
    rest = draw(st.none() | st.lists(st.integers(1, 3), max_size=2))
    before = grouped(extents)
    after = grouped(draw(st.permutations([*extents, *new, *["..."] * (rest is not None)])))
    shape = [int(np.prod([extents[name] for name in group])) for group in before]
    sizes = {name: extents[name] for group in before for name in group[1:]} | dict.fromkeys({"r"} & set(new), 2)
    return f"{'... ' * (rest is not None)}{spelt(before)} -> {spelt(after)}", (*(rest or ()), *shape), sizes


@QUICK
@given(patterns())
def test_rearrange_agrees_with_einops(case):
    einops, (pattern, shape, sizes) = pytest.importorskip("einops"), case
    x = np.arange(int(np.prod(shape))).reshape(shape)
    expected = np.asarray(einops.repeat(x, pattern, **sizes))
    np.testing.assert_array_equal(sk.rearrange(x, pattern, **sizes), expected, strict=True)
    if x.ndim:
        np.testing.assert_array_equal(sk.rearrange([item[...] for item in x], pattern, **sizes), expected, strict=True)


@settings(QUICK, max_examples=600)
@given(
    st.text() | st.lists(st.sampled_from([*"ab()120 .…@-_²٣", "...", "->", "->", "9" * 18, "9" * 5000])).map("".join)
)
def test_any_string_is_a_pattern_or_a_value_error(pattern):
    x = sk.empty((2, 3), backend="meta")
    for whole in (pattern, f"a b -> {pattern}", f"{pattern} -> b a", f"... -> ... {pattern}"):
        try:
            assert sk.rearrange(x, whole).size % 6 == 0
        except ValueError as error:
            assert re.match(r"rearrange: (pattern is|axis|x has|dim \d|the (size|result))", str(error))


@pytest.mark.parametrize(
    ("pattern", "sizes", "message"),
    [
        ("h w", {}, "must have one '->'"),
        ("h w -> h", {}, "axis 'w' is on the left only"),
        ("h w -> h w c", {}, r"axis 'c' is on the right only; .* pass c="),
        ("h h -> h", {}, "axis 'h' is on the left twice"),
        ("h (w 2) -> h w 2", {}, "axis '2' is on the left only"),
        ("h w -> ((h) w)", {}, "on the right parentheses nest"),
        ("h w) -> h w", {}, r"on the left a \) has no \("),
        ("h, w -> w h", {}, "'h,' is neither"),
        ("(...) -> ...", {}, "may not stand in parentheses"),
        ("h w -> ... h w", {}, "'...' is on the right only"),
        ("h w c -> c h w", {}, r"shape \(4, 6\), but .* needs 3 dims"),
        ("(h p) w -> h p w", {"p": 3}, "dim 0 of x has extent 4, which p=3 does not divide, so axis 'h' cannot"),
        ("(h p) w -> h p w", {"p": 0}, "axis 'h' cannot be inferred"),
        ("(h p) w -> h p w", {}, r"holds the axes \['h', 'p'\]"),
        ("h w -> w h", {"w": 5}, "dim 1 of x has extent 6, but w=5 makes it 5"),
        ("h 1 -> h", {}, "dim 1 of x has extent 6, but the pattern makes it 1"),
        ("h w -> w h", {"c": 1}, "has no axis 'c'"),
        ("h w -> h w r", {"r": 2**62}, "overflows 64 bits"),
        ("h w -> h (w r)", {"r": 2**62}, "overflows 64 bits"),
        ("h w -> w h", {"scale": [1, 2]}, "unless along says"),
    ],
)
def test_rearrange_points_at_the_axis(pattern, sizes, message):
    with pytest.raises(ValueError, match=f"^rearrange: .*{message}"):
        sk.rearrange(np.zeros((4, 6)), pattern, **sizes)


def test_a_size_that_equals_an_integer_is_not_taken_from_the_cache():
    assert sk.rearrange(np.zeros(4), "(a b) -> a b", b=2).shape == (2, 2)
    with pytest.raises(TypeError, match=r"b is 2\.0"):
        sk.rearrange(np.zeros(4), "(a b) -> a b", b=2.0)


def test_rearrange_names_the_item_of_a_list_that_does_not_fit():
    with pytest.raises(ValueError, match=r"^rearrange: arrays\[2\] has shape \(4,\)"):
        sk.rearrange([np.zeros(3), np.zeros(3), np.zeros(4)], "b w -> w b")


@QUICK
@given(
    st.lists(st.integers(0, 700), min_size=1, max_size=9),
    st.lists(st.integers(1, 9), max_size=2),
    st.sampled_from(["int64", "float32", "bfloat16", "uint8"]),
    st.sampled_from([("start", "right"), ("end", "left")]),
)
def test_collate_agrees_with_pad_sequence(lengths, inner, dtype, sides):
    torch = pytest.importorskip("torch")
    import stridekit.torch as skt

    seeded = torch.Generator().manual_seed(0)
    items = [torch.randint(100, (n, *inner), generator=seeded).to(getattr(torch, dtype)) for n in lengths]
    expected = torch.nn.utils.rnn.pad_sequence(items, batch_first=True, padding_value=7, padding_side=sides[1])
    torch.testing.assert_close(skt.collate(items, fill=7, align=sides[0]), expected, rtol=0, atol=0)


def test_collate_takes_lists_of_which_some_are_empty():
    batch = sk.collate(iter([[], [2**62 + 1, 2], range(1)]), fill=-1)
    np.testing.assert_array_equal(batch, np.array([[-1, -1], [2**62 + 1, 2], [0, -1]]), strict=True)


@pytest.mark.parametrize("dtype", [object, "U3", "T"])
def test_collate_takes_strings(dtype):
    batch = sk.collate([np.array(["a", "bcd"], dtype), np.array(["e"], dtype)], fill="_", size={0: 4}, align="center")
    assert batch.tolist() == [["_", "a", "bcd", "_"], ["_", "e", "_", "_"]]


@pytest.mark.parametrize("count", [2, 256, 257, 600])
@pytest.mark.parametrize("side", [1, 2, 9])
def test_crops_are_few_jobs_with_their_scales(count, side, engine):
    images = np.random.default_rng(0).integers(256, size=(count, 12, 12, 3), dtype=np.uint8)
    crops = [image[number % 3 :, number % 2 :][:side, :side] for number, image in enumerate(images)]
    scale, shift = np.float32([0.5, 0.25, 3]), np.float32([1, -2, 0])
    call = (crops, "hwc", "chw"), {"dtype": "float32", "scale": scale, "shift": shift, "dim": "c"}
    expected = (np.stack(crops) * scale + shift).transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(sk.collate(*call[0], **call[1]), expected, strict=True)
    assert len(sk.explain(sk.collate, *call[0], **call[1]).jobs) <= -(-count // 256)


@pytest.mark.parametrize("dtypes", [("u2", "i8"), ("f4", "f2"), ("S3", "S3"), ("i8", "i8")])
@pytest.mark.parametrize("inner", [(), (5,)])
def test_ragged_rows_are_one_job(dtypes, inner, engine):
    lengths = np.random.default_rng(0).integers(3000, size=40)
    items = [(np.arange(np.prod((*inner, n))) % 199).astype(dtypes[0]).reshape(*inner, n) for n in lengths]
    fill = np.array(-12).astype(dtypes[1])[()]
    expected = np.full((40, *inner, max(lengths)), fill)
    for slot, item in zip(expected, items, strict=True):
        slot[..., : item.shape[-1]] = item
    np.testing.assert_array_equal(sk.collate(items, fill=fill, dtype=dtypes[1]), expected, strict=True)
    assert len(sk.explain(sk.collate, items, fill=fill, dtype=dtypes[1]).jobs) == 1


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"size": {0: 2}}, ValueError, r"arrays\[1\] has shape \(3, 2\), which exceeds size\[0\] = 2"),
        ({"size": {0: 3, -2: 3}}, ValueError, "names a dim twice"),
        ({"size": {"h": 3}}, ValueError, "a key of size is 'h'"),
        ({"size": {0: 2**62, 1: 2**62}}, ValueError, "overflows 64 bits"),
        ({"fill": -1}, ValueError, "fill is -1, but it must be one that uint8 can hold"),
        ({"fill": [1, 2]}, TypeError, "fill is .* must be a scalar"),
        ({"src": "hwc"}, ValueError, r"arrays\[0\] has shape \(1, 2\), but src 'hwc' needs 3 dims"),
        ({"src": "W2w"}, ValueError, "blocks hide"),
        ({"dst": "wh"}, TypeError, "src is None"),
        ({"scale": 2}, TypeError, "need dtype or out"),
    ],
)
def test_collate_points_at_the_item(keywords, error, message):
    with pytest.raises(error, match=f"^collate: .*{message}"):
        sk.collate([np.zeros((1, 2), "uint8"), np.zeros((3, 2), "uint8")], **keywords)


def test_collate_names_the_item_of_another_rank():
    with pytest.raises(ValueError, match=r"arrays\[2\] has shape \(3,\), but arrays\[0\] has \(1, 2\)"):
        sk.collate([np.zeros((1, 2)), np.zeros((2, 2)), np.zeros(3)])


@pytest.mark.parametrize("source", ["f2", "f4", ">f8", "g"])
@pytest.mark.parametrize(("dtype", "nan"), [("u1", 255), (">i2", -9999), ("i8", 2**63 - 2)])
def test_nan_becomes_the_given_integer_without_a_warning(source, dtype, nan, engine):
    x = np.tile(np.array([1, np.nan, 3, np.inf], source), (700, 1))
    scaling = {"dtype": dtype, "scale": [2, 2, 2, 0], "nan": nan}
    plan = sk.Reorder(*[sk.Layout("nc", n=700, c=4)] * 2, source, dim="c", **scaling)
    for result in (
        sk.reorder(x, "nc", "nc", dim="c", **scaling),
        pickle.loads(pickle.dumps(plan))(x),
        sk.rearrange(x, "n c -> c n", along="c", **scaling).T,
        sk.collate(x, dim=0, **scaling),
    ):
        assert result.tolist() == [[2, nan, 6, nan]] * 700
    assert sk.collate([x[0, :3], x[0, 1:2]], dtype=dtype, nan=nan, fill=7).tolist() == [[1, nan, 3], [nan, 7, 7]]


@pytest.mark.parametrize(
    ("dtype", "nan", "error", "message"),
    [("u1", -1, ValueError, "from 0 to 255"), ("f4", 0, TypeError, "only for .* integers"), ("u1", 0.5, TypeError, "")],
)
def test_a_bad_nan(dtype, nan, error, message):
    with pytest.raises(error, match=f"^reorder: nan is {nan}, .*{message}"):
        sk.reorder([1], "a", "a", dtype=dtype, nan=nan)


def test_a_backend_that_does_not_know_of_nan_refuses_it():
    sk.register_backend("older", np.ndarray).primitives.update(sk.get_backend("numpy").primitives)
    try:
        with sk.use_backend("older"), pytest.raises(NotImplementedError, match="'older' takes no nan="):
            sk.rearrange([np.nan], "a -> a", dtype="u1", nan=1)
    finally:
        sk.unregister_backend("older")


class Harmless(np.ndarray):
    pass


@pytest.mark.parametrize(
    ("row", "last"),
    [([np.nan, 2.5, 2**60 + 1], 2**60 + 1), (np.array([np.nan, 2.5, np.inf]).view(Harmless), 2**63 - 1)],
)
def test_nan_is_replaced_in_a_list_that_has_huge_values(row, last):
    expected = [[77, 2, last]]
    assert sk.rearrange([row], "a b -> a b", dtype="i8", nan=77).tolist() == expected
    assert sk.reorder([row], "ab", "ab", dtype="i8", nan=77).tolist() == expected
    assert sk.collate([row], dtype="i8", nan=77).tolist() == expected
    with pytest.raises(ValueError, match="nan is 300"):
        sk.reorder([row], "ab", "ab", dtype="u1", nan=300)
