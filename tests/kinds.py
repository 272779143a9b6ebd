"""Each kind of action that is not a short list, with a conjugate prior and with a custom one."""

import functools

import numpy as np
import pymc as pm

import bayesband as bb

RING = np.eye(5) + np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0)
EDGES = [("s", "a"), ("s", "b"), ("a", "b"), ("a", "t"), ("b", "t")]


def best_two(means):
    return means >= np.sort(means)[-2]


ARGUMENTS = {
    "function": {"feedback": "semi", "actions": best_two},
    "paths": {"feedback": "semi", "actions": bb.Paths(EDGES, "s", "t"), "goal": "min"},
    "cascade": {"feedback": "cascade", "actions": 2},
    "graph": {"feedback": RING},
}
KINDS = [*ARGUMENTS, "ball"]


@functools.cache
def make(kind, custom=False, centre=0.0):
    """A `centre` above 0 moves the prior up."""
    with pm.Model(coords={} if kind == "ball" else {"arm": list("ABCDE")}) as model:
        if kind == "ball":
            theta = (pm.Laplace if custom else pm.Normal)("theta", centre, 1, shape=2)
            pm.Normal("y", pm.Data("a", np.zeros(2)) @ theta, 1)
        elif custom:
            pm.Bernoulli("y", logit_p=pm.Laplace("logit", centre - 1, 1, dims="arm"), dims="arm")
        else:
            pm.Bernoulli("y", pm.Beta("p", 1 + 10 * centre, 2, dims="arm"), dims="arm")
    return bb.Bandit(model, **ARGUMENTS.get(kind, {"actions": bb.Ball("a")}))


def outcome(kind, action, rng):
    """What a round shows. Later letters are likelier to succeed, and the ball's θ is (3, 4)."""
    if kind == "ball":
        return rng.normal(action @ [3, 4])
    seen = np.array(list("ABCDE"))[RING["ABCDE".index(action)] == 1].tolist() if kind == "graph" else action
    found = {}
    for arm in seen:
        found[arm] = int(rng.random() < [0.05, 0.1, 0.15, 0.6, 0.9]["ABCDE".index(arm)])
        if kind == "cascade" and found[arm]:
            break
    return found


def played(agent, kind, rounds, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(rounds):
        action = agent.choose()
        agent.update(action, outcome(kind, action, rng))
    return agent
