"""A posterior and its data as the groups that ArviZ reads.

ArviZ scores one log likelihood, and pairs data with replicates by name. So the model's own `observed=` pulls and the
history go into one variable for each outcome, along the dimension ``pull``. The parts stay, as coordinates.
"""

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from bayesband import __version__
from bayesband.core.events import Events
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.limits import require_memory
from bayesband.model import draws
from bayesband.model.problem import Problem
from bayesband.model.reading.action import OpenAction

_SAMPLE = ("chain", "draw")


class Export:
    """θ has the axes (chain, draw, parameter). `by_pull`: whether pulls will be scored or replicated."""

    def __init__(self, problem: Problem, theta: np.ndarray, history: Events, by_pull: bool) -> None:
        self._problem = problem
        self._theta = theta
        self._from_history = len(history.arms)
        observed_data = problem.observed_data
        as_pulls = [name for name in observed_data.values if name not in observed_data.terms]
        # With no history and no NaN, the model's own variables keep the names and shapes that they were written in.
        has_gaps = any(np.isnan(values).any() for values in observed_data.values.values())
        is_merged = observed_data.observations is not None and (self._from_history > 0 or has_gaps)
        self._merged = as_pulls if is_merged else []
        self._apart = [name for name in observed_data.values if name not in self._merged]
        self._seen = Events.joined([observed_data.observations, history]) if is_merged else history  # type: ignore[list-item]
        if by_pull and self._seen.hides_its_pulls.any():
            raise ModelError("this history has sums, which do not show the pulls to score or to replicate")
        if by_pull and history.repeats is not None:
            self._write_out_groups(history)

    def _write_out_groups(self, history: Events) -> None:
        seen = self._seen
        counts = np.where(np.isnan(seen.trials), seen.pulls, 1).astype(np.int64)
        require_memory(
            24 * int(counts.sum()) * self._theta[..., 0].size, "a value for each pull", "ask for fewer draws"
        )
        self._from_history = int(counts[-history.size :].sum())
        self._seen = seen._replace(repeats=None).take(np.arange(seen.size).repeat(counts))

    def usual_groups(self, statistics: dict[str, np.ndarray], method: str) -> dict[str, xr.Dataset]:
        problem = self._problem
        seen = self._seen
        chains, count = self._theta.shape[:2]
        attrs = {"inference_library": "bayesband", "inference_library_version": __version__, "method": method}
        constants = draws.constant_group(problem)
        if len(seen.arms):
            if seen.has_counts or seen.repeats is not None:
                constants["pull_trials"] = "pull", seen.pulls
            if seen.when:
                constants["pull_time"] = "pull", seen.when.values
            given = problem.contexts.layout.named(seen.contexts)
            given = {name: given[name] for name in problem.contexts.data}
            if isinstance(action := problem.action, OpenAction):
                given |= action.data.layout.named(action.values(seen.arms, seen.contexts))
            for name, values in given.items():
                constants[f"pull_{name}"] = self._by_pull(f"pull_{name}", values)
        stats = {
            name: (_SAMPLE, np.broadcast_to(values.reshape(chains, -1), (chains, count)).copy())
            for name, values in statistics.items()
        }
        written = draws.labelled(problem, problem.observed_data.values)
        return {
            "posterior": draws.posterior_group(problem, self._theta).assign_attrs(attrs),
            "sample_stats": xr.Dataset(stats, {"chain": np.arange(chains), "draw": np.arange(count)}),
            "observed_data": self._group(written, self._outcomes(seen.values)),
            "constant_data": constants,
        }

    def log_likelihood(self) -> xr.Dataset:
        """Each observation's log likelihood, in one variable. A count of successes is one Binomial observation."""
        seen = self._seen
        of_pulls = {}
        if len(seen.arms):
            counted = ~np.isnan(seen.trials)
            values = np.where(counted[:, None], 1.0, seen.values)
            scores = self._scores(self._flat("the pointwise log likelihood"), seen._replace(values=values))
            chances = np.exp(scores[:, counted])
            scores[:, counted] = scipy.stats.binom.logpmf(
                seen.values[counted, 0], seen.trials[counted], chances
            )
            name = next(iter(self._problem.outcomes.channels))
            of_pulls[name] = self._by_pull(name, scores.reshape(*self._theta.shape[:2], -1), _SAMPLE)
        found = self._group(draws.observed_log_likelihood(self._problem, self._theta), of_pulls)
        if not found.data_vars:
            raise ModelError("there is no log likelihood yet: the agent has seen no outcome")
        if len(found.data_vars) == 1:
            return found
        scores = np.concatenate([each.values.reshape(*each.shape[:2], -1) for each in found.values()], axis=2)
        found = found.set_coords(list(found.data_vars)).assign_coords(observation=np.arange(scores.shape[2]))
        return found.assign(all_observations=((*_SAMPLE, "observation"), scores))

    def replicates(self, rng: np.random.Generator) -> xr.Dataset:
        """The data as they might have been under each draw."""
        if not (len(self._seen.arms) or self._apart):
            raise ModelError("there is no history to replicate: the agent has seen no outcome")
        written = draws.observed_replicates(self._problem, self._theta, self._apart, rng)
        if not len(self._seen.arms):
            return written
        values = self._replicated_pulls(self._flat("the posterior predictive"), rng)
        values = values.reshape(*self._theta.shape[:2], *self._seen.values.shape)
        return self._group(written, self._outcomes(values, _SAMPLE))

    def _replicated_pulls(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        problem = self._problem
        seen = self._seen
        values = np.empty((len(theta), *seen.values.shape))
        is_count = ~np.isnan(seen.trials) | problem.outcomes.is_trial
        counts = seen.take(is_count)
        others = np.flatnonzero(~is_count)
        if is_count.any():
            chances = np.exp(self._scores(theta, counts._replace(values=np.ones_like(counts.values))))
            values[:, is_count, 0] = rng.binomial(counts.pulls.astype(np.int64), np.minimum(chances, 1.0))
        # One draw shows every arm once at one context, so it serves the rows that differ only in their arm.
        contexts = Rows.once(np.zeros_like(others), seen.values[others, :0], seen.contexts[others]).codes()
        repeats = pd.Series(others).groupby([contexts, seen.arms[others]]).cumcount()
        for positions in repeats.groupby([contexts, repeats]).indices.values():
            rows = others[positions]
            values[:, rows] = problem.outcomes.draw(theta, seen.contexts[rows[:1]], rng)[:, seen.arms[rows]]
        values[:, np.isnan(seen.values)] = np.nan
        return values

    def _group(self, written: xr.Dataset, of_pulls: dict[str, xr.DataArray]) -> xr.Dataset:
        """The model's observed variables as `written`, beside the pulls."""
        group = written.drop_vars([name for name in self._merged if name in of_pulls and name in written])
        group = group.set_coords([name for name in self._merged if name in group])
        for name, array in of_pulls.items():
            group[f"{name}_history" if name in self._apart else name] = array
            if name in self._merged and self._from_history:
                dims = ["history_pull" if dim == "pull" else dim for dim in map(str, array.dims)]
                history = array.isel(pull=slice(-self._from_history, None)).values
                group = group.assign_coords({f"{name}_history": (dims, history)})
        return group

    def _flat(self, what: str) -> np.ndarray:
        flat = self._theta.reshape(-1, self._theta.shape[-1])
        require_memory(24 * len(flat) * self._seen.values.size, what, "ask for fewer draws")
        return flat

    def _scores(self, theta: np.ndarray, seen: Events) -> np.ndarray:
        rows = Rows.once(seen.arms, seen.values, seen.contexts)
        return self._problem.log_likelihood(theta, rows.distinct())[:, rows.codes()]

    def _outcomes(self, values: np.ndarray, lead: tuple[str, ...] = ()) -> dict[str, xr.DataArray]:
        found = {}
        outcomes = self._problem.outcomes
        for name, array in outcomes.entry.named(values).items() if values.size else ():
            is_whole = outcomes.limits.whole[:, outcomes.entry.spans[name]].all()
            is_whole &= not np.isnan(array).any()
            found[name] = self._by_pull(name, array.astype(np.int64) if is_whole else array, lead)
        return found

    def _by_pull(self, name: str, values: np.ndarray, lead: tuple[str, ...] = ()) -> xr.DataArray:
        dims = [*lead, "pull", *(f"{name}_dim_{axis}" for axis in range(1, values.ndim - len(lead)))]
        coords = {dim: np.arange(size) for dim, size in zip([*lead, "pull"], values.shape, strict=False)}
        arms = self._problem.arms.storable()[self._seen.arms]
        return xr.DataArray(values, {**coords, "pull_arm": ("pull", arms)}, dims)
