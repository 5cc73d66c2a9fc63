"""The backend table, as an outside author meets it."""

import asyncio
import dataclasses
import os
import re
import subprocess
import sys
import threading
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
from calls import CALLS, invoke, is_python_numbers
from draws import Draw

import stridekit as sk
from stridekit.testing import check_backend


@dataclasses.dataclass(eq=False)
class Toy:
    shape: tuple
    dtype: np.dtype
    device: object = 0
    data: object = None


@pytest.fixture
def toy():
    yield sk.register_backend("toy", Toy)
    sk.unregister_backend("toy")


@pytest.fixture
def calls(toy):
    """What a backend with only `empty`, `empty_strided` and `add` receives."""
    received = []

    def made(op, size, dtype, backend, detail):
        received.append((op, backend, detail))
        return Toy(tuple(size), np.dtype(dtype), int(backend.partition(":")[2] or 0))

    @toy.impl("empty")
    def empty(size, dtype="float32", *, memory_format="contiguous", backend=None):
        return made("empty", size, dtype, backend, memory_format)

    @toy.impl("empty_strided")
    def empty_strided(size, stride, dtype="float32", *, backend=None):
        return made("empty_strided", size, dtype, backend, stride)

    @toy.impl("add")
    def add(a, b, *, alpha=1):
        return made("add", a.shape, a.dtype, f"toy:{a.device}", alpha)

    return received


def test_three_overrides_make_a_backend(calls):
    x = sk.empty((2, 3), "int16", backend="toy:1")
    like = sk.empty_like(x)
    sk.empty_strided((2,), (4,), backend="toy")
    sk.add(x, like, alpha=3)
    assert (like.shape, like.dtype, like.device, sk.backend_of(like)) == ((2, 3), "int16", 1, "toy")
    assert calls == [*[("empty", "toy:1", "contiguous")] * 2, ("empty_strided", "toy", (4,)), ("add", "toy:1", 3)]


def test_numpy_arrays_are_left_alone(calls):
    with sk.use_backend("toy"):
        assert sk.add(np.ones(2), np.ones(2)).tolist() == [2, 2]
        assert type(sk.empty_like(np.ones(2))) is type(sk.empty(2, backend="cpu")) is np.ndarray
    assert calls == []


def test_factories_fall_back_in_order(toy, calls):
    fortran = np.ones((2, 3)).T
    sk.empty_like(fortran, backend="toy:2")
    assert sk.empty_affine_quantized((2,), backend="toy").values.dtype == "uint8"
    toy.impl("empty", replace=True)(lambda *arguments, **keywords: NotImplemented)
    sk.empty((1, 3, 4), memory_format="channels_last", backend="toy")
    assert calls == [
        ("empty_strided", "toy:2", (1, 3)),
        ("empty", "toy", "contiguous"),
        ("empty_strided", "toy", (12, 1, 3)),
    ]
    del toy.overrides["empty_strided"]
    toy.primitive("allocate")(lambda *arguments: arguments)
    assert sk.empty_like(fortran, backend="toy:2") == ((3, 2), (1, 3), "float64", 2)


@pytest.mark.parametrize("device", [3, np.int64(3), "toy:3"])
def test_an_array_may_spell_its_device_in_several_ways(calls, device):
    assert sk.empty_like(Toy((2,), np.dtype("u1"), device)).device == 3


def test_empty_like_goes_to_the_backend_that_is_named(toy):
    toy.impl("empty_like")(lambda x, backend=None: "toy's")
    x = Toy((2,), np.dtype("u1"))
    assert sk.empty_like(x) == sk.empty_like(sk.empty(2, backend="meta"), backend="toy") == "toy's"
    assert type(sk.empty_like(x, backend="cpu")) is np.ndarray


def test_an_override_gets_the_arguments_as_given(toy):
    toy.impl("cat")(lambda *arguments, **keywords: (arguments, keywords))
    arrays = [Toy((2,), "f4"), type("Child", (Toy,), {})((2,), "f4")]
    assert sk.cat(arrays, -1, casting="no") == ((arrays, -1), {"casting": "no"})
    assert sk.cat(arrays=arrays[1:]) == ((), {"arrays": arrays[1:]})


def test_what_is_lacking_is_named(toy):
    x = Toy((2, 2), np.dtype("u1"))
    for call, message in [
        (lambda: sk.tril(x), r"tril: backend 'toy' has no 'view' primitive; .*@backend.primitive.*triangle"),
        (lambda: sk.copy(x, out=x), "copy: backend 'toy' has no 'view'"),
        (lambda: sk.empty_like(x), "empty_like: backend 'toy' has no 'allocate'"),
        (lambda: sk.add(x, x), r"add: backend 'toy' has no 'add'; .*@backend.impl\('add'\)"),
        (lambda: sk.to_copy([1], backend="toy"), "to_copy: backend 'toy' has no 'from_numpy'"),
        (lambda: sk.to_copy(x, backend="cpu"), "to_copy: backend 'toy' has no 'to_numpy'"),
    ]:
        with pytest.raises(NotImplementedError, match=message):
            call()


def test_transfers_need_no_other_primitive(toy):
    toy.primitive("from_numpy")(lambda array, device: Toy(array.shape, array.dtype, device, array))
    toy.primitive("to_numpy")(lambda array: array.data)
    x = sk.reorder([[1, 2], [3, 4]], "ab", "ba", backend="toy:1")
    assert x.device == 1 and sk.to_copy(x, "float32", backend="cpu").tolist() == [[1, 3], [2, 4]]


def test_data_of_two_backends_never_reaches_an_override(toy, calls):
    toy.impl("index_select")(lambda x, dim, index, out=None: "toy's")
    x, host, meta = Toy((2,), np.dtype("i4")), np.int32([0, 1]), sk.empty(2, "i4", backend="meta")
    for call, message in [
        (lambda: sk.add(x, host), "add: b is on 'cpu', but a is on 'toy'"),
        (lambda: sk.add(b=x, a=host), "add: a is on 'cpu', but b is on 'toy'"),
        (lambda: sk.cat([host, x]), r"cat: arrays\[1\] is on 'toy', but arrays\[0\] is on 'cpu'"),
        (lambda: sk.index_select(x, 0, meta), "index_select: index is on 'meta'"),
        (lambda: sk.index_select(x, 0, host, out=host), "index_select: out is on 'cpu'"),
        (lambda: sk.index_select(host, 0, meta), "index_select: index is on 'meta'"),
        (lambda: sk.cat([meta, sk.empty(2, "i4", backend="meta:1")]), "is on 'meta:1', but the data is on 'meta'"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
    assert sk.index_select(x, 0, host) == "toy's" and calls == []


@pytest.mark.parametrize("view_type", [sk.View, types.SimpleNamespace])
def test_a_view_may_be_of_something_inside_the_array(toy, view_type):
    model = sk.get_backend("numpy").primitives

    def boxed(data, device):
        return Toy(data.shape, data.dtype, device, data)

    @toy.primitive("view")
    def view(array):
        return view_type(array=array.data, dtype=array.dtype, shape=array.shape, strides=array.data.strides, offset=0)

    toy.primitive("allocate")(lambda *layout: boxed(model["allocate"](*layout), layout[-1]))
    toy.primitive("from_numpy")(boxed)
    toy.primitive("to_numpy")(lambda array: array.data)
    for name in ("copy", "gather", "triangle"):
        toy.primitive(name)(model[name])
    check_backend("toy:1", refuses={"add"})
    assert sk.tril(sk.empty((2, 2), backend="toy:1")).device == 1


@pytest.mark.parametrize("op", CALLS)
def test_primitives_get_what_the_guide_promises(toy, op):
    def together(target, *others, repeats=False):
        for view in (target, *filter(None, others)):
            assert view.shape == target.shape and view.count() and view.device == 1
            assert 0 <= view.bounds[0] <= view.bounds[1] <= view.array.data
        assert repeats or all(
            extent == 1 or stride or not target.itemsize
            for extent, stride in zip(target.shape, target.strides, strict=True)
        )

    @toy.primitive("copy")
    def copy(pairs, conversion):
        for target, source in pairs:
            assert conversion is not None or target.dtype == source.dtype
            together(target, source, conversion and conversion.scale, conversion and conversion.shift)

    @toy.primitive("gather")
    def gather(target, source, lookups):
        assert target.dtype == source.dtype
        together(target, source if all(term.extent for term in lookups) else None, *(term.index for term in lookups))

    @toy.primitive("scatter")
    def scatter(target, source, lookups):
        assert target.dtype == source.dtype and all(term.extent for term in lookups)
        together(target, source, *(term.index for term in lookups), repeats=True)

    @toy.primitive("allocate")
    def allocate(size, stride, dtype, device):  # The toy's `data` is the number of its bytes.
        return Toy(size, dtype, device, int(np.prod(size)) * dtype.itemsize)

    toy.primitive("encode")(
        lambda codes, values, scale, shift, coding: together(values, codes, scale, shift, repeats=True)
    )
    toy.primitive("decode")(lambda values, codes, scale, shift, coding: together(values, codes, scale, shift))
    toy.primitive("triangle")(lambda target, source, diagonal, upper: together(target, source))
    toy.primitive("from_numpy")(lambda array, device: Toy(array.shape, array.dtype, device, array.nbytes))
    toy.primitive("view")(lambda x: sk.View(x, x.dtype, x.shape, sk.empty(x.shape, x.dtype, backend="meta").strides))
    toy.impl("add")(lambda **arguments: None)
    toy.takes_nan = True
    for seed in range(30):
        arguments = CALLS[op](Draw(seed, 0)).arguments
        for name in arguments.keys() & getattr(sk, op).data:
            if not is_python_numbers(arguments[name]):
                arguments[name] = sk.to_copy(arguments[name], backend="toy:1")
        if "arrays" in arguments:
            arguments["arrays"] = [sk.to_copy(item, backend="toy:1") for item in arguments["arrays"]]
        invoke(op, arguments)


def test_a_backend_of_numpy_arrays_serves_them_only_when_chosen():
    host = sk.register_backend("host", np.ndarray)
    host.impl("copy")(lambda x: "host's" if x.ndim else NotImplemented)
    host.primitives.update(sk.get_backend("numpy").primitives)
    try:
        with sk.use_backend("host"):
            assert (sk.copy(np.ones(1)), sk.copy(np.array(7)), sk.backend_of([1])) == ("host's", 7, "host")
        assert sk.copy(np.ones(1)).tolist() == [1]
    finally:
        sk.unregister_backend("host")


def test_use_backend_nests_passes_its_device_on_and_ends_with_an_error(calls):
    with pytest.raises(KeyError), sk.use_backend("toy:2"):
        with sk.use_backend("meta"):
            assert sk.backend_of(sk.empty(1)) == "meta"
        assert sk.empty((1,)).device == sk.empty_affine_quantized((1,)).values.device == 2
        raise KeyError
    assert type(sk.empty(1)) is np.ndarray


def test_use_backend_is_local_to_a_thread():
    entered, looked = threading.Event(), threading.Event()

    def choose():
        with sk.use_backend("meta"):
            entered.set()
            looked.wait()

    thread = threading.Thread(target=choose)
    thread.start()
    entered.wait()
    seen = sk.backend_of(sk.empty(1))
    looked.set()
    thread.join()
    assert seen == "cpu"


def test_use_backend_is_local_to_a_task():
    async def choose(name):
        with sk.use_backend(name):
            await asyncio.sleep(0)
            return sk.backend_of(sk.empty(1))

    async def both():
        return await asyncio.gather(choose("meta"), choose("numpy"))

    assert asyncio.run(both()) == ["meta", "numpy"]


def test_unregistering_forgets_the_name_and_the_type():
    sk.register_backend("toy", Toy)
    assert "toy" in sk.list_backends() and sk.backend_of(Toy((), "f4")) == "toy"
    sk.unregister_backend("toy")
    assert "toy" not in sk.list_backends()
    with pytest.raises(TypeError, match="copy: x is of type Toy"):
        sk.copy(Toy((), "f4"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda toy: sk.register_backend("toy", set), ValueError, "name 'toy' is taken"),
        (lambda toy: sk.register_backend("vulkan", set), ValueError, "name 'vulkan' is taken"),
        (lambda toy: sk.register_backend("other", Toy), ValueError, "backend 'toy' already serves Toy"),
        (lambda toy: sk.register_backend("a:1", set), ValueError, "colon"),
        (lambda toy: sk.register_backend("other", 3), TypeError, "takes a name and a type"),
        (lambda toy: sk.unregister_backend("cpu"), ValueError, "part of stridekit"),
        (lambda toy: sk.unregister_backend("other"), ValueError, "unregister_backend: name is 'other'"),
        (lambda toy: sk.get_backend("other"), ValueError, "get_backend: .*the backends are cpu, numpy, meta"),
        (lambda toy: sk.use_backend(3).__enter__(), TypeError, "use_backend: backend is 3"),
        (lambda toy: sk.empty(1, backend="toy:-1"), ValueError, "empty: .*device index"),
        (lambda toy: sk.empty(1, backend="cpu:1"), ValueError, "only device 0"),
        (lambda toy: toy.impl("matmul"), ValueError, "there is no op 'matmul'; the ops are add, "),
        (lambda toy: toy.primitive("fill"), ValueError, "there is no primitive 'fill'"),
        (lambda toy: [toy.impl("add")(print) for _ in range(2)], ValueError, "pass replace=True"),
        (lambda toy: toy.primitive("view")(id) and sk.copy(Toy((), "f4")), TypeError, "must return a View"),
    ],
)
def test_bad_use_of_the_table(toy, call, error, message):
    with pytest.raises(error, match=message):
        call(toy)


def test_a_refused_primitive_leaves_the_cpu_on_its_own_path():
    cpu = sk.get_backend("cpu")
    driver = cpu.driver
    for refused in (
        lambda: cpu.primitive("typo"),
        lambda: cpu.primitive("copy")(print),
        lambda: cpu.primitive("copy", replace=True)(None),
    ):
        with pytest.raises((TypeError, ValueError)):
            refused()
    assert cpu.driver is driver


def test_a_primitive_of_the_cpu_can_be_replaced_and_put_back():
    cpu, seen = sk.get_backend("cpu"), []
    driver, copy = cpu.driver, cpu.primitives["copy"]
    cpu.primitive("copy", replace=True)(lambda pairs, conversion: seen.append(len(pairs)) or copy(pairs, conversion))
    try:
        assert sk.cat([[1], [2]]).tolist() == [1, 2] and seen == [2]
    finally:
        cpu.primitive("copy", replace=True)(copy)
    assert cpu.driver is driver


def python(*arguments, **environment):
    subprocess.run([sys.executable, "-P", *arguments], check=True, env=os.environ | environment)


def test_optional_backends_do_not_load_before_use():
    python(
        "-c",
        "import sys, stridekit as sk; sk.list_backends(); sk.cat([[1], [2]]); sk.empty(1)\n"
        "assert not {'dask', 'wgpu', 'stridekit.backends.meta', 'stridekit.testing'} & set(sys.modules)",
    )


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder into which pip has put the guide's backend, and one that a function registers for another package."""
    guide = (Path(__file__).parents[2] / "docs/backends.md").read_text(encoding="utf-8")
    files = {
        "blob_backend.py": re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1],
        "tensors.py": "class Tensor: ...",
        "stridekit_tensors.py": "import stridekit, tensors\n"
        "def register(): stridekit.register_backend('other', tensors.Tensor)",
        "toys-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: toys\nVersion: 1\n",
        "toys-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "toys-1.dist-info/entry_points.txt": "[stridekit.backends]\n"
        "blob = blob_backend\nother = stridekit_tensors:register\nmisnamed = tensors\n",
        "toys-1.dist-info/RECORD": "",
    }
    folder = tmp_path_factory.mktemp("toys")
    with zipfile.ZipFile(folder / "toys-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    python("-m", "pip", "install", "--quiet", "--no-index", "--target", folder / "site", wheel.filename)
    return str(folder / "site")


def test_an_installed_backend_is_found_by_name_or_by_array_type(installed):
    program = """
import sys, pytest, stridekit as sk, stridekit.testing, tensors
assert {"blob", "other"} <= set(sk.list_backends()) and not {"blob_backend", "stridekit_tensors"} & set(sys.modules)
assert sk.backend_of(tensors.Tensor()) == "other" and "blob_backend" not in sys.modules
assert type(sk.empty((2, 3), backend="blob:1")).__module__ == "blob_backend"
stridekit.testing.check_backend("blob", refuses={"add", "object"})
with pytest.raises(ValueError, match="'misnamed' is not registered, although its entry point tensors has run"):
    sk.get_backend("misnamed")
"""
    python("-c", program, PYTHONPATH=installed)


def test_a_plan_reaches_the_override_of_a_backend_for_numpys_arrays():
    plan = sk.Reorder(sk.Layout("ab", a=1, b=2), sk.Layout("ba", a=1, b=2), "int64")
    host = sk.register_backend("host", np.ndarray)
    try:
        host.primitive("view")(sk.get_backend("numpy").primitives["view"])
        host.impl("reorder")(lambda x, src, dst, **keywords: (src, dst))
        with sk.use_backend("host"):
            assert plan([[1, 2]]) == ("ab", "ba")
    finally:
        sk.unregister_backend("host")
