"""A password reaches no message, no file's name and no pickle."""

import pickle
import traceback

import pytest
from databases import ARMS, PASSWORD
from typer.testing import CliRunner

import bayesband as bb
from bayesband.cli import app
from bayesband.gallery import bernoulli

BANDIT = bernoulli.bandit(ARMS)
ADDRESSES = [
    "postgresql://me:{}@/db?host={}",
    '"postgresql://me:{}@/db?host={}"',
    " 'postgresql://me:{}@/db?host={}'\n",
    "me:{}@/db?host={}",
    "me:{}@db",
    "//me:{}@/db?host={}",
    "postgresql://me@/db?password={}&host={}",
    "postgresql://me:x@{}@/db?host={}",
    "postgresql:/me:{}@{}",
    "postgresql://me:{}/db?host={}",
    "password={} host={}",
    "DATABASE_URL=postgresql://me:{}@/db?host={}",
    "jdbc:postgresql:///db?user=me&password={}&host={}",
    "mysql://me:{}@/db?unix_socket={}",
    "postgresql+nothing://me:{}@/db?host={}",
    "sqlite:///me:{}@db",
]


@pytest.fixture(params=ADDRESSES)
def address(request, tmp_path, monkeypatch):
    """The host is an empty folder, so nothing is contacted. It must stay empty."""
    monkeypatch.chdir(tmp_path)
    yield request.param.format(PASSWORD, tmp_path)
    assert not list(tmp_path.iterdir())


def test_no_call_shows_it_or_names_a_file_with_it(address):
    agent = bb.Agent(BANDIT)
    calls = [agent.save, agent.report, agent.update_from_log]
    for call in [*calls, lambda each: bb.Agent.open(each, BANDIT), lambda each: bb.Agent.load(each, BANDIT)]:
        with pytest.raises(bb.BayesbandError) as caught:
            call(address)
        assert PASSWORD not in "".join(traceback.format_exception(caught.value))


@pytest.mark.quick_one_in(5)
def test_no_command_does(address):
    for line in (
        "analyze bernoulli {}",
        "analyze {} bernoulli",
        "analyze bernoulli log.csv {}",
        "models {}",
        "check bernoulli --log {}",
        "analyze bernoulli --report={}",
        "check bernoulli --runs {}",
        "run {}",
        "{}",
    ):
        result = CliRunner().invoke(app, [word.format(address) for word in line.split()])
        assert result.exit_code == 2 and PASSWORD not in result.output, line


def test_it_is_no_argument_for_a_model():
    result = CliRunner().invoke(app, ["check", "bernoulli", "--set", f"alpha=postgresql://me:{PASSWORD}@/db"])
    assert "from the environment" in result.output and PASSWORD not in result.output


def test_a_folder_with_such_a_name_that_exists_is_a_folder(tmp_path):
    (folder := tmp_path / "10:30@home").mkdir()
    bb.Agent.open(folder / "agent.db", BANDIT).update("A", 1)
    bb.Agent.open(str(folder / "agent.db"), BANDIT).save(folder / "agent.nc")
    assert len(bb.Agent.load(folder / "agent.nc", BANDIT).history) == 1


@pytest.mark.slow
@pytest.mark.server
@pytest.mark.parametrize("in_the_query", [False, True])
def test_a_pickle_takes_it_from_where_it_is_loaded(server, monkeypatch, tmp_path, in_the_query):
    url = server.new_database()
    if in_the_query:
        url = f"{url.replace(f':{PASSWORD}', '')}?password={PASSWORD}"
    agent = bb.Agent.open(f'"{url}"', BANDIT)
    agent.update("A", 1)
    agent.save(tmp_path / "agent.nc")
    pickled = pickle.dumps(agent)
    assert PASSWORD.encode() not in pickled + (tmp_path / "agent.nc").read_bytes()

    monkeypatch.delenv("PGPASSWORD", raising=False)
    with pytest.raises(bb.DatabaseError, match="set PGPASSWORD"):
        pickle.loads(pickled)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert len(pickle.loads(pickled).history) == 1
