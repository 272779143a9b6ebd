"""Each public call has an example in its docstring, and the examples run."""

import doctest
import inspect

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesband as bb


def public_calls():
    for home, prefix in ((bb, ""), (bb.plots, "plots.")):
        for name in home.__all__:
            thing = getattr(home, name)
            if inspect.isfunction(thing) or (inspect.isclass(thing) and not issubclass(thing, Exception)):
                yield prefix + name, thing
    for name, method in inspect.getmembers(bb.Agent, inspect.isroutine):
        if not name.startswith("_"):
            yield f"Agent.{name}", method


CALLS = dict(public_calls())


@pytest.mark.quick_one_in(4)
@pytest.mark.filterwarnings("error::bayesband.ModelWarning", "error::bayesband.InferenceWarning")
@pytest.mark.parametrize("name", CALLS)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"bb": bb, "np": np, "pd": pd, "pm": pm}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(CALLS[name]), names, name, None, None)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    plt.close("all")
    assert tried and not failed
