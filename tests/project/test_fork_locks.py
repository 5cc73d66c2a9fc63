"""A child that is forked while another thread holds one of our locks must not wait for that thread."""

import pytest
from processes import PRELUDE, forks, run

pytestmark = forks

FORKING = """
import signal
is_inside = threading.Event()
def linger():
    is_inside.set()
    time.sleep(0.3)
def fork_during(held, in_child):
    thread = threading.Thread(target=held)
    thread.start()
    is_inside.wait()
    if os.fork() == 0:
        signal.alarm(30)
        print(in_child(), flush=True)
        os._exit(0)
    assert os.wait()[1] == 0
    thread.join()
"""


def run_forking(script):
    return run(script, prelude=PRELUDE + FORKING)


ENTER = """
def enter():
    with sk.accelerate():
        return np._core.multiarray.get_handler_name()
"""


@pytest.mark.parametrize("step", ["hook", "unhook"])
def test_while_accelerate_is_entered_or_left(step):
    script = f"""
from stridekit._accelerate import hooks as _hooks
real = _hooks.{step}
_hooks.{step} = lambda *arguments: (real(*arguments), linger())
fork_during(enter, enter)
"""
    assert run_forking(ENTER + script) == "stridekit"


def test_while_accelerate_imports_its_hooks():
    script = """
class SlowFinder:
    def find_spec(name, path, target=None):
        if name == "stridekit.numpy._functions":
            linger()
sys.meta_path.insert(0, SlowFinder)
fork_during(enter, enter)
"""
    assert run_forking(ENTER + script) == "stridekit"


def test_while_a_backend_is_registered():
    script = """
        from stridekit.backends import registry
        real = registry.Backend
        registry.Backend = lambda *arguments: (linger(), real(*arguments))[1]
        class First: ...
        class Second: ...
        fork_during(lambda: sk.register_backend("first", First), lambda: sk.register_backend("second", Second).name)
    """
    assert run_forking(script) == "second"


def test_while_an_entry_point_runs_the_child_gets_a_whole_backend():
    script = """
        import types
        from stridekit.backends import registry
        class Toy: ...
        finished = []
        def register():
            backend = sk.register_backend("toy", Toy)
            linger()
            finished.append(backend)
        registry._entry_points = lambda: [types.SimpleNamespace(name="toy", load=lambda: register)]
        fork_during(lambda: sk.get_backend("toy"), lambda: sk.get_backend("toy") in finished)
    """
    assert run_forking(script) == "True"


def test_while_vulkan_looks_for_devices():
    pytest.importorskip("wgpu")
    script = """
        from stridekit.backends.vulkan import device
        device.wgpu.gpu.enumerate_adapters_sync = lambda: linger() or []
        def refusal():
            try:
                device.list_devices()
            except RuntimeError as error:
                return error
        fork_during(device.list_devices, refusal)
    """
    assert "in use before this process forked" in run_forking(script)
