"""Under one seed, the compiled loop and `play` choose the same actions."""

import numpy as np
import pytest
import zoo
from support import assert_mean, normal_arms, uniform_arms

import bayesband as bb
from bayesband.policies.catalogue import POLICIES
from bayesband.simulation.simulate import Simulation

FAMILIES = {
    "beta": uniform_arms(4),
    "binomial": zoo.make("binomial_through_deterministics", goal="min")[1],
    "normal": normal_arms([0, 0.5, 0], [1, 0.5, 2], 1.5),
    "linear": zoo.make("linear", goal="min")[1],
}
COMPILED = [name for name, policy in POLICIES.items() if policy.kernels is not None]


class Nothing:
    """Any recorder of one's own sends the runs through `play`."""

    def __init__(self, run):
        pass

    def record(self, t, event):
        pass

    def results(self):
        return {}


def both_loops(bandit, **options):
    compiled = Simulation(bandit, 30, 8, seed=0, **options)
    general = Simulation(bandit, 30, 8, seed=0, recorders=[Nothing], **options)
    assert compiled.is_compiled and not general.is_compiled
    found = compiled.play(range(8)), general.play(range(8))
    np.testing.assert_array_equal(found[0].action, found[1].action)
    np.testing.assert_allclose(found[0].regret, found[1].regret, atol=1e-12)
    return found


def quick_or_slow(family, policy):
    """Each pair compiles a loop of its own."""
    is_quick = family in ("beta", "binomial") or policy == "thompson"
    return pytest.param(family, policy, marks=[] if is_quick else [pytest.mark.slow])


@pytest.mark.parametrize(
    ("family", "policy"), [quick_or_slow(family, policy) for family in FAMILIES for policy in COMPILED]
)
def test_both_loops_choose_and_measure_alike(family, policy):
    compiled, general = both_loops(FAMILIES[family], policy=policy)
    for name in ("expected_regret", "gain", "entropy", "final_entropy", "entropy_drop"):
        if family == "linear":  # Both measure from draws, of which the compiled loop may take fewer.
            assert_mean((compiled[name] - general[name]).values.ravel(), 0)
        else:
            np.testing.assert_allclose(compiled[name], general[name], rtol=2e-3, atol=1e-6, err_msg=name)
    if "ceiling" in compiled:
        np.testing.assert_allclose(compiled.ceiling, general.ceiling, rtol=2e-3)
    unmeasured = both_loops(FAMILIES[family], policy=policy, information=False)[0]
    np.testing.assert_array_equal(unmeasured.action, compiled.action)


@pytest.mark.parametrize("policy", ["thompson", "ids"])
@pytest.mark.parametrize("options", [{"batch_size": 4}, {"delay": 2}, {"batch_size": 4, "delay": 3}], ids=str)
def test_batches_and_delays(policy, options):
    compiled, general = both_loops(FAMILIES["beta"], policy=policy, **options)
    np.testing.assert_allclose(compiled.gain, general.gain, rtol=2e-3, atol=1e-6)


def test_contexts():
    bandit = bb.gallery.contextual_linear.bandit(["A", "B", "C"])
    both_loops(bandit, contexts=bb.gallery.contextual_linear.contexts(), information=False)


@pytest.mark.parametrize(
    "rule", [{"prob_best": 0.7}, {"expected_loss": 0.04}, {"value_remaining": 0.4}], ids=str
)
def test_both_loops_stop_alike(rule):
    compiled, general = both_loops(
        FAMILIES["beta"], stop=bb.StoppingRule(**rule), batch_size=5, information=False
    )
    assert set(compiled.stop_round.dropna("run").values) <= set(range(5, 31, 5))
    assert compiled.stop_round.count()
    for name in ("stop_round", "stop_action", "stop_correct"):
        np.testing.assert_array_equal(compiled[name], general[name])
