"""The conformance suite on our backends, and on faulty ones that it must catch."""

import subprocess
import sys

import pytest

import stridekit as sk
from stridekit.backends.backend import OPS
from stridekit.testing import CASES, check_backend, check_case


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("backend", ["cpu", "numpy", "meta"])
def test_backend_conforms(backend, case):
    check_case(case, backend)


def test_cases_cover_every_op_and_have_names_of_their_own():
    assert {case.op for case in CASES} == OPS
    assert len(set(map(str, CASES))) == len(CASES)


def test_suite_needs_no_pytest():
    program = "import sys, stridekit.testing; assert 'pytest' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", program], check=True)


@pytest.fixture
def clone():
    model = sk.get_backend("numpy")
    backend = sk.register_backend("clone", model.array_type)
    for name, function in model.primitives.items():
        backend.primitive(name)(function)
    yield backend
    sk.unregister_backend("clone")


def test_wrong_values_are_caught(clone):
    triangle = clone.primitives["triangle"]
    clone.primitive("triangle", replace=True)(lambda to, source, edge, upper: triangle(to, source, edge + 1, upper))
    with pytest.raises(AssertionError, match="tril-0: AssertionError: the result is"):
        check_backend("clone")


def test_unchecked_indices_are_caught(clone):
    clone.primitive("gather", replace=True)(lambda *arguments: None)
    with pytest.raises(AssertionError, match="embedding-negative: AssertionError: no IndexError"):
        check_backend("clone")


def test_only_stated_refusals_pass(clone):
    del clone.primitives["triangle"]
    check_backend("clone", refuses={"tril", "triu"})
    with pytest.raises(AssertionError, match="triu-0: NotImplementedError"):
        check_backend("clone", refuses={"tril"})
    with pytest.raises(ValueError, match=r"refuses holds \['trill'\]"):
        check_backend("clone", refuses={"trill"})


def test_the_patterns_may_be_refused_unannounced(clone):
    del clone.primitives["gather"]
    check_backend("clone", refuses={"index_select", "embedding", "gather", "gather_slices"})


def test_the_wider_quantization_may_be_refused_unannounced(clone):
    del clone.primitives["encode"], clone.primitives["decode"]
    check_backend("clone")


def test_a_refusal_does_not_excuse_a_wrong_result(clone):
    clone.primitive("triangle", replace=True)(lambda to, source, edge, upper: clone.move(to, source, None))
    with pytest.raises(AssertionError, match="tril-0"):
        check_backend("clone", refuses={"tril", "triu"})
