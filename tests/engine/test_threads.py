"""The thread pool among its neighbours: other threads, other processes, signals and the end of the program."""

import os
import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from engines import running_on
from processes import forks, linux_only, run, unsanitized

import stridekit as sk
from stridekit._engine import control
from stridekit._engine.runtime.system import usable_cores


@pytest.fixture
def shared():
    """Even small calls use the pool."""
    with running_on(control.current_isa() + "+threads"):
        yield


def test_threads_start_with_the_first_large_call_and_no_sooner():
    script = """
        before = thread_count()
        small = np.ones((4, 96, 96), "float32")
        for _ in range(200):
            sk.copy(small)
            time.sleep(0.001)
        sk.set_memory_cache_limit(0)
        print(thread_count() - before, works(), thread_count() > before)
    """
    assert run(script) == "0 True True"


def test_a_job_starts_only_the_workers_that_its_length_pays_for():
    script = """
        from stridekit._engine import control
        sk.set_num_threads(16)
        x = np.ones((700, 900), "float32").T
        cycles = sk.explain(sk.copy, x).cycles
        control.use_machine(control.current_machine() | {"wake_cycles": cycles / 3.5, "planning_share": 1e9})
        before = thread_count()
        print(np.array_equal(sk.copy(x), x), thread_count() - before)
    """
    assert run(script, STRIDEKIT_MEMORY_CACHE_LIMIT="0") == "True 3"


def test_one_thread_starts_no_worker():
    script = "sk.set_num_threads(1); before = thread_count(); print(works(), thread_count() == before)"
    assert run(script, STRIDEKIT_MEMORY_CACHE_LIMIT="0") == "True True"


@linux_only
def test_idle_workers_sleep():
    script = """
        before = threads()
        works()
        def states():
            return {open(f"/proc/self/task/{t}/stat").read().rpartition(")")[2].split()[0] for t in threads() - before}
        while states() != {"S"}:
            time.sleep(0.01)
        print(works())
    """
    assert run(script) == "True"


def test_many_python_threads_at_once(shared):
    def work(seed):
        rng = np.random.default_rng(seed)
        x = rng.integers(0, 255, (rng.integers(50, 300), 200, 3), dtype="uint8")
        index = rng.integers(0, len(x), 100)
        for _ in range(20):
            assert np.array_equal(sk.permute_copy(x, (2, 1, 0)), x.transpose(2, 1, 0))
            assert np.array_equal(sk.to_copy(x, "float32"), x)
            assert np.array_equal(sk.index_select(x, 0, index), x[index])
            sk.set_num_threads(seed % 4 + 1)
        return seed

    with ThreadPoolExecutor(8) as executor:
        assert list(executor.map(work, range(16))) == list(range(16))


@pytest.mark.skipif("tsan" in os.environ.get("LD_PRELOAD", ""), reason="the race is the test")
@pytest.mark.parametrize("with_out", [False, True])
def test_indices_that_change_during_a_gather_cause_no_stray_read(shared, with_out):
    table = np.full(3000, -1)[1000:2000]
    table[:] = 7
    index, stop = np.zeros(200_000, "int64"), threading.Event()

    def meddle():
        while not stop.is_set():
            for value in (1500, 0, 2**40, 999, -1500, 5):
                index[::997] = value

    meddler = threading.Thread(target=meddle)
    meddler.start()
    try:
        for _ in range(60):
            try:
                assert (sk.index_select(table, 0, index, out=np.zeros_like(index) if with_out else None) == 7).all()
            except IndexError as error:
                assert str(error).startswith("index_select: index")
    finally:
        stop.set()
        meddler.join()


@pytest.mark.parametrize("parts_dtype", ["f8", "f4"])
def test_an_input_reshaped_after_the_checks_is_refused(parts_dtype):
    """A primitive's wrapper stands in for the other thread, so that the change comes at the worst moment."""
    last, space = np.ones((2, 100), parts_dtype), np.zeros(1000)

    def allocate(size, stride, dtype, device):
        last.resize((4, 50), refcheck=False)
        return space[:400].reshape(size)

    meddler = sk.Backend("meddler", np.ndarray)
    meddler.primitives.update(sk.get_backend("cpu").primitives, allocate=allocate)
    with sk.use_backend(meddler), pytest.raises(ValueError, match="cat: the shape of an input changed"):
        sk.cat([np.ones((2, 100)), last])
    assert not space[400:].any()


@pytest.mark.parametrize("shape", [(4, 50), (200,), (1, 2, 100)])
@pytest.mark.parametrize(
    "call",
    [
        lambda last: sk.collate([np.ones((3, 90)), last]),
        lambda last: sk.collate([np.ones((3, 90)), last], scale=2),
        lambda last: sk.rearrange([np.ones((2, 100)), last], "n h (w p) -> n w h p", p=2),
    ],
    ids=["padded", "item by item", "rearranged"],
)
def test_an_item_of_a_batch_reshaped_after_the_checks_is_refused(call, shape):
    cpu, last = sk.get_backend("cpu"), np.ones((2, 100))

    class Meddler(type(cpu.driver)):
        def allocate(self, layout):
            last.resize(shape, refcheck=False)
            return super().allocate(layout)

    before = cpu.driver
    cpu.use_driver(Meddler(cpu))
    try:
        with pytest.raises(ValueError, match="the shape of an input changed"):
            call(last)
    finally:
        cpu.use_driver(before)


def test_workers_round_as_the_caller_does():
    script = """
        import ctypes, ctypes.util, platform
        works()
        values = np.full(1 << 22, 1 + 2.0**-30)
        if sys.platform == "win32":
            library, upwards = "ucrtbase", 0x200
        else:
            library, upwards = ctypes.util.find_library("m"), 0x800 if platform.machine() == "x86_64" else 0x400000
        assert ctypes.CDLL(library).fesetround(upwards) == 0
        print(all((sk.to_copy(values, "float32") > 1).all() for _ in range(10)))
    """
    assert run(script) == "True"


@forks
def test_fork_while_other_threads_are_inside_a_call():
    script = """
        def hammer():
            while True:
                sk.copy(x.T)
        for _ in range(2):
            threading.Thread(target=hammer, daemon=True).start()
        statuses = set()
        for _ in range(12):
            time.sleep(0.002)
            if (child := os.fork()) == 0:
                os._exit(0 if works() and works() and len(threads()) == 1 else 1)
            statuses.add(os.waitpid(child, 0)[1])
        print(statuses, works())
    """
    assert run(script) == "{0} True"


@unsanitized
def test_spawn():
    script = """
        import multiprocessing
        works()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(np.array_equal(pool.apply(sk.permute_copy, (x, (1, 0))), x.T))
    """
    assert run(script) == "True"


@forks
def test_a_data_loader_with_workers():
    pytest.importorskip("torch")
    script = """
        import torch
        works()
        def collate(arrays):
            return torch.from_numpy(sk.stack(arrays, -1))
        loader = torch.utils.data.DataLoader(
            [x + i for i in range(4)], 2, num_workers=2, collate_fn=collate, multiprocessing_context="fork"
        )
        print([np.array_equal(batch, np.stack([x + 2 * i, x + 2 * i + 1], -1)) for i, batch in enumerate(loader)])
    """
    assert run(script) == "[True, True]"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it sets glibc's default stack size")
def test_a_thread_that_cannot_start_leaves_the_work_to_the_caller():
    script = """
        import ctypes
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
        assert libc.pthread_setattr_default_np(attributes) == 0
        before = threads()
        print(works(), threads() == before)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 23))
        libc.pthread_setattr_default_np(attributes)
        print(works(), threads() > before)
    """
    assert run(script).split() == ["True"] * 4


def test_ctrl_c_ends_a_loop_of_calls_and_the_pool_goes_on():
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            while True:
                sk.copy(x.T)
        except KeyboardInterrupt:
            print(works())
    """
    assert run(script) == "True"


PAGED_IN = """
    import ctypes, mmap, signal
    works()
    libc, memory = ctypes.CDLL(None), mmap.mmap(-1, x.nbytes)
    lazy = np.frombuffer(memory, x.dtype).reshape(x.shape)
    lazy[:] = x
    span, faulted = (ctypes.c_void_p(lazy.ctypes.data), ctypes.c_size_t(x.nbytes)), set()
    @ctypes.CFUNCTYPE(None, ctypes.c_int)
    def page_in(number):
        faulted.add(threading.get_native_id())
        while len(faulted) < 2:
            time.sleep(0.001)
        libc.mprotect(*span, mmap.PROT_READ)
    libc.signal(signal.SIGSEGV, page_in)
    libc.mprotect(*span, 0)
    print(np.array_equal(sk.copy(lazy.T), x.T), threads() < faulted)
"""


@unsanitized
@linux_only
def test_memory_that_a_signal_handler_pages_in():
    assert run(PAGED_IN) == "True True"


@linux_only
def test_our_threads_take_their_own_faults_and_no_other_signal():
    script = """
        import signal
        def blocked(thread):
            mask = int(open(f"/proc/self/task/{thread}/status").read().partition("SigBlk:")[2].split()[0], 16)
            return {number.name for number in signal.Signals if mask >> (number - 1) & 1}
        works()
        ours = threads() | threads("stridekit-cache")
        while any("SIGSEGV" in blocked(thread) for thread in ours):  # All are blocked until a thread first runs.
            time.sleep(0.01)
        print([blocked(thread) & {"SIGBUS", "SIGFPE", "SIGILL", "SIGINT"} for thread in ours])
    """
    assert run(script) == "[{'SIGINT'}, {'SIGINT'}]"


def test_exit_with_results_alive_and_a_call_under_way():
    script = """
        import builtins
        builtins.kept = [sk.copy(x.T) for _ in range(3)]
        kept.append(kept)
        def hammer():
            while True:
                sk.copy(x.T)
        threading.Thread(target=hammer, daemon=True).start()
        print(works())
    """
    assert run(script) == "True"


@unsanitized
def test_a_thread_with_a_small_stack():
    script = """
        threading.stack_size(max(64 << 10, os.sysconf("SC_THREAD_STACK_MIN") if os.name == "posix" else 0))
        def calls():
            print(works(), sk.tril(x.T).any(), sk.stack([x, x], -1).any(), sk.gather(x, 1, x % 5).any())
        threading.Thread(target=calls).start()
    """
    assert run(script) == "True True True True"


@pytest.mark.parametrize("first", ["import threadpoolctl", "import stridekit"])
def test_threadpoolctl_sees_and_limits_the_pool(first):
    script = """
        import stridekit as sk, threadpoolctl
        sk.set_num_threads(5)
        print([pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "stridekit"])
        with threadpoolctl.threadpool_limits(1):
            print(sk.get_num_threads())
        print(sk.get_num_threads())
    """
    assert run(script, prelude=first).split() == ["[5]", "1", "5"]


def test_import_leaves_the_import_system_alone_and_needs_no_threadpoolctl():
    script = """
        sys.modules["threadpoolctl"], finders = None, list(sys.meta_path)
        import stridekit
        print(sys.meta_path == finders)
    """
    assert run(script, prelude="import sys, numpy") == "True"


def test_import_starts_no_thread_and_loads_no_optional_library():
    script = """
        import psutil
        before = psutil.Process().num_threads()
        import stridekit
        optional = {"ml_dtypes", "dask", "wgpu", "torch", "jax", "importlib.metadata", "numpy.ma"}
        print(psutil.Process().num_threads() == before, optional & sys.modules.keys() - loaded)
    """
    assert run(script, prelude="import sys, numpy; loaded = set(sys.modules)") == "True set()"


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"STRIDEKIT_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, 3),
        ({"OMP_NUM_THREADS": "5,2"}, 5),
        ({"OMP_NUM_THREADS": "many"}, min(usable_cores(), 16)),
    ],
)
def test_the_thread_count_comes_from_the_environment(environment, expected):
    assert run("import stridekit; print(stridekit.get_num_threads())", prelude="", **environment) == str(expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [("STRIDEKIT_NUM_THREADS", "0"), ("STRIDEKIT_ISA", "sse9"), ("STRIDEKIT_MEMORY_CACHE_LIMIT", "lots")],
)
def test_a_bad_setting_in_the_environment_is_named(name, value):
    script = """
        try:
            import stridekit
        except ValueError as error:
            print(error)
    """
    assert run(script, prelude="", **{name: value}).startswith(f"{name} is {value!r}, but it must be")


def test_the_environment_chooses_the_instruction_set_and_the_cache():
    isa = control.available_isas()[0]
    shown = run("sk.show_config()", STRIDEKIT_ISA=isa.upper(), STRIDEKIT_MEMORY_CACHE_LIMIT="12345")
    assert f"instruction set: {isa} " in shown
    assert "of 12345 bytes" in shown


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (-1, ValueError), (2.0, TypeError)])
def test_a_bad_thread_count(n, error):
    with pytest.raises(error, match="set_num_threads: n is"):
        sk.set_num_threads(n)
