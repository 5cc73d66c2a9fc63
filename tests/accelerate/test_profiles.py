"""The profile of `accelerate`, and the decisions that it shows."""

import inspect
import time

import numpy as np
import pytest
from engines import running_on

import stridekit as sk
from stridekit._engine import control


@pytest.fixture
def x():
    return np.ones((1500, 1400), "f4")


def test_a_row_sums_up_the_calls_of_one_line(x):
    start = time.perf_counter()
    with sk.accelerate(profile=True) as profile:
        line = inspect.currentframe().f_lineno + 2
        for _ in range(3):
            np.ascontiguousarray(x.T)
        x[:9].T.copy()
    (row,) = profile
    assert (row.file, row.line, row.call, row.count) == (__file__, line, "ascontiguousarray", 3)
    assert (row.bytes, row.taken, row.reason) == (3 * x.nbytes, True, None)
    assert 0 < row.seconds < time.perf_counter() - start
    heading, _, cells = str(profile).splitlines()
    assert heading == "stridekit took 3 of 3 large calls to NumPy"
    assert cells.split()[:5] == [f"test_profiles.py:{line}", "ascontiguousarray", "3", "25.2", "MB"]


def test_a_call_from_numpys_own_code_counts_for_the_programs_line(x):
    with sk.accelerate(profile=True) as profile:
        np.median(x, 0)
    assert {row.file for row in profile} == {__file__}


REASONS = {
    "x.view(np.recarray).T.copy()": "an array is a recarray",
    "x.astype(object).T.copy()": "an array has dtype object",
    "x.sum(0, initial=1)": "these arguments are not covered",
    "x[:100].copy()": "NumPy is as quick",
}


@pytest.mark.parametrize("call", REASONS)
def test_a_call_that_is_left_to_numpy_says_why(call, x):
    with sk.accelerate(profile=True) as profile:
        eval(call)
    assert REASONS[call] in [row.reason for row in profile if not row.taken]
    assert f"no: {REASONS[call]}" in str(profile)


def test_each_profile_has_only_the_calls_of_its_block(x):
    with sk.accelerate(profile=True) as outer:
        x.T.copy()
        with sk.accelerate(profile=True) as inner:
            x.T.flatten()
    with sk.accelerate() as nothing:
        x.T.ravel()
    assert sorted(row.call for row in outer) == ["x.copy", "x.flatten"]
    assert [row.call for row in inner] == ["x.flatten"]
    assert nothing is None


def test_a_call_that_fails_keeps_its_error(x):
    with sk.accelerate(profile=True) as profile, pytest.raises(ValueError, match="broadcast"):
        x + x.T
    assert [(row.call, row.taken) for row in profile] == [("add", False)]


def test_the_threads_decide_whether_a_plain_call_pays(x):
    with running_on(control.current_isa()):
        for threads in (1, 2):
            sk.set_num_threads(threads)
            with sk.accelerate(profile=True) as profile:
                x + x
            assert [row.taken for row in profile] == [threads == 2]


@pytest.mark.parametrize(
    ("declined", "taken"),
    [
        ("x.copy('C')", "x.copy('F')"),
        ("x.copy(order='C')", "x.copy(order='F')"),
        ("x[:1400].copy()", "x[:1400].T.copy()"),
        ("x.astype('f4')", "x.astype('f2')"),
        ("x.view('i4').astype('f4')", "x.view('>i4').astype('f4')"),
        ("x[:1400] + x[:1400]", "x[:1400] + x[:1400].T"),
        ("x.reshape(-1, 3).sum(None)", "x.reshape(-1, 3).sum(1)"),
    ],
)
def test_a_declined_call_does_not_hide_one_that_differs_in_one_argument(declined, taken, x, jobs):
    """A hook remembers the calls in which NumPy is as quick, unless a profile is open."""
    with running_on(control.current_isa()), sk.accelerate():
        sk.set_num_threads(1)
        for _ in range(2):
            eval(declined)
        assert not jobs
        eval(taken)
        assert jobs
