"""What a worker is sent, and what it does with it. It needs the package, and none of the study's files."""

import functools
import importlib.metadata
import sys
import threading
import time

import cloudpickle
import xarray as xr

from bayesband import __version__
from bayesband.errors import BayesbandError
from bayesband.simulation.request import Simulation

_PACKAGES = ("pymc", "pytensor", "numpy", "scipy", "numba", "nutpie")


@functools.cache
def versions() -> dict[str, str]:
    """The releases that can change a run's numbers."""
    own = {"bayesband": __version__, "python": "{}.{}".format(*sys.version_info)}
    return own | {name: importlib.metadata.version(name) for name in _PACKAGES}


def cause(error: BaseException) -> str:
    text = str(error).strip()
    return (
        text if text and isinstance(error, BayesbandError) else f"{type(error).__name__}: {text}".strip(": ")
    )


class Job:
    """The arguments of one `Simulation`."""

    def __init__(self, arguments: dict) -> None:
        self._arguments = arguments

    @functools.cached_property
    def simulation(self) -> Simulation:
        return Simulation(most_runs=1, **self._arguments)

    @functools.cached_property
    def payload(self) -> bytes:
        return cloudpickle.dumps(self._arguments)


@functools.lru_cache(maxsize=64)
def _unpacked(payload: bytes, thread: int) -> Job:
    """Threads share a bandit and its compiled functions, but not a simulation, which holds a posterior."""
    return Job(cloudpickle.loads(payload))


def play_remotely(pieces: list[tuple[bytes, range]], expected: dict[str, str]) -> tuple[xr.Dataset, float]:
    """The runs of some jobs, and the seconds that they took."""
    for name, version in versions().items():
        if version != expected[name]:
            raise BayesbandError(
                f"a worker has {name} {version}, not {expected[name]}; install the same on all"
            )
    started = time.perf_counter()
    jobs = [(_unpacked(payload, threading.get_ident()), runs) for payload, runs in pieces]
    return joined([job.simulation.play(runs) for job, runs in jobs]), time.perf_counter() - started


def joined(parts: list[xr.Dataset]) -> xr.Dataset:
    return parts[0] if len(parts) == 1 else xr.concat(parts, "run", data_vars="all", join="exact")
