"""The check that each hook gets before its first use, on a NumPy that is newer than any we have tested."""

import numpy as np
from processes import run

import stridekit as sk
from stridekit import _accelerate
from stridekit._accelerate import checks
from stridekit._accelerate.hooks import all_hooks

ON_A_NEWER_NUMPY = """
import numpy as np
import stridekit as sk
from stridekit import _accelerate
_accelerate.NEWEST_TESTED_NUMPY = (1, 26)
x = np.arange(1 << 22).reshape(2048, 2048).T
"""


def test_every_hook_has_samples_and_passes_its_check():
    with sk.accelerate():
        hooks = all_hooks()
    assert len(hooks) > 100
    assert [hook.name for hook in hooks if not checks.samples_for(hook) or not checks.agrees_with_numpy(hook)] == []


def test_only_a_newer_numpy_is_untested():
    major, minor = _accelerate.NEWEST_TESTED_NUMPY
    assert not _accelerate.is_tested(f"{major}.{minor + 1}.0rc1")
    assert _accelerate.is_tested(f"{major}.{minor}.9") == _accelerate.is_tested("2.0.0")


def test_a_hook_that_differs_stays_off_and_the_profile_says_so():
    script = """
        from stridekit._accelerate.methods import METHODS
        METHODS["flatten"] = lambda a, order="C": np.zeros(a.size, a.dtype)
        with sk.accelerate(profile=True) as profile:
            results = [x.flatten(), x.flatten(), x.ravel()]
        print(*[np.array_equal(result, x.flat) for result in results])
        print(sorted((row.call, row.count, row.reason) for row in profile))
    """
    results, rows = run(script, prelude=ON_A_NEWER_NUMPY).splitlines()
    assert results == "True True True"
    assert eval(rows) == [("x.flatten", 2, "it differs from this NumPy, so it is off"), ("x.ravel", 1, None)]


def test_a_check_passes_whatever_the_programs_settings_are():
    script = """
        import warnings
        warnings.simplefilter("error")
        with sk.accelerate(profile=True) as profile, np.errstate(all="raise"):
            np.arccosh(x[1:, 1:].astype("f4")), x.T + x, x[:, :3].repeat(99, 0).max(1), x.argmax(1)
        print(len(profile) > 3, [row for row in profile if "differs" in str(row.reason)])
    """
    assert run(script, prelude=ON_A_NEWER_NUMPY) == "True []"


def test_a_difference_in_one_bit_or_in_the_strides_fails_a_check():
    class Hook:
        name = "x.copy"
        original = staticmethod(np.ndarray.copy)

    for attempt in (lambda a: np.nextafter(a, 0).copy(), lambda a: a.copy("F"), lambda a: NotImplemented):
        Hook.attempt = staticmethod(attempt)
        assert not checks.agrees_with_numpy(Hook)
    Hook.attempt = staticmethod(np.ascontiguousarray)
    assert checks.agrees_with_numpy(Hook)
