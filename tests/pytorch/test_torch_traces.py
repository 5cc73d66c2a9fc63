"""Tensors that are traced, transformed or without memory. A mistake can crash, so each test has its own process."""

import pytest
from processes import run

pytest.importorskip("torch")

PRELUDE = """
import numpy as np, pytest, torch
import stridekit as sk, stridekit.torch as skt
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode

plan = sk.Reorder(sk.Layout("a", a=4), sk.Layout("a", a=4), "f4")
ones = np.ones(4, "f4")
codes = torch.ones(4, dtype=torch.int8)
USES = [
    lambda t: skt.flip(t, [0]),
    lambda t: sk.flip(t, [0]),
    lambda t: sk.cat([t, t]),
    lambda t: skt.stack([t, codes]),
    lambda t: sk.copy([[t]]),
    lambda t: skt.copy([[t]]),
    lambda t: sk.copy(ones, out=t),
    lambda t: sk.unbind_copy(ones[None], out=[t]),
    lambda t: skt.assign(t, 0, 5),
    lambda t: sk.assign(ones.copy(), ..., [[t]]),
    lambda t: skt.index(t, [1, 0]),
    lambda t: skt.where(ones > 0, t, 0),
    lambda t: skt.add(t, 1),
    lambda t: sk.quantize(ones, t, dim=0),
    lambda t: plan(t),
    lambda t: plan(ones, t),
]
checks = []
def refuses(t, message="under a trace"):
    for use in USES:
        with pytest.raises(TypeError, match=message):
            use(t)
    checks.append(message)
    return t
"""


def test_traces_and_transforms_are_refused():
    script = """
        class Model(torch.nn.Module):
            def forward(self, t):
                return refuses(t) + 1
        class Mode(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, args=(), kwargs=None):
                return function(*args, **kwargs or {})
        x = torch.ones(4)
        for mode in ("real", "fake", "symbolic"):
            make_fx(lambda t: refuses(t), tracing_mode=mode)(x)
        make_fx(lambda t: refuses(t), pre_dispatch=True)(x)
        torch.jit.trace(Model(), x, check_trace=False)
        torch.export.export(Model(), (x,), strict=False)
        torch.func.vmap(refuses)(torch.ones(2, 4))
        torch.func.grad(lambda t: refuses(t).sum())(x)
        torch.func.jvp(refuses, (x,), (x,))
        torch.func.functionalize(refuses)(x)
        with Mode():
            refuses(x)
            with pytest.raises(TypeError, match="under a trace"):
                skt.empty(3)
        with forward_ad.dual_level(), torch.no_grad():
            dual = forward_ad.make_dual(x, x)
            refuses(dual, "forward-mode gradient")
            assert skt.flip(dual.detach(), [0]).tolist() == [1] * 4
        for use in USES:
            use(torch.ones(4))
        print(len(checks))
    """
    assert run(script, prelude=PRELUDE) == "12"


def test_tensors_without_memory_are_refused():
    script = """
        def shrunk(size, view, dtype=torch.float32):
            whole = torch.ones(1 << 20, dtype=dtype)
            part = view(whole)
            whole.untyped_storage().resize_(size)
            return part
        escaped = []
        torch.func.vmap(lambda t: escaped.append(t) or t)(torch.ones(2, 4))
        for tensor in (
            torch._efficientzerotensor(4),
            torch._efficientzerotensor(9)[5:],
            torch._to_functional_tensor(torch.ones(4)),
            torch._to_functional_tensor(torch.ones(9))[5:],
            shrunk(0, lambda t: t[-4:]),
            shrunk(15, lambda t: t[:4]),
            shrunk(64, lambda t: t[:: 1 << 18]),
            shrunk(64, lambda t: t[-4:].conj(), torch.complex64),
        ):
            refuses(tensor, "no memory behind it")
        with pytest.raises(TypeError, match="no memory behind it"):
            sk.copy(escaped[0])
        with pytest.raises(TypeError, match="no memory behind it"):
            sk.pad(ones, 1, value=[[shrunk(0, lambda t: t[-1])]])
        print(sk.copy(shrunk(16, lambda t: t[:4])).sum())
    """
    assert run(script, prelude=PRELUDE) == "4.0"


def test_compiled_functions_call_the_ops_afresh():
    script = """
        for use in USES:
            torch.compiler.reset()
            def function(t):
                result = use(t * 2)
                return torch.as_tensor(result[0] if isinstance(result, (tuple, list)) else result) + 1
            compiled = torch.compile(function, backend="aot_eager")
            for x in (torch.rand(4) + 0.1, torch.rand(4) + 3):
                assert torch.equal(compiled(x), function(x))
        class Model(torch.nn.Module):
            def forward(self, t):
                return skt.flip(t, [0])
        with pytest.raises(torch._dynamo.exc.TorchDynamoException):
            torch.export.export(Model(), (torch.ones(4),), strict=True)

        @torch.library.custom_op("mine::flip", mutates_args=())
        def flip(x: torch.Tensor) -> torch.Tensor:
            return skt.flip(x, [0])
        flip.register_fake(torch.empty_like)
        graph = make_fx(lambda t: flip(t))(torch.ones(4))
        for traced in (graph, torch.compile(flip, backend="aot_eager", fullgraph=True)):
            assert traced(torch.arange(4.0)).tolist() == [3, 2, 1, 0]
    """
    run(script, prelude=PRELUDE)
