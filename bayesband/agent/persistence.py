"""The methods of `Agent` that keep it in a file or a database, or carry its history to another model."""

import copy
import datetime
import os
from typing import Literal, Self

from bayesband.agent import shared, storage
from bayesband.agent.experiment import Experiment
from bayesband.agent.handle import Handle
from bayesband.agent.replay import under
from bayesband.core.policy import Policy
from bayesband.core.times import read_duration
from bayesband.model.bandit import Bandit
from bayesband.numerics.stream import Seed
from bayesband.posteriors.engines import Engine


class Persistence(Handle):
    @classmethod
    def _of(cls, experiment: Experiment, warned: set[tuple[str, str]]) -> Self:
        agent = cls.__new__(cls)
        agent._adopt(experiment, warned)
        agent._warn(depth=4)
        return agent

    def with_bandit(self, bandit: Bandit) -> Self:
        """A new agent with this history under another model, such as one with more arms or another prior.

        Arms and contexts are matched by their labels. It has this agent's policy and settings, and lives in memory.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.update(["A", "B"], [3, 5], trials=100)
        >>> other = agent.with_bandit(bb.gallery.bernoulli.bandit(["A", "B", "C"], alpha=4, beta=96))
        >>> other.summary()["mean"].round(3).tolist()
        [0.035, 0.045, 0.04]
        """
        with self._current:
            return self._of(under(self._experiment, bandit), set())

    @classmethod
    def open(
        cls,
        url: str | os.PathLike,
        bandit: Bandit,
        *,
        name: str = "default",
        policy: str | Policy = "thompson",
        inference: str | Engine = "auto",
        seed: Seed = None,
        half_life: float | str | datetime.timedelta | None = None,
        refresh_every: float = 1.0,
        pool: bool = False,
    ) -> Self:
        """An agent whose events live in a database, and are shared by every process that opens it.

        Each update is one transaction, and is stored by the time it returns. This needs the extra ``database``, or
        ``postgres``.

        Parameters
        ----------
        url
            The path of a SQLite file, or a SQLAlchemy URL for SQLite or PostgreSQL.
        bandit, half_life
            Those that the agent was first opened with.
        name
            A database may hold many agents.
        policy, inference, pool
            This process's own, as for `Agent`. They are not stored.
        seed
            Each opening has its own random stream, even with one seed.
        refresh_every
            A call first takes in what others have added, if that was last done this many seconds ago.

        Raises
        ------
        DatabaseError
            Here, and from `update` and `refresh`, if the database cannot be reached. Other calls warn, and go on from
            what the agent knows.

        Examples
        --------
        >>> bandit = bb.gallery.bernoulli.bandit(["A", "B"])
        >>> one, another = bb.Agent.open("agent.db", bandit), bb.Agent.open("agent.db", bandit)
        >>> one.update("A", 1, id="visitor 7")
        >>> another.update("A", 1, id="visitor 7")
        >>> another.summary()["pulls"].tolist()
        [1, 0]
        """
        length = None if half_life is None else read_duration("half_life", half_life)
        settings = shared.Settings(url, name, bandit, policy, inference, seed, length, refresh_every, pool)
        return cls._of(shared.Shared(settings), set())

    def refresh(self) -> None:
        """Take in now what other processes have added. An agent in memory has nothing to take in.

        Examples
        --------
        >>> bandit = bb.gallery.bernoulli.bandit(["A", "B"])
        >>> one, another = bb.Agent.open("agent.db", bandit), bb.Agent.open("agent.db", bandit)
        >>> one.update("A", 1)
        >>> another.refresh()
        >>> len(another.history)
        1
        """
        with self._experiment.lock:
            self._experiment.refresh()
        self._warn()

    def close(self) -> None:
        """Close the connection of an agent from `open`. A later call opens it again.

        Examples
        --------
        >>> agent = bb.Agent.open("agent.db", bb.gallery.bernoulli.bandit(["A", "B"]))
        >>> agent.close()
        """
        with self._experiment.lock:
            self._experiment.close()

    def save(self, path: str | os.PathLike) -> None:
        """Write the agent to a netCDF file, atomically. The file holds data only, and not the model.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.save("agent.nc")
        """
        with self._current:
            storage.save(self._experiment, path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike,
        bandit: Bandit,
        *,
        policy: str | Policy | None = None,
        replay: bool = False,
        seed: Literal["resume", "fresh"] | Seed = None,
    ) -> Self:
        """Read a saved agent. By default it then makes the choices that the original would have made.

        Parameters
        ----------
        bandit
            The bandit that it was saved with.
        policy
            Replaces the saved policy. It is needed for a user's own, which a file cannot hold.
        replay
            Run the saved history under a different bandit, such as one with more arms or another prior.
        seed
            ``"fresh"``, or a number, starts another random stream: a service that loads one file more than once
            needs that, or every copy chooses alike. ``"resume"`` continues the saved stream. So does leaving
            it out, with a warning if this process has resumed that stream before.

        Examples
        --------
        >>> agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"]), seed=0)
        >>> agent.update("A", 1)
        >>> agent.save("agent.nc")
        >>> bb.Agent.load("agent.nc", agent.bandit, seed="fresh").history.to_dict("list")
        {'arm': ['A'], 'y': [1.0]}
        """
        experiment = storage.load(path, bandit, policy, replay, seed)
        return cls._of(experiment, set() if replay else {each.kind for each in experiment.posterior.findings})

    def __getstate__(self) -> tuple[Experiment, set[tuple[str, str]]]:
        return self._experiment, self._warned

    def __setstate__(self, state: tuple[Experiment, set[tuple[str, str]]]) -> None:
        self._adopt(*state)

    def __copy__(self) -> Self:
        """A copy that shared the posterior would change with the original."""
        return copy.deepcopy(self)
