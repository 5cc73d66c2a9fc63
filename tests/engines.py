"""The ways to run an op: on the numpy backend, and on each instruction set with its own and with tiny limits."""

import contextlib

import stridekit as sk

ENGINES = ["numpy", "cpu"]


@contextlib.contextmanager
def running_on(engine):
    with sk.use_backend(engine):
        yield
