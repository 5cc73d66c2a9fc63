"""What stridekit finds out about any machine, against what psutil and NumPy find."""

import sys

import psutil
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as features
from processes import run

from stridekit._engine import control
from stridekit._engine.runtime import system


def test_the_best_instruction_set():
    needs = {"avx512": "AVX512VBMI", "avx2": "AVX2", "baseline": "SSE42", "neon": "ASIMD"}
    assert system.instruction_sets()[-1] == next(name for name in needs if features[needs[name]])


def test_cores_and_memory():
    assert 1 <= system.usable_cores() <= psutil.cpu_count()
    assert 100 << 20 < system.usable_memory() <= psutil.virtual_memory().total


def test_caches():
    machine = control.current_machine()
    assert 16 << 10 <= machine["nearest_cache"] < machine["shared_bytes"] <= 64 << 20


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no affinity")
def test_a_process_on_one_core_gets_one_thread():
    prelude = "import psutil; own = psutil.Process(); own.cpu_affinity(own.cpu_affinity()[:1])\n"
    assert run("import stridekit; print(stridekit.get_num_threads())", prelude=prelude) == "1"
