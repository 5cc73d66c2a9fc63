"""The ways to turn `accelerate` on, other than a block and the launcher, and the threads of its workers."""

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name
from processes import forks, run

import stridekit as sk


def is_hooked():
    return get_handler_name(np.empty(1 << 20)) == "stridekit"


@pytest.fixture(autouse=True)
def off_afterwards():
    yield
    sk.accelerate.disable()


def test_enabling_twice_is_as_once():
    assert not sk.accelerate.is_enabled()
    sk.accelerate.enable()
    sk.accelerate.enable()
    assert sk.accelerate.is_enabled() and is_hooked()
    sk.accelerate.disable()
    assert not sk.accelerate.is_enabled() and not is_hooked()


def test_a_block_inside_leaves_it_on():
    sk.accelerate.enable()
    with sk.accelerate():
        pass
    assert sk.accelerate.is_enabled() and is_hooked()


def test_a_block_outlasts_disable():
    with sk.accelerate():
        sk.accelerate.enable()
        sk.accelerate.disable()
        sk.accelerate.disable()
        assert sk.accelerate.is_enabled() and is_hooked()
    assert not is_hooked()


def test_ipython_loads_and_unloads_it(tmp_path):
    pytest.importorskip("IPython")
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in ("pass", "%load_ext stridekit", "%reload_ext stridekit", "%unload_ext stridekit"):
            shell.run_cell(cell).raise_error()
            print(np._core.multiarray.get_handler_name())
    """
    handlers = run(script, IPYTHONDIR=str(tmp_path)).split()
    assert handlers == ["default_allocator", "stridekit", "stridekit", "default_allocator"]


def test_it_serves_as_a_workers_initializer():
    script = """
        import multiprocessing
        with multiprocessing.get_context("spawn").Pool(1, sk.accelerate.enable) as pool:
            print(pool.apply(sk.accelerate.is_enabled), sk.accelerate.is_enabled())
    """
    assert run(script) == "True False"


WORKERS = {
    "joblib": """
        import joblib
        with joblib.parallel_config("loky", inner_max_num_threads=3):
            print(*joblib.Parallel(2)([joblib.delayed(sk.get_num_threads)()]))
    """,
    "distributed": """
        import dask, distributed
        dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": 3})
        with distributed.Client(n_workers=1, dashboard_address=None) as client:
            print(client.submit(sk.get_num_threads).result())
    """,
}


@pytest.mark.parametrize("library", WORKERS)
def test_a_worker_keeps_to_the_limit_that_its_library_gives_it(library):
    pytest.importorskip(library)
    assert run(WORKERS[library]) == "3"


@forks
def test_a_loaders_worker_keeps_to_one_thread_unless_it_asks_for_more():
    pytest.importorskip("torch")
    script = """
        from torch.utils.data import DataLoader
        def workers_after_a_call(_):
            x.T + 1
            return len(threads()), sk.get_num_threads()
        sk.accelerate.enable()
        for start in (None, lambda _: sk.set_num_threads(2)):
            print(*DataLoader([0], num_workers=1, collate_fn=workers_after_a_call, worker_init_fn=start))
        print(sk.get_num_threads())
    """
    assert run(script).splitlines() == ["(0, 1)", "(1, 2)", "2"]
