"""What stridekit finds out about a Linux machine, and about the process's share of it."""

import ctypes.util
import os
import platform
import sys
from pathlib import Path

import pytest
from processes import run

from stridekit._engine.runtime import system

if sys.platform != "linux":
    pytest.skip("these are for Linux", allow_module_level=True)

CORES = os.sched_getaffinity(0)
several_cores = pytest.mark.skipif(system.usable_cores() < 2, reason="it needs two cores")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other CPUs have one instruction set")
def test_instruction_sets_agree_with_the_kernel():
    flags = set(Path("/proc/cpuinfo").read_text().partition("flags")[2].partition("\n")[0].split())
    baseline = {"pni", "ssse3", "sse4_1", "sse4_2", "popcnt"}
    avx2 = baseline | {"avx", "avx2", "bmi2", "f16c", "fma"}
    avx512 = avx2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vbmi"}
    needs = {"baseline": baseline, "avx2": avx2, "avx512": avx512}
    assert system.instruction_sets() == [name for name in needs if needs[name] <= flags]


def process_in(folder, groups, root, kind, files):
    """A stand-in for /proc/self, of a process whose cgroups are mounted in `folder`."""
    mount = folder / "control groups"
    for name, text in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(text + "\n")
    escaped = str(mount).replace(" ", r"\040")
    (folder / "cgroup").write_text(groups + "\n")
    (folder / "mountinfo").write_text(
        f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 20 0:26 {root} {escaped} rw,nosuid shared:4 - {kind}\n"
    )
    return str(folder)


V2, V1 = "cgroup2 cgroup2 rw", "cgroup cgroup rw,cpu,cpuacct"


def v1_quota(group, quota):
    return {f"{group}/cpu.cfs_quota_us": str(quota), f"{group}/cpu.cfs_period_us": "100000"}


@several_cores
@pytest.mark.parametrize(
    ("groups", "root", "kind", "files", "cpus"),
    [
        ("0::/", "/", V2, {"cpu.max": "100000 100000"}, 1),
        ("0::/", "/", V2, {"cpu.max": "5000 100000"}, 1),
        ("0::/", "/", V2, {"cpu.max": "75000 50000"}, 2),
        ("0::/", "/", V2, {"cpu.max": "max 100000"}, None),
        ("0::/pod/app", "/", V2, {"pod/cpu.max": "100000 100000", "pod/app/cpu.max": "max 100000"}, 1),
        ("0::/pod/app", "/", V2, {"pod/cpu.max": "800000 100000", "pod/app/cpu.max": "100000 100000"}, 1),
        ("0::/pod/app", "/", V2, {"pod/other/cpu.max": "100000 100000"}, None),
        ("0::/../outside", "/", V2, {"cpu.max": "100000 100000"}, 1),
        ("3:cpuset:/x\n2:cpu,cpuacct:/job\n0::/", "/", V1, v1_quota("job", 100000), 1),
        ("3:cpuset:/x\n2:cpu,cpuacct:/job", "/", V1, v1_quota("job", -1) | v1_quota("x", 100000), None),
        ("2:cpu,cpuacct:/docker/abc", "/docker/abc", V1, v1_quota(".", 100000), 1),
        ("2:cpu,cpuacct:/docker/abc/in", "/docker/abc", V1, v1_quota(".", -1) | v1_quota("in", 100000), 1),
        ("", "/", V2, {}, None),
    ],
)
def test_a_containers_quota_bounds_the_cores(tmp_path, groups, root, kind, files, cpus):
    assert system.usable_cores(process_in(tmp_path, groups, root, kind, files)) == (cpus or len(CORES))


@pytest.mark.parametrize(
    ("groups", "kind", "files"),
    [
        ("0::/pod/app", V2, {"pod/memory.max": "12345678", "pod/app/memory.max": "max"}),
        ("4:memory:/job", "cgroup cgroup rw,memory", {"job/memory.limit_in_bytes": "12345678"}),
    ],
)
def test_a_containers_limit_bounds_the_memory(tmp_path, groups, kind, files):
    assert system.usable_memory(process_in(tmp_path, groups, "/", kind, files)) == 12345678


def test_without_proc(tmp_path):
    assert system.usable_cores(str(tmp_path)) == len(CORES)


SHOW_CORES = """
import numpy as np, stridekit as sk
default = sk.get_num_threads()
sk.set_num_threads(2)
sk.copy(np.ones((2000, 2000)).T)
workers = [t for t in os.listdir("/proc/self/task") if open(f"/proc/self/task/{t}/comm").read() == "stridekit\\n"]
print(len(os.sched_getaffinity(0)), default, [len(os.sched_getaffinity(int(worker))) for worker in workers])
"""


@several_cores
@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="it needs GCC's OpenMP")
@pytest.mark.parametrize("first", ["", "import stridekit"])
def test_a_main_thread_that_openmp_has_bound(first):
    shown = run(SHOW_CORES, prelude=f"import ctypes, os\n{first}\nctypes.CDLL('libgomp.so.1')", OMP_PROC_BIND="true")
    assert shown == f"1 {min(system.usable_cores(), 16)} [{len(CORES)}]"


def test_a_process_that_has_pinned_itself_stays_there():
    prelude = f"import numpy, os\nos.sched_setaffinity(0, [{max(CORES)}])"
    assert run(SHOW_CORES, prelude=prelude, OMP_PROC_BIND="true") == "1 1 [1]"
