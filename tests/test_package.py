import os
import subprocess
import sys
from pathlib import Path

import pytest

import bayesband as bb
from bayesband.extras import private_name
from bayesband.numerics import kernels
from bayesband.numerics.kernels import digest_of_code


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


@pytest.mark.ci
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
from bayesband.information.entropy import entropy
print(entropy._cache, entropy(np.ones(1)))
"""
    assert "NullCache" in output_of(code)


def test_no_global_state_changes(tmp_path):
    """The baseline comes after the dependencies are imported, since some change it, and before bayesband is."""
    code = f"""
import locale, logging, os, random, signal, sys, warnings
import arviz, h5netcdf, matplotlib.pyplot, numba, numpy as np, pandas as pd, pymc as pm, pytensor, threadpoolctl
import loky, nutpie, scipy.stats, sqlalchemy, xarray as xr
def state():
    return {{
        "random": (np.random.get_state(), random.getstate()),
        "numpy": (np.geterr(), np.get_printoptions()),
        "warnings": (warnings.filters, warnings.showwarning),
        "threads": {{each["filepath"]: each["num_threads"] for each in libraries.info()}},
        "environment": dict(os.environ),
        "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "others": (pd.get_option("display.precision"), xr.get_options(), pytensor.config.floatX, pytensor.config.mode),
        "logging": (logging.root.level, logging.root.handlers, logging.getLogger("pymc").level),
        "python": (sys.path, sys.excepthook, sys.getrecursionlimit(), os.getcwd(), locale.setlocale(locale.LC_ALL)),
    }}
libraries = threadpoolctl.ThreadpoolController()
before = {{name: repr(value) for name, value in state().items()}}
import bayesband as bb
everything = [getattr(bb, name) for name in bb.__all__]
with pm.Model() as model:
    pm.Bernoulli("y", logit_p=pm.Normal("x", shape=2))
agent = bb.Agent(bb.Bandit(model))
agent.update([0, 1], [3, 5], trials=10)
agent.save({str(tmp_path / "agent.nc")!r})
bb.plots.plot_summary(agent.summary())
bb.simulate(agent, 3, 2, information=False)
print([name for name, value in state().items() if repr(value) != before[name]])
"""
    assert output_of(code) == "[]"


def test_the_kernels_cache_turns_on_their_code_alone():
    source = '@kernel()\ndef twice(x):\n    """Of x."""\n    return 2 * x\n'
    reworded = source.replace("Of x.", "Of\n    any x.\n    ").replace("* x", "* x  # Why.") + "\n# More.\n"
    assert digest_of_code([source]) == digest_of_code([reworded, "plain = 1"])
    assert digest_of_code([source]) != digest_of_code([source.replace("2", "3")])


def test_the_kernels_digest_reads_the_whole_package():
    assert Path(bb.__file__).parent == kernels._PACKAGE


@pytest.mark.ci
def test_an_agent_and_the_compiled_loop_do_without_the_private_names_of_other_packages():
    work = """
import pickle, bayesband as bb
from bayesband.numerics import kernels
agent = bb.Agent(bb.gallery.bernoulli.bandit(["A", "B", "C"]), seed=0)
for t in range(30):
    agent.update(agent.choose(), t % 3 == 0)
runs = bb.simulate(agent, 30, 4, policy="bayes_ucb", information=False, seed=0)
print(pickle.loads(pickle.dumps(agent)).choose(9), runs["action"].values.tolist(), bool(kernels.numba_internals))
"""
    loss = """
import sys, numba.core.registry, pymc, scipy.special.cython_special
del numba.core.codegen.JITCodeLibrary, scipy.special.cython_special.__pyx_capi__
sys.modules["_signal"] = None
"""
    assert output_of(loss + work) == output_of(work).replace("True", "False")


def test_a_private_name_that_is_needed_and_lost_is_named():
    with pytest.raises(bb.BayesbandError, match=r"_gone, which pymc [\d.]+ does not have"):
        private_name("pymc.distributions.transforms", "_gone")
