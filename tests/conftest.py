import pytest
from hypothesis import HealthCheck, Phase, settings

from nearkin.engines.planner import candidates, planned, startup
from nearkin.jit import interpreted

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


class _Forgetful(startup.Ledger):
    """Every start costs the same, however often it is made."""

    def owed(self, kernels, compiling, saving):
        return 0.5

    def lose(self, kernels, seconds):
        pass

    def load(self, kernels):
        pass


@pytest.fixture(autouse=True)
def small_jobs_stay_in_numpy(monkeypatch):
    """Otherwise which engine a test gets would depend on the tests before it."""
    monkeypatch.setattr(startup, "ledger", _Forgetful())


@pytest.fixture
def compiled(monkeypatch):
    """Even the smallest job gets a compiled engine."""
    chosen = tuple(one for one in candidates.CANDIDATES if one.is_compiled)
    monkeypatch.setattr(candidates, "CANDIDATES", chosen)
    monkeypatch.setattr(planned, "TRIAL", 0)


@pytest.fixture(params=["numpy", "compiled"])
def either_path(request):
    if request.param == "compiled":
        request.getfixturevalue("compiled")


@pytest.fixture(params=["interpreted", "compiled"])
def either_way(request, monkeypatch):
    """The recommender's kernels as Python runs them, and then compiled."""
    patience = -1 if request.param == "compiled" else float("inf")
    monkeypatch.setattr(interpreted, "PATIENCE", patience)
