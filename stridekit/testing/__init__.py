"""The conformance suite, which any backend's author can run. It needs no test framework."""

from stridekit.testing.cases import CASES, Case
from stridekit.testing.checks import check_backend, check_case

__all__ = ["CASES", "Case", "check_backend", "check_case"]
