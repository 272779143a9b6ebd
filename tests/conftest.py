import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def public_data():
    if "BAYESBAND_DATA" not in os.environ:
        pytest.skip("set BAYESBAND_DATA to the folder of the public data sets")
    return Path(os.environ["BAYESBAND_DATA"])


@pytest.fixture
def through_play(monkeypatch):
    """Each pairing of family, policy, action and recorder compiles a loop, which takes longer than a few short runs."""
    monkeypatch.setattr("bayesband.simulation.compiled.player.CompiledPlayer.of", lambda *arguments: None)
