import pytest
from hypothesis import HealthCheck, Phase, settings

from nearkin.engines import choice

# No deadline: the first example compiles kernels.
settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # inputs come from seeds, which do not shrink
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=2000)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def small_jobs_stay_in_numpy(monkeypatch):
    """Otherwise which engine a small test gets would depend on the tests before it."""
    monkeypatch.setattr(choice, "PATIENCE", float("inf"))


@pytest.fixture
def compiled(monkeypatch):
    """Even the smallest index gets a compiled engine."""
    monkeypatch.setattr(choice, "SMALL_ROWS", 0)


@pytest.fixture(params=["numpy", "compiled"])
def either_path(request):
    if request.param == "compiled":
        request.getfixturevalue("compiled")
