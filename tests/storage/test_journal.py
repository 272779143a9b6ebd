"""A restore, a removal or damage is seen before anything is written, and there is a way back from each."""

import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from databases import ARMS, Child, back_up, connected, is_postgresql, remove, sql, stored_updates
from support import in_ci

import bayesband as bb
from bayesband.gallery import bernoulli

BANDIT = bernoulli.bandit(ARMS)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def visits(agent, ids):
    for id in ids:
        agent.update(ARMS[id % 3], 0, id=id)


def fresh(url, **options):
    return bb.Agent.open(url, BANDIT, refresh_every=1e9, **options)


@pytest.mark.parametrize("added", [0, 10, 15])
def test_a_worker_notices_a_restore_and_overwrites_nothing(url, added):
    """With 10 added, the journal is as long as the worker left it."""
    worker = fresh(url)
    visits(worker, range(10))
    restore = back_up(url)
    visits(worker, range(10, 20))
    restore()
    other = fresh(url)
    visits(other, range(100, 100 + added))

    for call in (lambda: worker.update("A", 1, id=12), lambda: worker.update("A", 1), worker.refresh):
        with pytest.raises(bb.DatabaseError, match=r"up to position 20.*restored from a backup.*Recovering"):
            call()
    assert fresh(url).history.equals(other.history) and not other.history["y"].any()
    assert worker.history["id"].tolist() == list(range(20))

    other.update_from_log(worker.history, seen="skip")
    assert set(fresh(url).history["id"]) == {*range(20), *range(100, 100 + added)}


def test_after_a_restore_a_worker_goes_on_choosing_and_holds_a_verdict_back(url):
    worker = bb.Agent.open(url, BANDIT, refresh_every=0)
    restore = back_up(url)
    worker.update(ARMS, [100, 500, 100], trials=1000)
    restore()
    with pytest.warns(bb.DataWarning, match="restored from a backup"):
        assert worker.choose() == "B"
    assert worker.should_stop(bb.StoppingRule(prob_best=0.95)).held_by == ("data",)


@pytest.mark.parametrize("later", [10, in_ci(700), in_ci(1500)])
@pytest.mark.parametrize("how", [shutil.copy, shutil.move])
def test_a_backup_that_is_put_in_the_place_of_a_live_file(tmp_path, how, later):
    """The log is still there, with some of what came later. All is kept, or there is an error."""
    path, backup = str(tmp_path / "agent.db"), tmp_path / "backup.db"
    worker = fresh(path)
    visits(worker, range(10))
    worker.close()
    shutil.copy(path, backup)
    visits(worker, range(10, 10 + later))
    Child(lambda: how(backup, path)).result()
    try:
        worker.update("A", 1, id=12)
    except bb.DatabaseError:
        assert not worker.history["y"].any()
    else:
        assert Child(lambda: fresh(path).history).result().equals(worker.history)


def test_a_removed_database_takes_no_update(url):
    worker = fresh(url)
    visits(worker, range(10))
    remove(url)
    for id in range(10, 110):
        with pytest.raises(bb.DatabaseError, match=r"does not exist.*was not stored"):
            worker.update("A", 1, id=id)
    assert len(worker.history) == 10 and not list(Path(url).parent.glob("agent*"))


def test_a_database_that_was_made_anew_is_not_taken_for_the_old(url):
    worker = fresh(url)
    visits(worker, range(10))
    remove(url)
    if is_postgresql(url):
        server, _, name = url.rpartition("/")
        sql(f"{server}/postgres", f"CREATE DATABASE {name}")
    other = fresh(url)
    visits(other, range(20, 40))
    with pytest.raises(bb.DatabaseError, match="replaced"):
        worker.update("A", 1)
    assert fresh(url).history["id"].tolist() == list(range(20, 40))


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"], [""]], ids=str)
@pytest.mark.parametrize("pause", [0, 0.05])
def test_no_update_is_acknowledged_into_a_file_that_is_gone(tmp_path, suffixes, pause):
    path = str(tmp_path / "agent.db")
    worker = fresh(path)
    visits(worker, range(5))
    time.sleep(pause)
    visits(worker, range(5, 10))
    remove(path, suffixes)
    try:
        worker.update("A", 1, id=10)
    except bb.DatabaseError:
        assert len(worker.history) == 10
    else:
        assert Child(lambda: fresh(path).history["id"].tolist()).result() == list(range(11))


def varied(agent):
    for id in range(30):
        agent.update(ARMS[id % 3], id % 2, id=id, probability=0.25, time=f"2026-03-{1 + id:02}")
    agent.update(ARMS, [3, 4, 5], trials=20, time="2026-04-01", stratum=["é", "phone", "desk"])
    agent.update(["A", "B"], [1, 0], id=[0, 1])


def flipped(url, position, column, rng):
    """Flips one bit, and gives the statement that undoes it. PostgreSQL's text holds no NUL, and only valid UTF-8."""
    ((value,),) = sql(url, f"SELECT {column} FROM bayesband_updates WHERE position = {position}")
    change = f"UPDATE bayesband_updates SET {column} = {{}} WHERE position = :at"
    if column != "events":
        new = value ^ (1 << int(rng.integers(6 if column == "position" else 0, 63)))
        sql(url, change.format(":new"), new=new, at=position)
        return lambda: sql(
            url, change.format(":old"), old=value, at=new if column == "position" else position
        )
    text = bytearray(value.encode())
    text[rng.integers(len(text))] ^= 1 << rng.integers(7 if is_postgresql(url) else 8)
    cast = "convert_from(:new, 'UTF8')" if is_postgresql(url) else "CAST(:new AS TEXT)"
    sql(url, change.format(cast), new=bytes(text), at=position)
    return lambda: sql(url, change.format(":old"), old=value, at=position)


@pytest.mark.parametrize("flips", [pytest.param(200, marks=pytest.mark.slow), 12])
def test_every_flipped_bit_is_an_error_that_names_its_position(url, flips):
    behind = fresh(url)
    varied(whole := fresh(url))
    rng = np.random.default_rng(0)
    for flip in range(flips):
        position = int(rng.integers(1, 33))
        undo = flipped(url, position, [*["events"] * 4, "checksum", "position"][flip % 6], rng)
        for call in (lambda: fresh(url), behind.refresh, lambda: behind.update("A", 1)):
            with pytest.raises(
                bb.DatabaseError, match=rf"damaged or missing update at position {position}\b"
            ):
                call()
        undo()
    behind.refresh()
    assert behind.history.equals(whole.history) and stored_updates(url) == 32


@pytest.mark.slow
def test_a_flipped_bit_anywhere_in_a_sqlite_file_is_an_error_or_changes_nothing(tmp_path):
    varied(whole := fresh(tmp_path / "agent.db"))
    whole.close()
    contents = np.fromfile(tmp_path / "agent.db", np.uint8)
    rng, refused = np.random.default_rng(0), 0
    for flip, place in enumerate(rng.choice(np.flatnonzero(contents), 400)):
        damaged = contents.copy()
        damaged[place] ^= 1 << int(rng.integers(8))
        damaged.tofile(path := tmp_path / f"{flip}.db")
        try:
            assert fresh(path).history.equals(whole.history)
        except bb.DatabaseError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM bayesband_updates WHERE position = 4", "missing update at position 4"),
        ("DELETE FROM bayesband_updates WHERE position > 8", "missing update at position 9"),
        ("UPDATE bayesband_agents SET model = replace(model, 'B', 'C')", "its model does not match"),
        ("DELETE FROM bayesband_journals", "is damaged"),
        ("UPDATE bayesband_journals SET position = 7", "position 7"),
    ],
)
def test_an_edit_is_seen(url, statement, cause):
    visits(fresh(url), range(10))
    sql(url, statement)
    with pytest.raises(bb.DatabaseError, match=cause):
        fresh(url)


def test_a_damaged_update_can_be_given_up_as_the_manual_says(url):
    visits(fresh(url), range(10))
    sql(url, "UPDATE bayesband_updates SET events = 'damaged' WHERE position = 4")
    guide = (Path(__file__).parents[2] / "docs" / "guides" / "service.md").read_text("utf-8")
    with connected(url) as connection:
        for statement in guide.split("```sql\n")[1].split("```")[0].split(";")[:-1]:
            connection.exec_driver_sql(statement)
    fresh(url).update("A", 1, id=10)
    assert fresh(url).history["id"].tolist() == [0, 1, 2, *range(4, 11)]
