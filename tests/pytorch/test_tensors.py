"""PyTorch's tensors, and any others that offer DLPack, as the inputs and the `out` of every op."""

import gc
import pickle
import subprocess
import sys
import weakref
import zlib

import numpy as np
import oracles
import pytest
from calls import CALLS, invoke
from draws import Draw
from trials import without_found

import stridekit as sk

torch = pytest.importorskip("torch")
skt = pytest.importorskip("stridekit.torch")

NAMES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64 complex64 complex128"
NAMES = [*NAMES.split(), *(name for name in dir(torch) if name.startswith("float8_"))]
# The oracles here keep NumPy's rules, so test_torch_rules.py checks these ops of stridekit.torch.
BY_PYTORCHS_RULES = {"index", "assign", "where", "scatter"}


def suits_torch(array):
    return array.dtype.isnative and array.dtype.name in NAMES


def as_tensor(array):
    """Over the same memory, made without DLPack. It is the array itself if no tensor can be like it."""
    if not (isinstance(array, np.ndarray) and suits_torch(array)):
        return array
    if not array.flags.aligned or any(stride < 0 or stride % array.itemsize for stride in array.strides):
        return array
    plain = array.view(array.dtype if array.dtype.kind in "bc" else f"i{array.itemsize}")
    if not plain.flags.writeable:
        return as_tensor(array.copy())
    return torch.from_numpy(plain).view(getattr(torch, array.dtype.name))


def as_array(tensor):
    name = str(tensor.dtype).removeprefix("torch.")
    return (
        tensor.numpy()
        if hasattr(np, name)
        else tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy().view(name)
    )


def in_torchs_terms(value):
    if isinstance(value, np.dtype) and value.isnative and value.name in NAMES:
        return getattr(torch, value.name)
    return type(value)(map(as_tensor, value)) if type(value) in (list, tuple) else as_tensor(value)


class Foreign:
    """A tensor of a library that offers only DLPack."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, **keywords):
        return self.source.__dlpack__(**keywords)


class Old(Foreign):
    def __dlpack__(self):
        return self.source.__dlpack__()


@pytest.mark.usefixtures("no_reports")
@pytest.mark.parametrize("op", CALLS)
def test_random_calls_on_tensors(op):
    first = zlib.crc32(op.encode())
    library = sk if op in BY_PYTORCHS_RULES else skt
    for seed in range(first, first + 150):
        d = Draw(seed, 0)
        call = CALLS[op](d)
        arguments = {name: in_torchs_terms(value) for name, value in call.arguments.items()}
        several = isinstance(call.expected, list)
        expected = [np.array(array, order="C") for array in (call.expected if several else [call.expected])]
        outs = [d.blank(array.shape, array.dtype) for array in expected]
        if call.in_place:
            assert invoke(op, arguments, d.pick([sk, library])) is arguments["x"]
            outs = [call.arguments["x"]]
        elif d.chance(0.5):
            given = [as_tensor(out) for out in outs]
            result = without_found(invoke(op, {**arguments, "out": given if several else given[0]}), call)
            assert all(a is b for a, b in zip(result if several else [result], given, strict=True))
        elif library is skt and all(map(suits_torch, [*expected, *map(np.asarray, call.found)])):
            result = invoke(op, arguments, skt)
            result = result.values if call.found else result
            outs = [as_array(tensor) for tensor in (result if several else [result])]
        else:
            result = without_found(invoke(op, arguments), call)
            outs = result if several else [result]
        for out, wanted in zip(outs, expected, strict=True):
            oracles.assert_same(out, wanted, any_nan=call.converts)


LAYOUTS = {
    "dense": lambda t: t,
    "permuted": lambda t: t.permute(2, 0, 1),
    "sliced": lambda t: t[1:, ::2, 1::3],
    "0-d": lambda t: t[1, 2, 3],
    "empty": lambda t: t[:, :0],
}


@pytest.mark.parametrize("wrap", [lambda t: t, Foreign], ids=["table", "capsule"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_and_layout(name, layout, wrap):
    whole = Draw(0).values((3, 4, 5), np.dtype(name)).copy()
    x, out = layout(as_tensor(whole)), layout(as_tensor(np.zeros_like(whole)))
    oracles.assert_same(sk.copy(wrap(x)), as_array(x).copy())
    oracles.assert_same(sk.stack([wrap(x), wrap(x)])[1, ...], as_array(x).copy())
    oracles.assert_same(sk.copy([[wrap(x)]])[0, 0, ...], as_array(x).copy())
    oracles.assert_same(sk.copy(wrap(x.expand(2, *x.shape)))[1, ...], as_array(x).copy())
    sk.copy(as_array(x), out=wrap(out))
    oracles.assert_same(as_array(out).copy(), as_array(x).copy())
    assert skt.empty(2, x.dtype).dtype == x.dtype


def test_an_out_that_overlaps_a_listed_tensor():
    x = torch.arange(6)
    assert sk.cat([x[3:], x[:3]], out=x).tolist() == [3, 4, 5, 0, 1, 2]


def test_a_gradient_is_not_lost_silently():
    weight = torch.nn.Parameter(torch.ones(2, 3, dtype=torch.bfloat16))
    for call, name in [
        (lambda: sk.copy(weight), "x"),
        (lambda: sk.cat([weight.detach(), weight]), r"arrays\[1\]"),
        (lambda: sk.copy([[weight]]), r"x\[0\]\[0\]"),
        (lambda: sk.copy(weight.detach() * 2, out=weight), "out"),
    ]:
        with pytest.raises(TypeError, match=f": {name} requires a gradient.*detach"):
            call()
        assert weight.sum() == 6
        with torch.no_grad():
            call()
    assert weight.sum() == 12


@pytest.mark.parametrize(
    "write",
    [
        lambda out: sk.copy(np.ones(3, "f4"), out=out),
        lambda out: skt.assign(out, torch.tensor([True, False, True]), torch.tensor(1.0)),
        lambda out: sk.index_copy(out, 0, torch.tensor([1]), torch.ones(1), out=out),
        lambda out: skt.unbind_copy(np.ones((1, 3), "f4"), out=[out]),
        lambda out: sk.Reorder(sk.Layout("a", a=3), sk.Layout("a", a=3), "f4")(torch.ones(3), out),
    ],
)
def test_autograd_notices_a_write_but_no_read(write):
    weight, saved = torch.ones(3, requires_grad=True), torch.zeros(3)
    loss = (weight * saved).sum()
    sk.copy(saved)
    loss.backward(retain_graph=True)
    write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode():
    with torch.inference_mode():
        out = torch.zeros(2)
        assert sk.flip(torch.arange(2.0), 0, out=out).tolist() == [1, 0]


@pytest.mark.parametrize("lazy", [torch.conj, lambda z: z.conj().imag], ids=["conjugate", "negation"])
def test_a_lazy_sign_is_read_and_written_truly(lazy):
    x, out = lazy(torch.tensor([1 + 2j, 3 - 4j])), lazy(torch.zeros(2, dtype=torch.complex64))
    assert x.is_conj() or x.is_neg()
    assert sk.copy(x).tolist() == sk.cat([x]).tolist() == x.tolist()
    assert sk.flip(x, 0, out=out) is out
    assert out.tolist() == x.tolist()[::-1]
    assert sk.assign(out, 0, x[0]).tolist() == [x[0].item()] * 2


def freed():
    tensor = torch.ones(5)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(2, device="meta"), "is a tensor on meta"),
        (lambda: torch.ones(2).to_sparse(), "sparse_coo tensor"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)]), "nested tensor"),
        (lambda: torch.masked.masked_tensor(torch.ones(2), torch.ones(2) > 0), "MaskedTensor, which means more"),
        (lambda: torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8), "cannot share its memory"),
        (lambda: torch.empty(2, dtype=torch.float4_e2m1fn_x2), "view it as uint8"),
        (freed, "no memory behind it"),
    ],
)
def test_a_tensor_that_is_not_its_memory_is_refused(make, message):
    with pytest.raises(TypeError, match=f"^copy: x .*{message}"):
        sk.copy(make())
    with pytest.raises(TypeError, match=rf"^stack: arrays\[0\] .*{message}"):
        sk.stack([make()])


def test_a_read_only_export_is_no_out():
    array = np.zeros(2)
    for out in (Old(array), Foreign(np.broadcast_to(array, 2)) if np.__version__ >= "2.1" else Old(array)):
        assert sk.copy(out).tolist() == [0, 0]
        with pytest.raises(ValueError, match="out is read-only"):
            sk.copy(np.ones(2), out=out)


@pytest.mark.parametrize("wrap", [lambda t: t, Foreign, Old])
def test_no_tensor_is_kept(wrap):
    array = np.ones(3)
    watch, tensor = weakref.ref(array), wrap(torch.from_numpy(array))
    results = [sk.copy(tensor), sk.cat([tensor, tensor]), sk.collate([tensor], size={0: 4})]
    del array, tensor
    gc.collect()
    assert watch() is None and len(results) == 3


def test_a_backend_that_serves_tensors_gets_them():
    sk.register_backend("mine", torch.Tensor).impl("copy")(lambda x: type(x))
    try:
        assert sk.copy(torch.ones(1)) is torch.Tensor
    finally:
        sk.unregister_backend("mine")


def test_tensors_go_to_other_backends():
    x = torch.arange(6).reshape(2, 3)
    assert sk.index_select(sk.to_copy(x, backend="meta"), 1, torch.tensor([0])).shape == (2, 1)
    with sk.use_backend("numpy"):
        assert sk.cat([x, x], 1).tolist() == torch.cat([x, x], 1).tolist()


@pytest.mark.parametrize("name", ["contiguous_format", "preserve_format", "channels_last", "channels_last_3d"])
def test_memory_formats(name):
    x, memory_format = torch.ones(2, 3, 4, 5, *[6] * ("3d" in name)).transpose(0, 2), getattr(torch, name)
    result = skt.to_copy(x, torch.bfloat16, memory_format=memory_format)
    assert result.stride() == x.to(torch.bfloat16, memory_format=memory_format).stride()


def test_the_torch_module():
    assert {name for name in sk.__all__ if type(getattr(sk, name)) is type(sk.copy)} == set(skt.__all__)
    assert pickle.loads(pickle.dumps(skt.collate)) is skt.collate
    assert skt.empty_affine_quantized(2, torch.int8).values.dtype == torch.int8
    assert skt.copy(np.array([1, 2], ">i4")).tolist() == [1, 2]
    for dtype in ("int4", "U1"):
        with pytest.raises(TypeError, match=r"^to_copy: the result has dtype .*, which no tensor has"):
            skt.to_copy([1], dtype)


def test_stridekit_does_not_import_torch():
    code = "import sys, stridekit as sk; sk.to_copy([[1]], 'f4', memory_format='F'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)
