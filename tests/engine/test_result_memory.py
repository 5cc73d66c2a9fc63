"""Large results are ordinary arrays, on memory that a bounded cache recycles."""

import os
import textwrap

import numpy as np
import pytest
from processes import forks, linux_only, run, unsanitized

import stridekit as sk
from stridekit._engine.runtime.cache import cache_state

MIB = 1 << 20


@pytest.fixture(autouse=True)
def own_cache():
    limit = cache_state()[1]
    sk.release_memory()
    sk.set_memory_cache_limit(10 * MIB)
    yield
    sk.set_memory_cache_limit(limit)


def result(nbytes):
    return sk.expand_copy(np.uint8(7), nbytes)


def test_a_dead_result_serves_the_next_and_a_live_one_does_not():
    first = result(3 * MIB)
    address, view = first.ctypes.data, first[5:]
    del first
    second = result(3 * MIB)
    assert second.ctypes.data != address
    del view
    assert result(3 * MIB - 1000).ctypes.data == address


@linux_only
def test_a_dead_result_is_cut_for_smaller_ones_and_is_whole_again_after_them():
    address = result(6 * MIB).ctypes.data
    parts = [result(2 * MIB) for _ in range(3)]
    assert [part.ctypes.data - address for part in parts] == [0, 2 * MIB, 4 * MIB]
    del parts[0]
    del parts[1]  # The middle part is freed last, so it joins with both of its neighbours.
    del parts
    assert result(6 * MIB).ctypes.data == address


def test_arrays_of_changing_sizes_keep_their_contents_while_pages_move_between_them():
    sk.set_memory_cache_limit(64 * MIB)
    rng = np.random.default_rng(0)
    arrays = {}
    with sk.accelerate():
        for number in range(1, 250):
            slot = rng.integers(6)
            if slot in arrays:
                value, array = arrays.pop(slot)
                assert array.min() == value == array.max()
                del array
            size = int(2 ** rng.uniform(18, 24.5))
            arrays[slot] = (0, np.zeros(size, "u1")) if number % 5 == 0 else (number, np.full(size, number, "u1"))


def test_the_cache_keeps_under_its_limit_and_can_be_emptied():
    results = [result(size * MIB) for size in (1, 2, 3, 4, 12, 2, 1)]
    while results:
        results.pop()
        assert 0 < cache_state()[0] <= 10 * MIB
    sk.set_memory_cache_limit(2 * MIB)
    assert 0 < cache_state()[0] <= 2 * MIB
    sk.release_memory()
    assert cache_state()[0] == 0
    sk.set_memory_cache_limit(0)
    result(MIB)
    assert cache_state()[0] == 0


@pytest.mark.parametrize("size", [3, MIB])
@pytest.mark.parametrize("resized", [1, 2 * MIB])
def test_results_own_their_data_and_can_be_resized(size, resized):
    array = sk.empty(size, "uint8")
    array[:] = 7
    assert array.flags.owndata and array.ctypes.data % 64 == 0
    array.resize(resized, refcheck=False)
    assert (array[:size] == 7).all() and not array[size:].any()


def test_resizing_in_small_steps_keeps_the_values():
    for sizes in (range(MIB, 5 * MIB, 40_009), range(MIB, 0, -4099)):
        array = result(MIB)
        for size in sizes:
            kept = min(array.size, size)
            array.resize(size, refcheck=False)
            assert array[0] == array[kept - 1] == 7 and not array[kept:].any()
            array[kept:] = 7
        assert (array == 7).all()


def test_recycled_memory_is_cleared_for_objects():
    result(MIB)
    assert sk.empty(MIB // 8, object).tolist() == [None] * (MIB // 8)


def test_other_arrays_keep_their_allocator():
    with pytest.raises(MemoryError):
        result(2**60)
    result(MIB)
    assert np._core.multiarray.get_handler_name(np.empty(MIB)) == "default_allocator"


def test_the_cache_empties_itself_each_time_it_falls_idle():
    script = """
        from stridekit._engine.runtime.cache import cache_state
        for _ in range(2):
            works()
            print(cache_state()[0] > 0)
            while cache_state()[0]:
                time.sleep(0.05)
    """
    assert run(script).split() == ["True", "True"]


@forks
def test_an_idle_process_gives_the_cache_back_and_so_does_its_child():
    script = """
        from stridekit._engine.runtime.cache import cache_state
        def gives_back():
            before = megabytes("RssAnon")
            results = [sk.expand_copy(np.uint8(7), 20 << 20) for _ in range(4)]
            del results
            held, tasks = cache_state()[0] >> 20, len(os.listdir("/proc/self/task"))
            while len(os.listdir("/proc/self/task")) == tasks:
                time.sleep(0.05)
            return held >= 80 and megabytes("RssAnon") - before < 10
        sk.set_num_threads(1)
        works()
        child = os.fork()
        good = cache_state()[0] == 0 and gives_back()
        if child == 0:
            os._exit(not good)
        print(good, os.waitpid(child, 0)[1])
    """
    assert run(script, OPENBLAS_NUM_THREADS="1") == "True 0"


@linux_only
@unsanitized
@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
def test_the_cache_leaves_a_limited_address_space_to_others(limit, field):
    script = f"""
        import resource
        works()
        resource.setrlimit(resource.{limit}, (megabytes("{field}") + 100 << 20, resource.RLIM_INFINITY))
        results = [sk.expand_copy(np.uint8(7), 20 << 20) for _ in range(4)]
        del results
        print(np.ones(80 << 20, "u1").size >> 20)
    """
    assert run(script) == "80"


@linux_only
@unsanitized
def test_untouched_memory_is_not_resident():
    script = """
        before = megabytes("RssAnon")
        arrays = [sk.empty(3_000_000, "uint8") for _ in range(200)]
        print(megabytes("RssAnon") - before < 10)
    """
    assert run(script) == "True"


PEAK = """
import numpy as np, stridekit as sk, sys, time
def megabytes(field):
    return int(open("/proc/self/status").read().partition(field + ":")[2].split()[0]) >> 10
with sk.accelerate():
    np.ones((1024, 1024)).T.astype("f4", order="C")
sk.release_memory()
"""
PROGRAMS = {
    "lazy zeros": """
        masks = [np.zeros((1080, 1920), bool) for _ in range(100)]
        for mask in masks:
            mask[500:520, 100:200] = True
    """,
    "large lazy arrays that are written at their start": """
        buffers = [make(5_000_000, "u1") for make in (np.zeros, np.empty) for _ in range(50)]
        for buffer in buffers:
            buffer[:100] = 1
    """,
    "lazy zeros after dead arrays": """
        frames = [np.ones(2_000_000, "u1") for _ in range(100)]
        del frames
        masks = [np.zeros(2_000_000, bool) for _ in range(100)]
        frames = np.ones(150_000_000, "u1")
    """,
    "a growing array": """
        rows = np.ones((1, 100_000))
        for _ in range(40):
            rows = np.vstack([rows, np.ones((1, 100_000))])
    """,
    "ever larger temporaries": """
        for size in range(20, 100, 9):
            np.ones(size << 20, "u1")
    """,
    "other memory after a dead array": """
        np.ones(100 << 20, "u1")
        pieces = []
        for _ in range(100):
            pieces.append(b"1" * (1 << 20))
            time.sleep(0.003)
    """,
}


@linux_only
@unsanitized
@pytest.mark.parametrize("program", PROGRAMS)
def test_the_peak_memory_under_accelerate_is_numpys(program):
    script = textwrap.dedent(PROGRAMS[program]) + 'print(megabytes("VmHWM"))'
    numpys = int(run(script, prelude=PEAK))
    ours = int(run(script, prelude=PEAK + "sk.accelerate().__enter__()\n"))
    assert ours < numpys + 35


@linux_only
@unsanitized
@pytest.mark.parametrize("make", ["np.zeros", "np.empty", "sk.empty"])
def test_there_may_be_more_large_arrays_than_a_process_has_mappings(make):
    script = f"""
        with sk.accelerate():
            arrays = [{make}(2_100_000, "uint8") for _ in range(70_000)]
        print(len(open("/proc/self/maps").readlines()) < 20_000)
    """
    assert run(script) == "True"


@linux_only
@pytest.mark.skipif(not os.path.exists("/sys/kernel/mm/transparent_hugepage"), reason="there are no huge pages")
@pytest.mark.parametrize("setting", ["0", "1"])
def test_huge_pages_follow_numpys_setting(setting):
    script = """
        result = sk.copy(x)
        for first, *rest in map(str.split, open("/proc/self/smaps")):
            if "-" in first:
                start, end = (int(bound, 16) for bound in first.split("-"))
            elif first == "VmFlags:" and start <= result.ctypes.data < end:
                print(int("hg" in rest))
    """
    assert run(script, NUMPY_MADVISE_HUGEPAGE=setting) == setting


def test_the_users_own_allocator_comes_first():
    script = """
        import ctypes
        api = ctypes.pythonapi
        api.PyCapsule_GetPointer.restype, api.PyCapsule_New.restype = ctypes.c_void_p, ctypes.py_object
        def contents(capsule, name, kind):
            return kind.from_address(api.PyCapsule_GetPointer(ctypes.py_object(capsule), name))
        table = contents(np._core._multiarray_umath._ARRAY_API, None, ctypes.c_void_p * 306)
        set_handler = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(table[304])
        default, tag = ctypes.PYFUNCTYPE(ctypes.py_object)(table[305])(), b"mem_handler"
        mine = (ctypes.c_char * 168).from_buffer_copy(contents(default, tag, ctypes.c_char * 168))
        mine.value = b"mine"
        set_handler(api.PyCapsule_New(mine, tag, None))
        print({np._core.multiarray.get_handler_name(array) for array in (sk.copy(x), sk.empty(3), sk.copy(x[0]))})
        set_handler(default)
        print(np._core.multiarray.get_handler_name(sk.copy(x)))
    """
    assert run(script).split() == ["{'mine'}", "stridekit"]


def test_a_bad_limit():
    with pytest.raises(ValueError, match="nbytes is -1"):
        sk.set_memory_cache_limit(-1)
