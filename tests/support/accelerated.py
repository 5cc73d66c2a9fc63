"""Compares a call to NumPy under `accelerate` with the same call without it."""

import contextlib

import pytest
from numpy_calls import outcome

import stridekit as sk
from stridekit import _accelerate


@contextlib.contextmanager
def accelerated_at_any_size():
    """Attempts every call, whether that pays or not, and gives the profile."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_accelerate, "LEAST_BYTES", 0)
        with sk.accelerate(profile=True) as profile:
            yield profile


def assert_unchanged(function, make):
    """Returns the names of the hooks that took a call. `make` gives new arguments and keywords each time."""
    call = make()
    with accelerated_at_any_size() as profile:
        facts = outcome(function, *call)
    wanted = outcome(function, *make())
    assert [name for name in wanted if facts.get(name) != wanted[name]] == [] and facts.keys() == wanted.keys()
    return {row.call for row in profile if row.taken}
