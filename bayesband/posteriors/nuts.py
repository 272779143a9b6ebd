"""NUTS through nutpie: compiled once for a model, and refitted as the data grow."""

import dataclasses
import weakref
from typing import Any

import numpy as np

from bayesband.core.posterior import Population
from bayesband.core.rows import Rows
from bayesband.errors import ModelError
from bayesband.graph.compat import group, highest_rhat
from bayesband.model.density.posterior import GraphDensity
from bayesband.numerics import forks
from bayesband.numerics.stream import Stream
from bayesband.numerics.weights import effective_size
from bayesband.posteriors.particles import Particles

_COMPILED: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()
_COMPILING = forks.Lock()
# nutpie's names for its statistics, and those that ArviZ looks for.
_STATISTICS = {
    **{name: name for name in ("diverging", "energy", "step_size", "n_steps")},
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
    "logp": "lp",
}


class NoUTurn(Particles):
    """Draws from the No-U-Turn sampler (Hoffman and Gelman, 2014). nutpie compiles a graph, so it needs one."""

    density: GraphDensity

    def start(self, stream: Stream) -> None:
        self.tuning = {"divergences": 0.0}
        self.place(self.density.draw_base(self.settings.chains * self.settings.draws, stream.rng))
        if self.density.has_rest or self.model.observed.size:
            self.renew(self.model.observed.distinct(), np.empty(0), stream)
            self.record(self.model.observed)

    def _sample(self, rows: Rows, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, Any]:
        import nutpie

        with _COMPILING():
            if self.density not in _COMPILED:
                _COMPILED[self.density] = nutpie.compile_pymc_model(
                    self.density.as_pymc_model(), freeze_model=False
                )
        some = self.z[:: max(len(self.z) // 200, 1)]
        # Chains start from distinct draws of the last fit, among those that suit the new data.
        starts = some[np.argsort(-self.density.log_posterior(some, rows))[: max(len(some) // 4, 1)]]

        def initial_point(seed: int) -> np.ndarray:
            return np.array(starts[seed % len(starts)])

        compiled = dataclasses.replace(_COMPILED[self.density], initial_point_func=initial_point)
        if rows.size:
            compiled = compiled.with_data(rows=np.column_stack(rows))
        try:
            trace = nutpie.sample(
                compiled,
                draws=draws,
                tune=self.settings.tune,
                chains=chains,
                target_accept=self.settings.target_accept,
                seed=int(stream.rng.integers(2**31)),
                save_warmup=False,
                progress_bar=False,
            )
        except RuntimeError as error:
            raise ModelError(f'NUTS could not sample the model ({error}); try inference="smc"') from None
        z = group(trace, "posterior")["z"].to_numpy()
        if z.shape[:2] != (chains, draws) or np.isnan(z).any():  # nutpie answers Ctrl-C with what it has.
            raise KeyboardInterrupt
        statistics = group(trace, "sample_stats")
        self._check(z, float(statistics["diverging"].sum()))
        return z, statistics

    def renew(self, rows: Rows, scores: np.ndarray, stream: Stream) -> None:
        everything = Rows.joined([self.history(), rows]).distinct()
        z, statistics = self._sample(everything, self.settings.chains, self.settings.draws, stream)
        self.place(z.reshape(-1, z.shape[-1]))
        self.tuning["divergences"] = float(statistics["diverging"].sum())

    def _check(self, z: np.ndarray, divergences: float) -> None:
        """`z` has the axes (chain, draw, entry)."""
        chains, draws, _ = z.shape
        if divergences > 0.01 * chains * draws:
            self.note(
                "divergences",
                f"NUTS had {divergences:.0f} divergences in {chains * draws} draws; write the hierarchy in "
                "non-centred form, or use bb.NUTS(target_accept=0.95)",
            )
        if draws >= 4 and highest_rhat(z) > 1.1:
            self.note(
                "r-hat",
                "NUTS's chains disagree (R-hat over 1.1), so the posterior may have several modes; use "
                'inference="smc", or more steps, as in bb.NUTS(tune=2000, draws=2000)',
            )

    def refined(self, size: int, stream: Stream) -> Population:
        if not (self.history().size or self.density.has_rest):
            return Population.of(self.model, self.density.constrain(self.density.draw_base(size, stream.rng)))
        theta = self.chains(4, size // 4, stream)[0]
        return Population.of(self.model, theta.reshape(-1, theta.shape[-1]))

    def chains(self, chains: int, draws: int, stream: Stream) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        self.findings = ()  # They were about earlier fits.
        z, found = self._sample(self.history(), chains, draws, stream)
        statistics = {ours: found[name].to_numpy() for name, ours in _STATISTICS.items() if name in found}
        statistics["effective_size"] = np.full(chains, effective_size(self.weights))
        return self.density.constrain(z.reshape(chains * draws, -1)).reshape(chains, draws, -1), statistics
