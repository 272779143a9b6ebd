import os
import subprocess
import sys
from pathlib import Path

import bayesband as bb


def output_of(code, **environment):
    options = {"capture_output": True, "text": True, "cwd": Path(__file__).parents[1]}
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_import_is_light():
    assert (
        output_of("import sys, bayesband; print({'pymc', 'numba', 'matplotlib'} & set(sys.modules))")
        == "set()"
    )


def test_a_check_loads_no_more_of_scipy_stats_than_pymc_does():
    code = """
import sys, pymc, bayesband as bb
before = "scipy.stats" in sys.modules
bb.Agent, bb.simulate, bb.check_bound
print(before == ("scipy.stats" in sys.modules))
"""
    assert output_of(code) == "True"


def test_every_public_name_is_there_and_documented():
    assert all(getattr(bb, name).__doc__ for name in bb.__all__)


def test_kernels_work_with_nowhere_to_cache():
    """With no locator, Numba finds no folder, as in a read-only install and home."""
    code = """
import numba.core.caching, numpy as np
numba.core.caching.CacheImpl._locator_classes = []
from bayesband.information.independent import entropy
print(entropy._cache, entropy(np.ones(1)))
"""
    assert "NullCache" in output_of(code)


def test_no_global_state_changes():
    code = """
import warnings, numpy as np, pymc as pm, threadpoolctl, bayesband as bb
with pm.Model() as model:
    pm.Bernoulli("y", logit_p=pm.Normal("x", shape=2))
def work():
    bb.simulate(bb.Bandit(model), 20, 2, information=False)
def state():
    limits = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
    return str((np.random.get_state(), np.geterr(), warnings.filters, limits))
work(); before = state(); work(); print(before == state())
"""
    assert output_of(code) == "True"
