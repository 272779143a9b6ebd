"""What each of Numba's private names gains. Each row is a new process with an empty cache, and one part left out."""

import json
import os
import sys
import tempfile

from timing import bernoulli, python, seconds, table

import bayesband as bb
from bayesband.numerics import kernels, numba_internals


def counting_references():
    usual = numba_internals.njit
    numba_internals.njit = lambda function, allocates, entry, **options: usual(
        function, True, entry, **options
    )


def optimising_every_kernel():
    numba_internals._InnerCompiler.code = numba_internals.JITCodeLibrary


WITHOUT = {
    "Skipping reference counts": counting_references,
    "Optimising an inner kernel only within its callers": optimising_every_kernel,
    "All of them, which leaves plain `njit`": lambda: setattr(kernels, "numba_internals", None),
}


def measure(without):
    """The first simulation with information, which compiles; and later ones, without it and with it."""
    WITHOUT.get(without, lambda: None)()
    bandit = bernoulli(10)
    first = seconds(lambda: bb.simulate(bandit, 10, 2, seed=0, workers=1), 1, warm=False)[0]
    plain = seconds(lambda: bb.simulate(bandit, 1000, 1000, information=False, seed=0, workers=1))[0]
    informed = seconds(lambda: bb.simulate(bandit, 1000, 50, seed=0, workers=1))[0]
    print(json.dumps([first, plain, informed]))


def measured(without):
    with tempfile.TemporaryDirectory() as cache:
        return json.loads(python(__file__, without, env=os.environ | {"NUMBA_CACHE_DIR": cache}).stdout)


def main():
    usual = measured("")
    rows = (
        [name, *(slow / quick for slow, quick in zip(measured(name), usual, strict=True))] for name in WITHOUT
    )
    table(["Time without", "Compiling", "`simulate`", "With information"], rows)


if __name__ == "__main__":
    measure(sys.argv[1])
