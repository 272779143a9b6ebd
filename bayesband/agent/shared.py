"""An experiment whose history lives in a database. Every process applies the same updates, in the same order."""

import copy
import functools
import json
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesband.agent import streams
from bayesband.agent.experiment import Experiment
from bayesband.core.events import Event
from bayesband.core.finding import Finding, warn
from bayesband.core.times import Duration, duration_text
from bayesband.errors import BayesbandError, DatabaseError, DataError, ModelError
from bayesband.extras import require_extra
from bayesband.history.history import History, Revision
from bayesband.model import fingerprint
from bayesband.model.bandit import Bandit
from bayesband.model.problem import Problem
from bayesband.numerics import interrupts
from bayesband.numerics.stream import Seed, Stream, root_seed
from bayesband.posteriors.engines import Engine
from bayesband.storage import entries

if TYPE_CHECKING:
    from bayesband.storage.database import Journal

_PATIENCE = 10  # After a failure, calls go on undisturbed for this many times as long as it took.


class Settings(NamedTuple):
    """The arguments of `Agent.open`."""

    url: Any
    name: str
    bandit: Bandit
    policy: Any
    inference: str | Engine
    seed: Seed
    half_life: Duration | None
    refresh_every: float
    pool: bool


def journal_at(url: Any, name: str, may_write: bool = True) -> "Journal":
    if not (isinstance(name, str) and name):
        raise BayesbandError(f"name={name!r} must be some text")
    require_extra("a shared agent", "sqlalchemy", "database", DatabaseError)
    from bayesband.storage.database import Journal

    return Journal(url, name, may_write)


class Shared(Experiment):
    """`_position` is that of the last update which it has taken in."""

    def __init__(self, settings: Settings) -> None:
        url, name, bandit, policy, inference, seed, half_life, every, pool = settings
        if not (isinstance(every, int | float) and every >= 0):
            raise BayesbandError(f"refresh_every={every!r} must be a number of seconds, from 0 up")
        super().__init__(bandit, policy, inference, root_seed(seed), None, seed is not None, half_life, pool)
        self._journal = journal_at(url, name)
        self._settings = settings._replace(url=self._journal.url, seed=None if seed is None else self.seed)
        stored, opening = self._journal.enrol(_described(self.problem, half_life))
        require_same_model(self.problem, stored, name)
        if (first := json.loads(stored).get("half_life")) != (half_life and duration_text(half_life)):
            raise ModelError(
                f'the agent "{name}" was opened with half_life={first}; use the same, or another name='
            )
        self.reseed(Stream(self.seed, opening).rng)
        self.seeded = seed is not None
        streams.reseed_after_fork(self, True)
        self.current = _Current(self)
        self._position = 0
        self._outage: tuple[Finding, ...] = ()
        self.refresh()

    def reseed(self, seed: Seed) -> None:
        super().reseed(seed)
        self.due = 0.0

    def refresh(self) -> None:
        started = time.monotonic()
        self._take_in(self._journal.since(self._position))
        self._is_current_as_of(started)

    def _is_current_as_of(self, moment: float) -> None:
        self.due = moment + self._settings.refresh_every
        self._outage = ()

    def refresh_or_warn(self) -> None:
        """A service had better go on choosing from what it knows than stop."""
        started = time.monotonic()
        try:
            self.refresh()
        except DatabaseError as error:
            self.due = started + max(self._settings.refresh_every, _PATIENCE * (time.monotonic() - started))
            is_news = not self._outage
            message = f"{error}. Until it is back, this agent lacks what others add"
            self._outage = (Finding("data", "outage", message, undermines=False),)
            if is_news:
                warn(self._outage, stacklevel=4)

    def note(self, findings: list[Finding]) -> None:
        """What holds a verdict back is stored, so that it does so for every reader."""
        known = {each.kind for each in self.data_findings if each.undermines}
        if new := [each for each in findings if each.undermines and each.kind not in known]:
            text = entries.text_of_findings(new)
            self._append(text, lambda: text, lambda: None)
        super().note(findings)

    def findings(self) -> tuple[Finding, ...]:
        return super().findings() + self._outage

    def close(self) -> None:
        self._journal.close()

    def checkpoint(self) -> Any:
        return super().checkpoint(), self._position

    def roll_back(self, checkpoint: Any) -> None:
        own, self._position = checkpoint
        super().roll_back(own)

    def _take_in(self, texts: list[str]) -> None:
        if not texts:
            return
        checkpoint = self.checkpoint()
        try:
            apply(self, texts)
            self._position += len(texts)
        except BaseException:
            self.roll_back(checkpoint)
            raise

    def add_event(self, event: Event) -> None:
        def text() -> str:
            is_known = self.history.has_id(event.id)
            return entries.text_of(self._correction(event)) if is_known else entries.text_of_pull(event)

        self._append(text(), text, lambda: Experiment.add_event(self, event))

    def change(self, make: Callable[[], Revision]) -> Revision:
        made = []

        def remake() -> str:
            revision = make()
            # As its readers will number them.
            made.append(revision._replace(added=revision.added.renumbered()))
            return entries.text_of(made[-1])

        try:
            text = remake()
        except DataError:  # It may rest on events that only others have seen so far.
            self.refresh()
            text = remake()
        self._append(text, remake, lambda: self.revise(made[-1]))
        return made[-1]

    def _append(self, text: str, remake: Callable[[], str], learn: Callable[[], None]) -> None:
        """It learns before it commits, so an update that the model refuses is never stored.

        If others got in first, it takes in theirs, and `remake` gives the text of its own afresh.
        """
        checkpoint = None
        with interrupts.held() as hold:
            try:
                with self._journal.appending(text) as position:
                    moment = time.monotonic()
                    if position <= self._position:
                        raise self._journal.altered()
                    if position > self._position + 1:
                        hold.allow(functools.partial(self._take_in, self._journal.since(self._position)[:-1]))
                        if (new := remake()) != text:
                            self._journal.rewrite(position, new)
                    checkpoint = self.checkpoint()
                    hold.allow(learn)
                    self._position = position
            except BaseException:
                if checkpoint:  # If the commit did get through, the next refresh brings the update back.
                    self.roll_back(checkpoint)
                raise
        self._is_current_as_of(moment)

    def __reduce__(self) -> tuple:
        """A pickle, such as a worker is sent, opens the database for itself."""
        return Shared, (self._settings,)

    def __deepcopy__(self, memo: dict) -> Experiment:
        """A copy is for trying things out, so it lives in memory."""
        make, arguments, state = copy.deepcopy(super().__reduce__(), memo)
        copied = make(*arguments)
        copied.__setstate__(state)
        return copied


class _Current:
    """Holds the lock. Only the outermost entry refreshes, so that one call sees one history."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._lock = shared.lock
        self._depth = 0

    def __enter__(self) -> None:
        self._lock.acquire()
        try:
            self._depth += 1
            if self._depth == 1 and time.monotonic() >= self._shared.due:
                self._shared.refresh_or_warn()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        self._lock.release()


def apply(experiment: Experiment, texts: list[str]) -> None:
    """Take in stored updates. With nothing learned so far, the corrections are settled first, to fit only once."""
    history = experiment.history
    Experiment.note(experiment, entries.findings_in(texts))
    updates = entries.read(texts, history, experiment.track.is_timeless)
    if history.rounds:
        for entry in updates:
            experiment.revise(entry.of(history))
        return
    settled = History(experiment.problem)
    for entry in updates:
        settled.revise(entry.of(settled))
    experiment.add(settled.everything())


def _described(problem: Problem, half_life: Duration | None) -> str:
    points, values = (
        {name: array.tolist() for name, array in part.items()} for part in fingerprint.of(problem)
    )
    return json.dumps(
        {
            "outline": fingerprint.outline(problem),
            "probe": points,
            "fingerprint": values,
            "half_life": half_life and duration_text(half_life),
        }
    )


def stored_arms(stored: str) -> list:
    return [json.loads(label) for label in json.loads(stored)["outline"]["arms"]]


def require_same_model(problem: Problem, stored: str, name: str) -> None:
    model = json.loads(stored)
    points, values = (
        {key: np.array(each, float) for key, each in model[part].items()} for part in ("probe", "fingerprint")
    )
    if part := fingerprint.difference(problem, model["outline"], points, values):
        shapes = fingerprint.changed_shapes(model["outline"], problem)
        raise ModelError(
            f'the agent "{name}" was opened with a different model: its {part} changed.{shapes} Use the same model '
            "and arguments; or open another name=, and give that update_from_log(old.history)"
        )
