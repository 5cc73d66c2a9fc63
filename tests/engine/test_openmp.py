"""The pool beside GCC's OpenMP, loaded as PyTorch loads it."""

import ctypes.util
import importlib.util

import pytest
from processes import PRELUDE, forks, run, unsanitized

from stridekit._engine.runtime.system import usable_cores

pytestmark = [
    forks,
    # Sanitizers turn off random addresses. The pool then cannot rule out a fork, so it never borrows OpenMP's team.
    unsanitized,
    pytest.mark.skipif(not ctypes.util.find_library("gomp") or usable_cores() < 2, reason="it needs libgomp and cores"),
]

OPENMP = """
import ctypes
openmp = ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
def region(function=openmp.omp_get_thread_num, size=0):
    openmp.GOMP_parallel(function, None, size, 0)
"""
BORROWED = """
from stridekit._engine.runtime.pool import has_borrowed
def borrowed(call, start=None):
    for _ in range(5000):
        (start or region)()
        result = call()
        if has_borrowed():
            return result
    raise AssertionError("the team was never borrowed")
def others():
    return {int(task) for task in os.listdir("/proc/self/task")} - threads() - threads("stridekit-cache")
"""


def run_beside_openmp(script, prelude=OPENMP + PRELUDE + BORROWED, threads="2"):
    return run(script, prelude=prelude, OMP_NUM_THREADS=threads, OMP_WAIT_POLICY="active", OPENBLAS_NUM_THREADS="1")


def test_a_spinning_team_does_the_work_in_the_callers_rounding_mode_and_keeps_its_own():
    script = """
        import platform
        libm, values, modes = ctypes.CDLL("libm.so.6"), np.full(1 << 22, 1 + 2.0**-30), set()
        print(borrowed(works))
        libm.fesetround({"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()])  # Upwards.
        print((borrowed(lambda: sk.to_copy(values, "float32")) > 1).all())
        libm.fesetround(0)
        region(ctypes.CFUNCTYPE(None)(lambda: modes.add(libm.fegetround())))
        print(modes)
    """
    assert run_beside_openmp(script).split() == ["True", "True", "{0}"]


def test_a_sleeping_team_is_left_asleep():
    script = """
        borrowed(works)
        (member,) = others() - {os.getpid()}
        while open(f"/proc/self/task/{member}/stat").read().rpartition(")")[2].split()[0] != "S":
            time.sleep(0.01)
        print(works(), has_borrowed())
    """
    shown = run(script, prelude=OPENMP + PRELUDE + BORROWED, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")
    assert shown == "True False"


def test_busy_threads_are_not_taken_for_a_team():
    script = """
        def busy():
            while True:
                np.sort(x)
        threading.Thread(target=busy, daemon=True).start()
        before = others()
        print(all([works() and not has_borrowed() for _ in range(30)]), others() == before)
    """
    assert run_beside_openmp(script, threads="32") == "True True"


@pytest.mark.parametrize("wanted", [1, 32])
def test_a_team_is_borrowed_as_it_is_whatever_size_the_next_would_have(wanted):
    script = f"""
        borrowed(works)
        before = others()
        openmp.omp_set_num_threads({wanted})
        print(borrowed(works, lambda: region(size=2)), others() == before)
    """
    assert run_beside_openmp(script) == "True True"


def test_a_team_that_grows_shrinks_or_ends_is_followed():
    script = """
        for size in (2, 5, 3, 0, 2):
            region(size=size) if size else openmp.omp_pause_resource_all(1)
            while len(others()) > max(size, 1):  # Threads take a moment to end.
                time.sleep(0.01)
            before = others()
            print(all([works() for _ in range(10)]) and others() == before)
    """
    assert run_beside_openmp(script, threads="32").split() == ["True"] * 5


def test_only_its_leader_borrows_a_team():
    script = """
        from concurrent.futures import ThreadPoolExecutor
        leader = ThreadPoolExecutor(1)
        print(leader.submit(borrowed, works, lambda: region(size=2)).result())
        before = others()
        print(all([works() and not has_borrowed() for _ in range(30)]), others() == before)
    """
    assert run_beside_openmp(script, threads="32").split() == ["True"] * 3


def test_nothing_is_borrowed_within_a_region():
    script = """
        borrowed(works)
        before = others()
        inside = ctypes.CFUNCTYPE(None)(lambda: print(all([works() and not has_borrowed() for _ in range(30)])))
        region(inside, size=1)
        print(others() == before)
    """
    assert run_beside_openmp(script).split() == ["True"] * 2


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch")
def test_pytorchs_team_is_borrowed_and_never_started_or_grown():
    script = """
        import torch
        square = np.ones((500, 500))
        before = others()
        print(all([(square @ square).all() and works() for _ in range(10)]), others() == before)
        torch.set_num_threads(2)
        print(borrowed(works, torch.ones(1 << 20).sin_))
        torch.set_num_threads(32)
        before = others()
        print(all([works() for _ in range(10)]), others() == before)
    """
    shown = run(script, prelude=PRELUDE + BORROWED, OMP_NUM_THREADS="32", MKL_DYNAMIC="false", OMP_WAIT_POLICY="active")
    assert shown.split() == ["True"] * 5


def test_after_fork_both_processes_can_use_openmp_and_only_the_parent_borrows():
    script = """
        borrowed(works)
        if (child := os.fork()) == 0:
            os._exit(any([region() or not works() or has_borrowed() for _ in range(20)]))
        print(os.waitpid(child, 0)[1], borrowed(works))
    """
    assert run_beside_openmp(script) == "0 True"


def test_an_import_after_fork_does_not_wait_for_the_parents_team():
    forked = "import os\nregion()\nif os.fork():\n    os._exit(os.wait()[1] > 0)\n"
    script = """
        def busy():
            while True:
                np.sort(x)
        threading.Thread(target=busy, daemon=True).start()
        print(all([works() for _ in range(20)]))
    """
    assert run_beside_openmp(script, OPENMP + forked + PRELUDE) == "True"
