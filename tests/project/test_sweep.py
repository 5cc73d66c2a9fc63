"""The sweep runs beside whichever peers are installed, and they give the results that it expects."""

import ctypes.util
import subprocess
import sys
from pathlib import Path

import pytest
from processes import run, unsanitized

FOLDER = Path(__file__).parents[2] / "asv_bench"
pytestmark = [unsanitized, pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks are for Linux")]


def sweep(arguments):
    command = [
        sys.executable,
        FOLDER / "sweep.py",
        "--seconds=0",
        "--min-bytes=1e4",
        "--max-bytes=3e4",
        *arguments.split(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "sits out" not in done.stderr
    return done.stdout


def in_folder(script):
    return run(script, prelude=f"import sys; sys.path.insert(0, {str(FOLDER)!r})\n")


def test_families_are_timed_with_and_without_out():
    lines = sweep("--draws 30 --one-thread").splitlines()
    assert lines[0] == "Threads: 1"
    assert any(line.split()[:1] == ["to_planes"] and line.count(" draws ") == 2 for line in lines)


def test_single_calls_are_timed_with_and_without_out():
    lines = sweep("--only 0 --single-calls --one-thread").splitlines()
    assert ["out=" in line for line in lines if " copies " in line] == [False, True]


def test_other_work_leaves_no_plan_to_reuse():
    in_folder("""
        import numpy as np
        from benchmarks.timing import single_times
        from stridekit import copy
        from stridekit._engine.control import KeptPlans
        plans, x = KeptPlans(), np.ones((300, 400)).T
        calls = {"copy": lambda: plans.run(copy, x)}
        calls["copy"]()
        calls["copy"]()
        assert len(plans) == 1
        single_times(calls, rounds=3)
        assert len(plans) == 4
    """)


def test_every_op_and_numpy_function_has_a_benchmark():
    script = """
        import stridekit as sk
        from benchmarks import cases, ops
        from stridekit.numpy._functions import FUNCTIONS
        timed = {make().op for make in [*cases.SMALL.values(), cases.ASSIGNMENTS["small"]]}
        timed |= {name.removeprefix("time_") for name in vars(ops.Factories)}
        every = {name for name in sk.__all__ if type(getattr(sk, name)) is type(sk.copy)}
        print(sorted(every - timed), sorted(FUNCTIONS.keys() - cases.NUMPY_FUNCTIONS.keys()))
    """
    assert in_folder(script) == "[] []"


def test_a_peer_that_fails_or_leaves_out_unwritten_sits_out():
    in_folder("""
        import numpy as np
        from benchmarks.jobs import Job, sample
        from measure import NumPy, measure
        class Failing(NumPy):
            def copy(self, x, out): raise RuntimeError
        class Idle(NumPy):
            def copy(self, x, out): return out
        peers = {"NumPy": NumPy(), "failing": Failing(), "idle": Idle()}
        assert list(measure("", Job("copy", sample((9,))), np.empty_like, peers, 0).times)[2:] == ["NumPy"]
    """)


def test_a_peers_plain_call_counts_against_out():
    in_folder("""
        import numpy as np
        import measure
        from benchmarks.jobs import Job, sample
        class WithoutOut(measure.NumPy):
            def prepare(self, job, out):
                if out is not None:
                    raise NotImplementedError
                return job.bind(self)
        peers = {"NumPy": measure.NumPy(), "without out": WithoutOut()}
        for plain, expected in (1, 1), (3, 2):
            measure.best_times = lambda calls, *_, **__: {
                name: 2 if "out" in call.keywords else plain for name, call in calls.items() if name != "copy"
            }
            times = measure.measure("", Job("copy", sample((9,))), np.empty_like, peers, 0).times
            assert times == {"stridekit": 2, "NumPy": expected, "without out": plain}, times
    """)


@pytest.mark.skipif("libdnnl.so.3" not in (ctypes.util.find_library("dnnl") or ""), reason="oneDNN 3 is not installed")
def test_onednn_takes_part():
    in_folder("""
        import numpy as np
        from benchmarks import cases
        from benchmarks.jobs import Job, sample
        from measure import NumPy, identical
        from peers.with_dnnl import OPS, OneDNN
        jobs = [cases.SMALL[op]() for op in OPS - {"reorder"}]
        jobs += [Job("copy", sample((9, 7), "f8").T), Job("reorder", sample((2, 5, 6, 11)), "nhwc", "nChw8c")]
        jobs += [Job("reorder", sample((20, 20, 3, 3), "u1"), "oihw", "OIhw4i16o4i")]
        peer = OneDNN()
        for job in jobs:
            expected = job.bind(NumPy())()
            for out in None, np.ones_like(expected):
                result = peer.prepare(job, out)()
                assert identical(result, expected) and (out is None or result is out), str(job)
    """)


def test_onnx_runtime_takes_part_and_then_rests():
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    in_folder("""
        import time
        import numpy as np
        import stridekit as sk
        from benchmarks import cases
        from measure import measure
        from peers.with_onnxruntime import ONNXRuntime
        sk.set_num_threads(2)
        peer = ONNXRuntime()
        for name, make in cases.SMALL.items():
            for make_out in (None, np.empty_like) if hasattr(peer, name) and name != "reorder" else ():
                assert "peer" in measure(name, make(), make_out, {"peer": peer}, 0).times, name
        call = peer.prepare(cases.Job("embedding", cases.sample((999, 256)), cases.indices(4000, 999)))
        time.sleep(0.3)
        call()
        before = time.process_time()
        time.sleep(0.2)
        assert time.process_time() - before < 0.01
    """)
