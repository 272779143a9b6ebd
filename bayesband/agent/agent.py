"""The agent."""

import dataclasses
import os
import threading
import warnings
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesband import policies
from bayesband.agent import logs, storage
from bayesband.agent.export import export
from bayesband.agent.history import History
from bayesband.errors import BayesbandError, DataError, InferenceWarning
from bayesband.files.log import Log
from bayesband.inference.engines import Engine, choose_engine, make_engine, make_posterior
from bayesband.inference.posterior import Inference
from bayesband.inference.stream import Seed, Stream, entropy_of
from bayesband.information.belief import Belief
from bayesband.information.dataset import as_dataset, by_round, set_labels
from bayesband.information.exact import REPORT_DRAWS, belief_of
from bayesband.information.stopping import Decision, StoppingRule, decide
from bayesband.information.summary import summary_frame
from bayesband.limits import require_memory, whole_number
from bayesband.model.bandit import Bandit, problem_of
from bayesband.model.observations import Observations, Reader
from bayesband.policies import acting
from bayesband.policies.simple import Thompson

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_ACTING, _DECIDING, _REPORTING, _REFINING = range(4)


class Agent:
    """Chooses arms and learns from outcomes. Threads may share one.

    Parameters
    ----------
    bandit
        The problem.
    policy
        ``"thompson"``, ``"ids"``, ``"variance_ids"``, ``"top_two"``, ``"bayes_ucb"``, ``"greedy"``,
        ``"uniform"``, or a `Policy` such as `Floor`.
    inference
        ``"auto"`` takes an exact method where there is one, and SMC otherwise. Or ``"conjugate"``,
        ``"enumeration"``, ``"smc"``, ``"nuts"``, ``"advi"``, ``"fullrank_advi"``, ``"laplace"``, or an
        engine's settings: `SMC`, `NUTS`, `ADVI` or `Laplace`.
    seed
        An integer or a NumPy generator. Only `choose` and `update` affect later choices.
    """

    def __init__(
        self,
        bandit: Bandit,
        policy: str | policies.Policy = "thompson",
        inference: str | Engine = "auto",
        seed: Seed = None,
    ) -> None:
        self._set_up(bandit, policy, inference, entropy_of(seed))
        self._posterior = make_posterior(self._problem, self._engine, self._stream)
        self._warn()

    def _set_up(self, bandit: Bandit, policy: Any, inference: str | Engine, entropy: int) -> None:
        self._bandit, self._problem = bandit, problem_of(bandit)
        problem = self._problem
        self._policy = policies.make_policy(policy)
        self._engine, self._inference = choose_engine(problem, inference)
        self._entropy, self._stream = entropy, Stream(entropy, _ACTING)
        self._history, self._warned, self._lock = History(problem), False, threading.RLock()
        self._reader = Reader(problem.outcomes, problem.contexts, problem.actions, problem.feedback)
        self._considered: tuple = (None,)
        self._refined: tuple = (None,)
        # What the common case, one arm and one number, needs at hand.
        self._labels = problem.arms.values
        self._nothing = None if problem.contexts.data else problem.contexts.nothing
        self._draws_directly = type(self._policy) is Thompson and problem.actions.single
        self._limits = {} if problem.evidence.no_pull else self._reader.scalar_limits()

    @property
    def bandit(self) -> Bandit:
        """The problem."""
        return self._bandit

    @property
    def inference(self) -> Inference:
        """How the posterior is computed: ``.method``, ``.exact`` and ``.reason``."""
        return self._inference

    @property
    def history(self) -> pd.DataFrame:
        """Every observation given to `update`, with a row for each arm that was seen in each round."""
        with self._lock:
            return self._history.frame()

    def choose(
        self,
        n: int | None = None,
        *,
        among: Iterable | None = None,
        context: Any = None,
        with_probability: bool = False,
    ) -> Any:
        """One label, or a list of `n`. Under semi-bandit feedback each is a tuple of labels.

        Parameters
        ----------
        n
            The number of independent choices. Several rounds' contexts give one choice for each.
        among
            The arms that are open; the others are paused.
        context
            ``{name: value}``, or a DataFrame with a row for each round.
        with_probability
            Also return the probability with which each choice was made.
        """
        nothing = self._nothing if context is None else None
        contexts, several = self._problem.contexts.read(context) if nothing is None else (nothing, False)
        if self._draws_directly and n is None and among is None and not (several or with_probability):
            with self._lock:
                return self._labels[self._posterior.draw_best(contexts, self._stream)]
        count = whole_number("n", n, 0) if n is not None else len(contexts)
        if several and count != len(contexts):
            raise DataError(f"n={n}, but there are contexts for {len(contexts)} rounds")
        require_memory(40 * count, f"{count:,} choices", "ask for fewer at a time")
        items, chances = self._items(among), np.empty(0)
        with self._lock:
            if not (acting.needs_belief(self._policy) or with_probability):
                chosen = acting.play_directly(
                    self._policy, self._posterior, contexts, items, count, self._stream
                )
            else:
                parts = [self._sample(row[None], items, 1 if several else count) for row in contexts]
                chosen, chances = (
                    map(np.concatenate, zip(*parts, strict=True)) if parts else (chances, chances)
                )
        labels = self._problem.arms.objects if items is None else self._problem.arms.objects[items]
        found = (
            [tuple(labels[mask]) for mask in chosen]
            if chosen.ndim > 1
            else labels[chosen.astype(int)].tolist()
        )
        if n is None and not several:
            return (found[0], float(chances[0])) if with_probability else found[0]
        return (found, chances) if with_probability else found

    def _items(self, among: Iterable | None) -> np.ndarray | None:
        if among is None:
            return None
        arms = self._problem.arms
        given = (
            [among]
            if arms.find(among) is not None or isinstance(among, str) or not np.iterable(among)
            else among
        )
        items = np.unique([arms.position(label, " in among=") for label in given])
        if not len(items):
            raise DataError("among= is empty; leave at least one arm open")
        return items

    def _consider(self, context: np.ndarray, items: np.ndarray | None) -> tuple[Belief, np.ndarray]:
        """The belief and allocation of this state. They have their own stream, so asking changes nothing."""
        key = self._history.rounds, context.tobytes(), None if items is None else items.tobytes()
        if self._considered[0] != key:
            stream, round_ = Stream(self._entropy, _DECIDING, key[0]), self._history.played() + 1
            self._considered = (
                key,
                *acting.consider(self._policy, self._posterior, context, round_, stream, items=items),
            )
        return self._considered[1:]

    def _sample(
        self, context: np.ndarray, items: np.ndarray | None, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        belief, allocation = self._consider(context, items)
        if not (belief._actions.listed or acting.needs_belief(self._policy)):
            raise BayesbandError(
                "with this many sets the chance of one is unknown; allocation() gives each item's"
            )
        chosen = self._stream.rng.choice(len(allocation), count, p=allocation)
        return chosen if belief.sets is None else belief.sets[chosen], allocation[chosen]

    def update(self, arm: Any, outcome: Any, *, trials: Any = None, context: Any = None) -> None:
        """Add one observation or many, in any order and at any delay. An error leaves the agent as it was.

        Parameters
        ----------
        arm
            A label, or a sequence of them. Under semi-bandit feedback, the tuple that `choose` gave.
        outcome
            A number, or a sequence with one for each round. Several outcomes are a mapping by name. Under
            full and semi-bandit feedback, a mapping by arm.
        trials
            Makes `outcome` a count of successes in this many pulls.
        context
            As in `choose`.
        """
        try:
            position, low, high, whole = self._limits[arm]
            plain = trials is None and isinstance(outcome, _NUMBERS) and low <= outcome <= high
            plain = plain and (outcome % 1 == 0 if whole else outcome - outcome == 0)
        except (KeyError, TypeError):
            plain = False
        if not plain:
            self._problem.require_pull()
            return self._add(self._reader.read(arm, outcome, trials, context))
        flat = (
            self._nothing
            if context is None and self._nothing is not None
            else self._problem.contexts.one(context)
        )
        with self._lock:
            self._posterior.observe(position, float(outcome), flat, self._stream)
            self._history.add_pull(position, float(outcome), flat)
        if self._posterior.trouble:
            self._warn()

    def _add(self, seen: Observations) -> None:
        with self._lock:
            self._posterior.update(seen.rows(), self._stream)
            self._history.add(seen)
        self._warn(4)

    def _warn(self, stacklevel: int = 3) -> None:
        if self._posterior.trouble and not self._warned:
            self._warned = True
            warnings.warn(self._posterior.trouble, InferenceWarning, stacklevel)

    def update_from_log(
        self,
        log: str | os.PathLike | pd.DataFrame,
        *,
        arm: str | None = None,
        outcome: str | list[str] | None = None,
        trials: str | None = None,
        blank: Literal["error", "skip"] = "error",
        decimal: Literal[".", ","] | None = None,
        totals: Literal["error", "skip", "keep"] = "error",
    ) -> None:
        """Add every row of a log of events or of counts: a DataFrame, or a CSV, TSV or Parquet file.

        Parameters
        ----------
        arm, outcome, trials
            The columns' names. One that is left out is inferred where that is unambiguous. A context's
            column has its name; a vector's are ``x[0]``, ``x[1]`` and so on.
        blank, totals
            What to do with a row that has a blank cell, and with one that is the total of others.
        decimal
            The decimal mark, for a file that does not show it.
        """
        options = {"blank": blank, "decimal": decimal, "totals": totals}
        self._add_log(logs.read_for(self._problem, log, arm=arm, outcome=outcome, trials=trials, **options))

    def _add_log(self, log: Log) -> None:
        self._problem.require_pull()
        self._add(logs.observations(self._problem, self._reader, log))

    def allocation(self, *, among: Iterable | None = None, context: Any = None) -> xr.DataArray:
        """The probability that `choose` gives each arm; under semi-bandit feedback, that it is included.

        Where P(A*) has no exact method, Thompson sampling's is estimated from draws.
        """
        (contexts, several), items = self._problem.contexts.read(context), self._items(among)
        shares = np.zeros((len(contexts), len(self._labels)))
        with self._lock:
            for row, flat in zip(shares, contexts, strict=True):
                row[slice(None) if items is None else items] = acting.by_item(
                    self._policy, *self._consider(flat[None], items)
                )
        coords = {"round": np.arange(len(shares)), "arm": self._problem.arms.index("arm")}
        found = xr.DataArray(shares, coords, ["round", "arm"], name="allocation")
        return found if several else found.isel(round=0, drop=True)

    def _reports(self, contexts: np.ndarray) -> list[tuple[Belief, np.ndarray, np.ndarray]]:
        """At each context: the best belief there is time for, and the allocation by action and by item."""
        found, rounds = [], self._history.rounds
        for flat in contexts:
            belief, allocation = self._consider(flat[None], None)
            shares = acting.by_item(self._policy, belief, allocation)
            if not self._inference.exact and belief._actions.listed:
                if self._refined[0] != rounds:
                    stream = Stream(self._entropy, _REFINING, rounds)
                    self._refined = rounds, self._posterior.refined(REPORT_DRAWS, stream)
                stream = Stream(self._entropy, _REPORTING, rounds)
                belief = belief_of(self._posterior, flat[None], stream, population=self._refined[1])
            found.append((belief, allocation, shares))
        return found

    def information(self, *, context: Any = None) -> xr.Dataset:
        """As `estimate_information`, under this agent's allocation, and exactly where that can be done."""
        contexts, several = self._problem.contexts.read(context)
        with self._lock:
            thompson = type(self._policy) is Thompson
            parts = [
                as_dataset(self._problem, b, None if thompson else a) for b, a, _ in self._reports(contexts)
            ]
        return by_round(parts, several)

    def summary(self, *, context: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """A row for each arm: ``pulls``, ``mean`` reward, ``lower``, ``upper``, ``prob_best``, ``arm_regret``
        and ``allocation``. The interval is the central one with probability `prob`.
        """
        if not (isinstance(prob, float | np.floating) and 0 < prob < 1):
            raise BayesbandError(f"prob={prob!r} must be between 0 and 1")
        contexts, several = self._problem.contexts.read(context)
        with self._lock:
            pulls = self._history.pulls()
            frames = [
                summary_frame(self._problem, b, pulls, shares, prob)
                for b, _, shares in self._reports(contexts)
            ]
        return pd.concat(frames, keys=range(len(frames)), names=["round"]) if several else frames[0]

    def should_stop(self, rule: StoppingRule, *, context: Any = None) -> Decision:
        """Whether `rule` says to end the experiment now, on which arm, and why."""
        if not isinstance(rule, StoppingRule):
            raise BayesbandError("should_stop takes a rule, such as bb.StoppingRule(prob_best=0.95)")
        with self._lock:
            [(belief, _, _)] = self._reports(self._problem.contexts.one(context))
            labels = list(self._labels) if belief.sets is None else set_labels(self._problem, belief.sets)
            return decide(rule, belief, labels, Stream(self._entropy, _REPORTING, self._history.rounds, 1))

    def to_inference_data(
        self, draws: int = 1000, chains: int = 4, *, log_likelihood: bool = False, log_prior: bool = False
    ) -> Any:
        """The posterior as ``pm.sample`` would return it, with the history and the engine's statistics.

        Under SMC the first chain is the agent's own particles and the others are independent reruns, so
        that R-hat and the effective sample size expose a collapse.

        Parameters
        ----------
        log_likelihood, log_prior
            Add these groups, for ``az.loo``, ``az.compare`` and prior-sensitivity checks.
        """
        draws, chains = whole_number("draws", draws, 1), whole_number("chains", chains, 1)
        require_memory(32 * draws * chains * self._problem.parameters.size, "the draws", "ask for fewer")
        with self._lock:
            stream = Stream(self._entropy, _REPORTING, self._history.rounds, 2)
            theta, statistics = self._posterior.chains(chains, draws, stream)
            seen = self._history.everything()
        self._warn()
        return export(
            self._problem, theta, statistics, seen, self._inference.method, log_likelihood, log_prior
        )

    def save(self, path: str | os.PathLike) -> None:
        """Write the agent to a netCDF file, atomically. The file holds data only, and not the model."""
        with self._lock:
            settings = {
                "policy": policies.settings(self._policy),
                "inference": {"method": self._engine.method, **dataclasses.asdict(self._engine)},
                "reason": self._inference.reason,
                "trouble": self._posterior.trouble,
                "seed": self._entropy,
                "generator": self._stream.rng.bit_generator.state,
                "spawned": self._stream.rng.bit_generator.seed_seq.n_children_spawned,  # type: ignore[attr-defined]
                "stream": self._stream.state.tolist(),
            }
            storage.write(path, self._problem, settings, self._history.everything(), self._posterior.state())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        bandit: Bandit,
        *,
        policy: str | policies.Policy | None = None,
        replay: bool = False,
    ) -> Self:
        """Read a saved agent, which then makes the choices that the original would have made.

        Parameters
        ----------
        bandit
            The bandit that it was saved with.
        policy
            Replaces the saved policy. It is needed for a user's own, which a file cannot hold.
        replay
            Run the saved history under a different bandit, such as one with more arms or another prior.
        """
        problem, saved = problem_of(bandit), storage.read(path)
        settings = saved.settings
        if policy is None and settings["policy"] is None:
            raise DataError(f'"{path}" was saved with a policy of your own; pass it again as policy=')
        policy, engine = settings["policy"] if policy is None else policy, dict(settings["inference"])
        request: str | Engine = make_engine(engine.pop("method"), engine)
        if replay:
            seen, asked = storage.replayed(saved, problem), settings["reason"].startswith('"') and engine
            agent = cls(bandit, policy, request if asked else "auto", settings["seed"])
        else:
            storage.require_same_model(saved, problem)
            agent = cls.__new__(cls)
            agent._set_up(bandit, policy, request, settings["seed"])
            agent._inference = dataclasses.replace(agent._inference, reason=settings["reason"])
            agent._posterior = make_posterior(problem, agent._engine, agent._stream, saved.posterior)
            agent._posterior.trouble, agent._warned = settings["trouble"], bool(settings["trouble"])
            agent._history.add(Observations(**saved.history))
        agent._stream.rng.spawn(settings["spawned"])
        agent._stream.rng.bit_generator.state = settings["generator"]
        agent._stream.state[:] = settings["stream"]
        if replay and len(seen.arms):
            problem.require_pull()
            agent._add(seen)
        return agent

    def _snapshot(self) -> tuple:
        """What a forecast starts from: the policy, the engine, its state, the history and the rounds played."""
        with self._lock:
            seen = self._history.everything().rows().distinct()
            return self._policy, self._engine, self._posterior.state(), seen, self._history.played()

    def __getstate__(self) -> dict:
        with self._lock:
            return {
                "set up": (self._bandit, self._policy, self._engine, self._entropy),
                "state": self._posterior.state(),
                "seen": self._history.everything(),
                "own": {"_stream": self._stream, "_inference": self._inference, "_warned": self._warned},
            }

    def __setstate__(self, state: dict) -> None:
        self._set_up(*state["set up"])
        self.__dict__.update(state["own"])
        self._posterior = make_posterior(self._problem, self._engine, self._stream, state["state"])
        self._history.add(state["seen"])

    def __repr__(self) -> str:
        with self._lock:
            pulls = int(self._history.pulls().sum())
        return (
            f"<Agent: {policies.describe(self._policy)} policy; {self._inference.method} inference; "
            f"{len(self._labels)} arms; {pulls:,} pulls>"
        )
