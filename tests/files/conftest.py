import pytest

from rankproof.files import options
from rankproof.files.formats import json_values, text


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Large files come in many batches, which threads parse with Arrow."""
    is_large = request.param == "large"
    monkeypatch.setattr(options, "WORTH_ARROW", 0 if is_large else 2**40)
    if is_large:
        for module in (text, json_values):
            monkeypatch.setattr(module, "BATCH_BYTES", 1500)
