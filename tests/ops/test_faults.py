"""Overflow and invalid values reach `np.errstate`, once for each call and after `out` is written."""

import threading

import numpy as np
import oracles
import pytest
from draws import INTEGERS, REALS, telling_values
from reports import INVALID, OVERFLOW, REPORTED, cast, reorder, reports

import stridekit as sk


def test_what_each_op_reports(engine):
    assert [reports(call, x) for x, call, _ in REPORTED] == [wanted for *_, wanted in REPORTED]


@pytest.mark.parametrize("source", REALS, ids=str)
def test_every_pair_reports_its_faults_and_no_others(source, engine):
    x = telling_values(source)[:600].copy()
    with np.errstate(all="ignore"):
        x[np.isnan(x)] = np.nan if not oracles.limits(source) else 0  # None that signals.
    for target in REALS:
        for rule, call in (("cast", cast(target)), ("round", reorder(target))):
            overflow, invalid = oracles.faults(x, target, rule)
            sound = x[~overflow & ~invalid]
            assert reports(call, sound) == [], (target, rule)
            for faulty, wanted in ((x[overflow], OVERFLOW), (x[invalid], INVALID)):
                for place in range(min(len(faulty), 3)):
                    one = np.insert(sound, len(sound) * place // 2, faulty[place])
                    assert reports(call, one) == wanted, (target, rule, faulty[place])


@pytest.mark.parametrize("target", ["f2", "f4", "f8", *INTEGERS[:5], "i8"], ids=str)
@pytest.mark.parametrize("source", ["f2", "f4", "f8", "g", "c16", "O"])
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_casts_report_what_numpy_does(source, target):
    for value in (1, 300, 65519, 65520, 1e39, np.inf, np.nan):
        with np.errstate(over="ignore"):
            x = np.array([value], float).astype(source)
        # Out of an integer's range, what NumPy reports depends on the CPU.
        if np.dtype(target).kind == "f" or (source != "O" and not 300 < value < np.inf):
            # NumPy 2.0 reports an object's overflow twice.
            assert reports(sk.to_copy, x, target) == list(dict.fromkeys(reports(x.astype, target))), value


@pytest.mark.parametrize(("bits", "source", "target"), [(0x7F800001, "f4", "f8"), (0x7FF0 << 48 | 1, "f8", "f4")])
def test_a_signalling_nan_is_invalid_between_float32_and_float64(bits, source, target, engine):
    assert reports(sk.to_copy, np.array([bits], "u" + source[1]).view(source), target) == INVALID


@pytest.mark.parametrize("place", [0, 150_000, -1])
@pytest.mark.parametrize("transposed", [False, True])
def test_whichever_thread_meets_it_out_is_written_first(place, transposed, engine):
    x = np.ones((600, 500), "f4")
    x.flat[place] = 1e6
    x = x.T if transposed else x
    out = np.zeros(x.shape, "f2")
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow encountered in cast"):
        sk.to_copy(x, "f2", out=out)
    assert np.array_equal(out, np.where(x == 1, 1, np.inf))


def test_calls_of_several_steps_report_once_and_last(engine):
    x = np.full((3, 7), 1e6, "f4")
    plan = sk.Reorder(sk.Layout("ab", a=3, b=7), sk.Layout("aB4b", a=3, b=7), "f4", dtype="f2")
    wanted = np.float16([[np.inf] * 7 + [0]] * 3).reshape(3, 2, 4)
    for call in (plan, lambda x, out: sk.reorder(x, "ab", "aB4b", dtype="f2", out=out)):
        out = np.ones((3, 2, 4), "f2")
        assert reports(call, x, out) == OVERFLOW
        for out in (np.ones((3, 2, 4), "f2"), x.reshape(-1).view("f2")[:24].reshape(3, 2, 4)):
            x[:] = 1e6
            with np.errstate(over="raise"), pytest.raises(FloatingPointError):
                call(x, out)
            assert np.array_equal(out, wanted)
        x[:] = 1e6


def test_the_warning_names_the_callers_line():
    with pytest.warns(RuntimeWarning, match="invalid value encountered in cast") as caught:
        sk.to_copy([np.nan], "int32")
    assert [warning.filename for warning in caught] == [__file__]


def test_a_call_that_failed_leaves_nothing_for_the_next(engine):
    with pytest.raises(ValueError, match="convert"):
        sk.cat([np.float32([1e6]), np.array(["x"])], dtype="f2", casting="unsafe")
    assert reports(sk.to_copy, np.ones(3), "f2") == []


def test_threads_do_not_hear_of_each_others_faults():
    heard = {}

    def convert(value):
        x = np.full(200_000, value, "f4")
        heard[value] = [reports(sk.to_copy, x, "f2") for _ in range(50)]

    threads = [threading.Thread(target=convert, args=(value,)) for value in (1, 1e6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert heard == {1: [[]] * 50, 1e6: [OVERFLOW] * 50}
