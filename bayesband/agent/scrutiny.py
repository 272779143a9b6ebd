"""The methods of `Agent` that question an experiment, or hand it to others."""

import os
from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from bayesband.agent.checklist import checklist
from bayesband.agent.experiment import REPORTING
from bayesband.agent.handle import Handle
from bayesband.agent.occasion import Occasion, of_the_declared_model, open_actions, outlook_of
from bayesband.analysis.export import Export
from bayesband.analysis.offpolicy import targets
from bayesband.analysis.offpolicy.estimates import estimates
from bayesband.analysis.offpolicy.rounds import Rounds, require_evaluable
from bayesband.core.finding import Finding, warn
from bayesband.diagnostics.table import read_checks
from bayesband.errors import ModelError
from bayesband.graph.stacks import inference_data
from bayesband.information.stopping import StoppingRule
from bayesband.limits import require_memory, whole_number
from bayesband.model.draws import log_prior_group


class Scrutiny(Handle):
    def checks(
        self, *, among: Iterable | None = None, context: Any = None, time: Any = None, average: Any = None
    ) -> pd.DataFrame:
        """A row for each check of the experiment, with ``passed`` and a ``message`` that says what to try.

        | Check | Fails if |
        |---|---|
        | ``inference`` | An approximate engine shows signs of trouble |
        | ``model`` | Draws cannot settle an arm's mean |
        | ``data`` | A log may have been misread |
        | ``prior`` | The prior conflicts with the data |
        | ``sensitivity`` | The decision turns on the prior. With few data that is simply true. |
        | ``fit`` | The model cannot have produced the data, in their means, their spread or their zeros |
        | ``time`` | Time or strata confound the comparison, and it is not adjusted for them |

        One that cannot be made passes, and its message begins "not checked". The arguments say which decision is meant,
        as in `summary`; a contextual bandit is averaged over its contexts by default.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"], alpha=2, beta=50), seed=0)
        >>> agent.update(["A", "B"], [30, 45], trials=1000)
        >>> bool(agent.checks()["passed"].all())
        True
        """
        actions = open_actions(self._problem, among)
        with self._current:
            occasion = Occasion.of(
                self._experiment,
                context,
                time,
                (context is None and actions.has_arms) if average is None else average,
            )
            return checklist(self._experiment, occasion.outlook, actions, occasion.one_context())

    def evaluate(self, target: Any) -> pd.DataFrame:
        """What another policy would have earned a round on this history, which needs its ``probability``.

        The rows are the estimators ``ips``, ``snips``, ``doubly_robust`` and ``adaptive``. The columns are the
        ``value``, its standard error ``se``, and ``ess``, the number of rounds under the target that the history is
        worth. Where the logged probabilities decay, only ``adaptive`` has an ``se``.

        Parameters
        ----------
        target
            An agent, as it now stands; a mapping from arm to share; or a table of shares, with a column for each arm
            and a row for each event. Under semi-bandit feedback, sets take the place of arms, and rounds of events.
            A table whose index holds the events' ids is aligned by them.

        Warns
        -----
        DataWarning
            With the reason for each figure that is NaN.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [80, 30], trials=[800, 200], probability=[0.8, 0.2])
        >>> agent.evaluate({"B": 1}).loc["snips"].round(3).to_dict()
        {'value': 0.15, 'se': 0.025, 'ess': 200.0}
        """
        experiment = self._experiment
        with self._current:
            events = experiment.history.everything()
        require_evaluable(experiment, events)
        given = target._experiment if isinstance(target, Handle) else targets.as_given(target)
        actions = targets.candidates(self._problem, given)
        rounds = Rounds.of(experiment, events, actions)
        shares = targets.read_target(self._problem, actions, rounds, given)
        frame, findings = estimates(experiment, actions, rounds, shares)
        warn(
            (
                Finding("data", "off-policy", text, False)
                for text in findings + targets.findings(events, given)
            ),
            2,
        )
        return frame

    def report(
        self,
        path: str | os.PathLike,
        *,
        control: Hashable | None = None,
        rule: StoppingRule | None = None,
        min_effect: float = 0,
        among: Iterable | None = None,
        context: Any = None,
        average: Any = None,
        title: str | None = None,
        daily: int | None = None,
        ignore: str | Iterable[str] = (),
    ) -> None:
        """Write one HTML page for a reader who has to decide. It needs no other file and no network.

        It has the decision, each arm against the control on every outcome, the timeline, the next split, the checks
        and the model.

        Parameters
        ----------
        control
            By default, the arm that is named "control" or "baseline", or else the first.
        rule
            By default, ``StoppingRule(prob_best=0.95)``.
        min_effect, among, context, average
            As in `compare`. A contextual bandit is averaged over its contexts by default.
        daily
            The pulls in a day. The page then forecasts the days until the rule stops.
        ignore
            As in `should_stop`.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update(["A", "B"], [300, 360], trials=10_000)
        >>> agent.report("report.html", control="A")
        """
        # It draws and simulates, so it lies above this layer.
        from bayesband.reports.experiment import Request, write_report

        request = Request(
            control, rule, min_effect, among, context, average, title, daily, read_checks(ignore)
        )
        write_report(self, path, request)  # type: ignore[arg-type]

    def to_inference_data(
        self,
        draws: int = 1000,
        chains: int = 4,
        *,
        log_likelihood: bool = False,
        log_prior: bool = False,
        posterior_predictive: bool = False,
    ) -> Any:
        """The posterior as ``pm.sample`` would return it, with the history and the engine's statistics.

        Under SMC the first chain is the agent's own particles and the others are independent reruns, so
        that R-hat and the effective sample size expose a collapse. Under drift the draws are of the present parameters,
        and all come from the one filter. They are always of the declared model: where `summary` compares the arms
        within strata, a warning and the attribute ``pooled_over`` say that these do not.

        Parameters
        ----------
        log_likelihood, log_prior
            Add these groups, for ``az.loo``, ``az.compare`` and prior-sensitivity checks.
        posterior_predictive
            Add replicates of every observation, each with its own arm, trials and context.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.to_inference_data(draws=500, chains=2)["posterior"]["p"].shape
        (2, 500, 2)
        """
        draws = whole_number("draws", draws, 1)
        chains = whole_number("chains", chains, 1)
        if (log_likelihood or posterior_predictive) and not self._experiment.track.is_timeless:
            raise ModelError(
                "under drift or forgetting the posterior is for the present, so it cannot score or replicate "
                "past events"
            )
        if log_prior and self._problem.drift:
            raise ModelError("under drift the model's prior is for the first time, and not for these draws")
        require_memory(32 * draws * chains * self._problem.parameters.size, "the draws", "ask for fewer")
        with self._current:
            stream = self._experiment.stream(REPORTING, 2)
            theta, statistics = self._experiment.posterior.chains(chains, draws, stream)
            seen = self._experiment.history.everything()
            findings = of_the_declared_model(self._experiment, "these draws are")
            strata = outlook_of(self._experiment).strata
        self._warn(findings)
        export = Export(self._problem, theta, seen, log_likelihood or posterior_predictive)
        groups = export.usual_groups(statistics, self._experiment.inference.method)
        if strata:
            groups["posterior"].attrs["pooled_over"] = strata
        if log_prior:
            groups["log_prior"] = log_prior_group(self._problem, theta)
        if log_likelihood:
            groups["log_likelihood"] = export.log_likelihood()
        if posterior_predictive:
            groups["posterior_predictive"] = export.replicates(stream.rng)
        return inference_data({name: group for name, group in groups.items() if group.data_vars})
