"""`collate` of samples that have fields, its keywords for ragged items, and its batches in a `DataLoader`."""

import collections
import functools
import re
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stridekit as sk

QUICK = settings(max_examples=120, derandomize=True, deadline=None, database=None)
Pair = collections.namedtuple("Pair", ["image", "label"])
DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64", "complex64"]
equal = functools.partial(np.testing.assert_array_equal, strict=True)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def skt(torch):
    import stridekit.torch

    return stridekit.torch


@pytest.fixture(params=["cpu", "numpy", "meta", "dask", "vulkan"])
def place(request):
    """A function that puts an array on a backend."""
    if request.param in ("cpu", "numpy"):
        with sk.use_backend(request.param):
            yield np.asarray
        return
    try:
        sk.empty(1, backend=request.param)
    except (ImportError, RuntimeError) as error:
        pytest.skip(str(error))
    yield functools.partial(sk.to_copy, backend=request.param)


def check(result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if sk.backend_of(result) != "meta":
        equal(sk.to_copy(result, backend="cpu"), expected)


# A form describes the samples of a batch: the name of a leaf, an array's description, or a container of forms.
Field = collections.namedtuple("Field", ["dtypes", "shape", "is_tensor"])
ARRAYS = st.builds(
    Field,
    st.lists(st.sampled_from(DTYPES), min_size=1, max_size=2),
    st.lists(st.integers(0, 3), max_size=3),
    st.booleans(),
)
FORMS = st.recursive(
    ARRAYS | st.sampled_from(["int", "float", "bool", "str", "scalar"]),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(tuple),
        st.builds(Pair, inner, inner),
        st.builds(lambda first, rest: [first, *rest], ARRAYS, st.lists(inner, max_size=2)),
        st.dictionaries(st.sampled_from(["a", "b", 0]), inner),
        st.dictionaries(st.sampled_from(["a", "b"]), inner).map(collections.OrderedDict),
    ),
    max_leaves=8,
)


def sample_of(form, rng, is_ragged, torch):
    if isinstance(form, Field):
        shape = [rng.integers(5), *form.shape[1:]] if is_ragged and form.shape else form.shape
        values = np.asarray(rng.integers(100, size=shape)).astype(
            form.dtypes[0] if is_ragged else rng.choice(form.dtypes)
        )
        return torch.from_numpy(values) if form.is_tensor else values
    if isinstance(form, str):
        return {"int": int, "float": float, "bool": bool, "str": str, "scalar": np.float32}[form](rng.integers(3))
    if isinstance(form, dict):
        return type(form)({key: sample_of(each, rng, is_ragged, torch) for key, each in form.items()})
    fields = [sample_of(each, rng, is_ragged, torch) for each in form]
    return Pair(*fields) if isinstance(form, Pair) else type(form)(fields)


def assert_same(ours, theirs, torch):
    if isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    elif not isinstance(theirs, dict) and theirs and isinstance(theirs[0], str):
        assert ours == list(theirs)
    else:
        assert (type(ours), len(ours)) == (type(theirs), len(theirs))
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_same(ours[key], theirs[key], torch)


@QUICK
@given(FORMS, st.integers(1, 5), st.integers(0, 99))
def test_samples_agree_with_default_collate(torch, skt, form, count, seed):
    rng = np.random.default_rng(seed)
    samples = [sample_of(form, rng, False, torch) for _ in range(count)]
    assert_same(skt.collate(samples), torch.utils.data.default_collate(samples), torch)


@QUICK
@given(FORMS, st.integers(1, 5), st.integers(0, 99), st.sampled_from([("start", "right"), ("end", "left")]))
def test_ragged_samples_agree_with_pad_sequence(torch, skt, form, count, seed, sides):
    from torch.utils.data._utils.collate import collate, default_collate_fn_map

    def padded(column, collate_fn_map):
        tensors = [torch.as_tensor(item) for item in column]
        if not tensors[0].ndim:
            return torch.stack(tensors)
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=1, padding_side=sides[1])

    rng = np.random.default_rng(seed)
    samples = [sample_of(form, rng, True, torch) for _ in range(count)]
    expected = collate(samples, collate_fn_map=default_collate_fn_map | {torch.Tensor: padded, np.ndarray: padded})
    assert_same(skt.collate(samples, fill=1, align=sides[0]), expected, torch)


def test_pairs_of_one_shape_are_not_merged(torch):
    x, y = sk.collate([(torch.ones(3), torch.arange(3))] * 4)
    equal(x, np.ones((4, 3), "f4"))
    equal(y, np.tile(np.arange(3), (4, 1)))


def test_fields_have_their_own_keywords_on_every_backend(place):
    image = np.arange(12, dtype="u1").reshape(2, 2, 3)
    samples = [
        {"pair": Pair(place(image), 3), "ids": place(np.int32([1, 2, 3])), "name": "a", "tags": [1.5]},
        {"tags": [], "name": "b", "ids": place(np.int32([4])), "pair": Pair(place(image[:1]), 4)},
    ]
    pixels = {"src": "hwc", "dst": "chw", "fill": [7, 8, 9], "dim": "c", "multiple": None}
    fields = {"pair": {"fields": {"image": pixels}}, "ids": {"lengths": True}}
    batch = sk.collate(samples, fields=fields, fill=-1, multiple={0: 4})
    second = np.stack([image[0], [[7, 8, 9]] * 2]).astype("u1")
    check(batch["pair"].image, np.stack([image, second]).transpose(0, 3, 1, 2))
    check(batch["ids"][0], np.int32([[1, 2, 3, -1], [4, -1, -1, -1]]))
    assert sk.backend_of(batch["ids"][0]) == sk.backend_of(samples[0]["ids"])
    equal(batch["ids"][1], np.int64([3, 1]))
    equal(batch["pair"].label, np.int64([3, 4]))
    equal(batch["tags"], np.float64([[1.5, -1, -1, -1], [-1] * 4]))
    assert batch["name"] == ["a", "b"]


@pytest.mark.parametrize(
    ("align", "rows"),
    [("start", [[1, 2, 3], [7, 0, 0]]), ("center", [[2, 3, 4], [0, 7, 0]]), ("END", [[4, 5, 6], [0, 0, 7]])],
)
def test_truncate_keeps_the_aligned_side(place, align, rows):
    items = [place(np.int32([1, 2, 3, 4, 5, 6])), place(np.int32([7]))]
    batch, lengths = sk.collate(items, size={0: 3}, truncate=True, align=align, lengths=True)
    check(batch, np.int32(rows))
    equal(lengths, np.int64([3, 1]))
    batch, lengths = sk.collate(items, size={0: 0}, truncate=True, align=align, lengths=True)
    check(batch, np.zeros((2, 0), "i4"))
    equal(lengths, np.int64([0, 0]))


def test_channels_are_padded_only_on_request(place):
    items = [place(np.ones((2, 2, 3), "u1")), place(np.ones((2, 2, 1), "u1"))]
    for keywords in ({}, {"size": {"h": 4}}, {"multiple": {"c": 4}}):
        with pytest.raises(ValueError, match=r"^collate: arrays\[1\] has shape \(2, 2, 1\), .* same channels"):
            sk.collate(items, "HWC", "chw", **keywords)
    for key in ("c", -1):
        check(sk.collate(items, "hwc", size={key: 3}), np.uint8([[[[1, 1, 1]] * 2] * 2, [[[1, 0, 0]] * 2] * 2]))


def test_a_fill_for_each_channel_comes_in_any_sequence(torch):
    items = [np.zeros((1, 3), "f4"), np.zeros((0, 3), "f4")]
    for fill in ((1, 2, 3), range(1, 4), np.array([3, 2, 1], ">i2")[::-1], torch.tensor([1.0, 2, 3])):
        equal(sk.collate(items, fill=fill, dim=1), np.float32([[[0, 0, 0]], [[1, 2, 3]]]))


def test_other_containers_and_text():
    batch = sk.collate(types.MappingProxyType({"a": ("x", [[1, 2]], ["p", "q"])}) for _ in range(2))
    assert type(batch) is types.MappingProxyType
    assert batch["a"][::2] == [["x", "x"], [["p", "p"], ["q", "q"]]]
    equal(batch["a"][1], np.int64([[[1, 2]]] * 2))
    assert sk.collate(["a", "bc"]) == ["a", "bc"]
    equal(sk.collate([["a", "b"], ["c"]], fill="_"), np.array([["a", "b"], ["c", "_"]]))
    equal(sk.collate([(1, "a"), (2, "bc")], fields={-1: {"dtype": "U2"}})[1], np.array(["a", "bc"]))


ROW = np.zeros(3, "u1")


@pytest.mark.parametrize(
    ("samples", "keywords", "error", "message"),
    [
        ([ROW, (ROW, 1)], {}, ValueError, "arrays[1] is a tuple or a list with fields, but arrays[0] is an array"),
        ([{"a": (1, 2)}, {"a": (1,)}], {}, ValueError, "arrays[1]['a'] has 1 fields, but arrays[0]['a'] has 2"),
        ([({"a": 1},), ({"a": 1},), ({"b": 1},)], {}, ValueError, "arrays[2][0]['a'] is missing"),
        ([{"a": 1}, {"a": 1, "b": 1}], {}, ValueError, "arrays[0]['b'] is missing, but arrays[1] has"),
        ([Pair(ROW, 1), Pair(ROW, "1")], {}, ValueError, "arrays[1].label is a string, but arrays[0].label is"),
        ([Pair(ROW, 1), (ROW, 1)], {}, ValueError, "arrays[0] is a named tuple of ('image', 'label')"),
        ([{"a": 1}, {"a": None}], {}, TypeError, "arrays[1]['a'] is of type NoneType"),
        ([{"a": ROW}, {"a": 1}], {}, ValueError, "arrays[1]['a'] has shape (), but arrays[0]['a'] has (3,)"),
        ([{"a": {"b": 1}}], {"fields": {"a": {"fields": {"c": {}}}}}, ValueError, "['a']['c'], which arrays[0]['a']"),
        ([(1, 2)], {"fields": {2: {}}}, ValueError, "fields names [2], which arrays[0] lacks; its fields are [0, 1]"),
        ([Pair(1, 2)], {"fields": {1: {}, "label": {}}}, ValueError, "name a field of arrays[0] twice"),
        ([(1, 2)], {"fields": {0: -100}}, TypeError, "must map the fields of arrays[0] to keywords"),
        ([(ROW,)], {"fields": {0: {"pad": 1}}}, TypeError, "keyword argument 'pad'"),
        ([(ROW[:1],), (ROW,)], {"fields": {0: {"size": {0: 2}}}}, ValueError, "arrays[1][0] has shape (3,), which exc"),
        ([{"a": ROW}], {"fill": -1}, ValueError, "in the field ['a'], fill is -1"),
        ([(ROW, 1)], {"dtype": "f4"}, TypeError, "dtype is for arrays, but arrays[0] is a tuple"),
        ([(ROW, 1)], {"lengths": True}, TypeError, "lengths is for arrays"),
        (
            [(ROW, "a")],
            {"fields": {1: {"size": {0: 2}}}},
            TypeError,
            "size is for arrays, but arrays[0][1] is a string",
        ),
        ([1, 2], {"lengths": True}, ValueError, "arrays[0] is 0-d"),
        ([ROW], {"fill": [1, 2], "dim": 0}, ValueError, "fill has 2 values, but it must be a scalar or a vector of 3"),
        ([ROW], {"fill": [1, 2, 300], "dim": 0}, ValueError, "fill[2] is 300"),
        ([ROW], {"multiple": {0: 2**63 - 1}, "dtype": "f8"}, ValueError, "overflows 64 bits"),
        ([], {"fields": {}}, ValueError, "arrays is empty"),
    ],
)
@pytest.mark.parametrize("module", ["stridekit", "stridekit.torch"])
def test_errors_name_the_sample_and_the_field(module, samples, keywords, error, message):
    collate = pytest.importorskip(module).collate
    with pytest.raises(error, match=f"^collate: .*{re.escape(message)}"):
        collate(samples, **keywords)


def test_a_tensor_deep_in_a_sample_is_checked(torch, skt):
    samples = [{"a": [torch.ones(2)]}, {"a": [torch.ones(2, requires_grad=True)]}]
    with pytest.raises(TypeError, match=re.escape("collate: arrays[1]['a'][0] requires a gradient")):
        skt.collate(samples)
    with pytest.raises(TypeError, match=r"^collate: in the field \[0\], .*uint16"):
        skt.collate([(np.ones(1, "u2"),), (np.ones(1, "i1"),)])


def test_a_field_is_written_to_its_out(torch, skt):
    out = torch.zeros(2, 2)
    (batch, lengths), labels = skt.collate([([1, 2], 5), ([3], 6)], fields={0: {"out": out, "lengths": True}})
    assert batch is out
    assert (out.tolist(), lengths.tolist(), labels.tolist()) == ([[1, 2], [3, 0]], [2, 1], [5, 6])
    assert isinstance(lengths, torch.Tensor)


def collate_in_worker(samples):
    """The batch, and whether its tensors were in shared memory before PyTorch had to put them there."""
    import stridekit.torch as skt

    fields = {0: {"src": "hwc", "dst": "chw", "dtype": "bfloat16"}, 2: {"src": "wc", "dst": "Cw2c"}}
    batch = skt.collate(samples, fields=fields)
    return batch, all(field.is_shared() for field in batch)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_every_batch_of_an_epoch_stays_as_it_was(torch):
    images = np.random.default_rng(0).integers(256, size=(60, 8, 9, 3), dtype="u1")
    samples = [(image, number, image[0].astype(">i2")) for number, image in enumerate(images)]
    batches, are_shared = zip(
        *torch.utils.data.DataLoader(samples, 3, num_workers=2, collate_fn=collate_in_worker), strict=True
    )
    assert all(are_shared)
    planes, labels, rows = (torch.cat(field) for field in zip(*batches, strict=True))
    torch.testing.assert_close(planes, torch.from_numpy(images).permute(0, 3, 1, 2).bfloat16(), rtol=0, atol=0)
    assert labels.tolist() == list(range(60))
    padded = np.pad(images[:, 0], ((0, 0), (0, 0), (0, 1))).astype("i2")
    equal(rows.numpy(), padded.reshape(60, 9, 2, 2).transpose(0, 2, 1, 3))
