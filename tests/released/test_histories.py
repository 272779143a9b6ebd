"""Histories of every kind that 0.2.0 stored, in files and in a database."""

import json
import shutil
from pathlib import Path

import cases
import pytest

import bayesband as bb

RELEASE = Path(__file__).with_name("0.2.0")
RECORD = json.loads((RELEASE / "record.json").read_text("utf-8"))["histories"]


@pytest.fixture(params=["file", "database"])
def opened(request, tmp_path):
    def agent(name, bandit=None):
        make, options, _ = cases.HISTORIES[name]
        if request.param == "file":
            return bb.Agent.load(RELEASE / f"history-{name}.nc", bandit or make(), seed="resume")
        database = shutil.copy(RELEASE / "database.db", tmp_path)
        return bb.Agent.open(database, bandit or make(), name=name, seed=1, **options)

    return agent


@pytest.mark.parametrize("name", cases.HISTORIES)
def test_every_history_opens_whole(opened, name):
    stored = RECORD[name]["history"]
    assert cases.as_text(opened(name).history[stored.split()[0].split(",")]) == stored
