"""Approximate engines against long NUTS, as benchmarks/accuracy.py measures them."""

import importlib
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::bayesband.InferenceWarning")]


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module


def test_logistic_regression(benchmark_module):
    [(_, _, means, spreads, _)] = benchmark_module("accuracy").logistic(["smc"])
    assert means < 0.06 and spreads < 0.04


def test_the_chances_of_being_best(benchmark_module):
    assert benchmark_module("accuracy").best_arm_distance() < 0.05


def test_rat_tumours(benchmark_module, public_data):
    rows = list(benchmark_module("accuracy").rats(public_data))
    assert all(means < 0.1 and spreads < 0.1 for _, _, means, spreads, _ in rows[::2])
    assert all(means < 0.25 for _, _, means, _, _ in rows[1::2])


def test_open_bandit(benchmark_module, public_data):
    [(_, _, means, spreads, _)] = benchmark_module("accuracy").open_bandit(public_data)
    assert means < 0.15 and spreads < 0.1
