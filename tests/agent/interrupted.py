"""Run as a script by test_nothing_lost: a live loop that gets real signals at random moments."""

import functools
import gc
import os
import signal
import sys
import threading
import time
import warnings

import numpy as np
from databases import Child
from support import beta_arms, hierarchical_logit

import bayesband as bb
from bayesband.agent.agent import state_of

AGENTS = {
    "thompson": lambda new=bb.Agent: new(beta_arms(4), seed=0),
    "floor": lambda new=bb.Agent: new(beta_arms(4), policy=bb.Floor(0.05), seed=0),
    "top_two": lambda new=bb.Agent: new(beta_arms(4), policy="top_two", seed=0),
    "ids": lambda new=bb.Agent: new(beta_arms(4), policy="ids", seed=0),
    "smc": lambda new=bb.Agent: new(
        hierarchical_logit(4), inference=bb.SMC(particles=300, refit_every=40), seed=0
    ),
}


def time_out(*_):
    raise TimeoutError


# A timeout is an OSError too, which must not be taken for the database's.
SIGNALS = {"SIGINT": (signal.default_int_handler, KeyboardInterrupt), "SIGALRM": (time_out, TimeoutError)}


def require_whole(agent):
    """The posterior has seen just what the history holds."""
    history = agent.history
    state = state_of(agent).posterior.state()
    right = np.zeros((len(agent.bandit.arms), 2))
    np.add.at(right, (history["arm"].to_numpy(int), history["y"].to_numpy(int)), 1)
    if agent.inference.exact:
        replay = bb.Agent(agent.bandit)
        replay.update(history["arm"], history["y"])
        np.testing.assert_array_equal(state["table_0"], state_of(replay).posterior.state()["table_0"])
    else:
        seen = np.zeros_like(right)
        np.add.at(seen, (state["seen_arms"], state["seen_values"][:, 0].astype(int)), state["seen_weights"])
        np.testing.assert_array_equal(seen, right)


def play_for_a_minute(agent, rng):
    """Apart from its `try`: under Python 3.13.0, an interrupt at a loop's backward jump can escape one around it."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        agent.update(agent.choose(), int(rng.random() < 0.4))
        if rng.random() < 0.02:
            agent.update(agent.choose(3), [0, 1, 0])
        if rng.random() < 0.3:
            arm, probability = agent.choose(with_probability=True)
            agent.update(arm, 0, probability=probability)


def play_until_interrupted(agent, rng, delay, name):
    gc.collect()  # Python drops an interrupt that lands in a finalizer, and the checks leave garbage with some.
    armed = threading.Event()
    timer = threading.Thread(
        target=lambda: (armed.wait(), time.sleep(delay), os.kill(os.getpid(), signal.Signals[name]))
    )
    timer.start()
    try:
        armed.set()
        play_for_a_minute(agent, rng)
    except SIGNALS[name][1]:
        return timer.join()
    raise AssertionError("the interrupt was lost")


def interrupt(agent, count, path, name):
    rng = np.random.default_rng(0)
    for _ in range(count):
        play_until_interrupted(agent, rng, rng.uniform(0, 0.01), name)
        agent.refresh()
        require_whole(agent)
        agent.save(path)
        loaded = bb.Agent.load(path, agent.bandit, seed="resume")
        assert loaded.history.equals(agent.history)
        assert loaded.choose(20) == agent.choose(20)
    return True


def main(agent, count, path, name="SIGINT", where="here", url=None):
    signal.signal(signal.Signals[name], SIGNALS[name][0])  # A background job starts with SIGINT ignored.
    sys.setswitchinterval(1e-4)
    warnings.simplefilter("ignore")
    agent = AGENTS[agent](functools.partial(bb.Agent.open, url) if url else bb.Agent)
    for _ in range(50):
        agent.update(agent.choose(2), [0, 1])
        agent.update(agent.choose(with_probability=True)[0], 0)
    gc.freeze()
    work = functools.partial(interrupt, agent, int(count), path, name)
    assert work() if where == "here" else Child(work).result(600)


if __name__ == "__main__":
    main(*sys.argv[1:])
