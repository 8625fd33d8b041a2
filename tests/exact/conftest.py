import pytest

from rankproof.exact import costs
from rankproof.exact.kernels.cpus import AVAILABLE


@pytest.fixture
def tuned(monkeypatch):
    """Send even small inputs down the tuned path, and over several threads."""
    monkeypatch.setattr(costs, "of_starting", lambda kernel, dtype: 0)
    monkeypatch.setattr("rankproof.exact.tuned._PRODUCTS_PER_THREAD", 1)


@pytest.fixture(params=["plain", "tuned"])
def either_path(request, monkeypatch):
    if request.param == "tuned":
        request.getfixturevalue("tuned")
    else:
        monkeypatch.setattr(costs, "of_starting", lambda kernel, dtype: float("inf"))
        monkeypatch.setattr(costs, "spend_on_plain_scores", lambda pairs, dim, dtype: True)


@pytest.fixture(params=[path.name for path in AVAILABLE])
def each_cpu(request, monkeypatch, tuned):
    monkeypatch.setenv("RANKPROOF_CPU_PATH", request.param)
