"""Tests of an optional backend are skipped where it cannot run, except in CI, which must run them all."""

import os

import pytest

import stridekit as sk

PACKAGES = {"dask": "distributed", "vulkan": "wgpu"}


def skip_without(backend):
    if os.environ.get("STRIDEKIT_TEST_EVERY_BACKEND"):
        return
    pytest.importorskip(PACKAGES[backend])
    if backend == "vulkan":
        try:
            sk.empty((1,), backend=backend)
        except RuntimeError as no_driver:
            pytest.skip(str(no_driver))


class BackendTests(pytest.Module):
    """Decides before the file is imported, since it imports the backend's package."""

    def collect(self):
        skip_without(self.path.stem.removeprefix("test_"))
        return super().collect()
