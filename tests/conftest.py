import pytest
from engines import ENGINES, running_on


@pytest.fixture(params=ENGINES)
def engine(request):
    """Runs the test once on each engine."""
    with running_on(request.param):
        yield request.param
