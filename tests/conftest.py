import collections
import copy
import functools
import itertools
import os
import warnings
from pathlib import Path

import pytest
from advice import offered
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
# PyTensor would note where each node of a graph was made, which takes a thirtieth of the tests' time.
os.environ["PYTENSOR_FLAGS"] = "traceback__limit=0," + os.environ.get("PYTENSOR_FLAGS", "")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = collections.Counter()
    for item in items:
        marks = {mark.name: mark for mark in item.iter_markers()}
        if "quick_one_in" in marks and not marks.keys() & {"slow", "ci"}:
            if seen[item.function] % marks["quick_one_in"].args[0]:
                item.add_marker("ci")
            seen[item.function] += 1


@pytest.fixture(autouse=True)
def advice_is_followed(monkeypatch):
    """Wherever a test has a log refused, a copy of the agent must take it under each option that is offered."""
    import bayesband as bb

    read = bb.Agent.update_from_log

    @functools.wraps(read)
    def following(agent, log, **options):
        try:
            return read(agent, log, **options)
        except bb.DataError as error:
            for more in offered(error):
                with warnings.catch_warnings(action="ignore"):
                    try:
                        read(copy.deepcopy(agent), log, **options | more)
                    except bb.DataError as further:
                        pytest.fail(f"{more} was offered, and gives: {further}")
            raise

    monkeypatch.setattr(bb.Agent, "update_from_log", following)


@pytest.fixture
def public_data():
    if "BAYESBAND_DATA" not in os.environ:
        pytest.skip("set BAYESBAND_DATA to the folder of the public data sets")
    return Path(os.environ["BAYESBAND_DATA"])


@pytest.fixture
def through_play(monkeypatch):
    """Each pairing of family, policy, action and recorder compiles a loop, which takes longer than a few short runs."""
    monkeypatch.setattr("bayesband.simulation.compiled.player.CompiledPlayer.of", lambda *arguments: None)


@pytest.fixture(scope="session")
def server():
    from databases import Server

    if "BAYESBAND_POSTGRES" not in os.environ:
        pytest.skip("set BAYESBAND_POSTGRES to the folder that holds initdb")
    running = Server(os.environ["BAYESBAND_POSTGRES"])
    yield running
    running.remove()


DATABASES = ["sqlite", pytest.param("postgresql", marks=[pytest.mark.slow, pytest.mark.server])]


def new_database(request):
    if request.param == "sqlite":
        return str(request.getfixturevalue("tmp_path") / "agent.db")
    return request.getfixturevalue("server").new_database()


@pytest.fixture(params=DATABASES)
def url(request):
    return new_database(request)


@pytest.fixture(params=["memory", *DATABASES])
def new_agent(request, monkeypatch):
    """Makes agents as `Agent` does, in memory or in a database."""
    from databases import PASSWORD

    import bayesband as bb

    if request.param == "memory":
        return bb.Agent
    monkeypatch.setenv("PGPASSWORD", PASSWORD)  # A pickle holds none.
    url, names = new_database(request), itertools.count()
    return lambda bandit, **options: bb.Agent.open(url, bandit, name=str(next(names)), **options)
