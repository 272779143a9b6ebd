"""What a notebook shows, and what a missing extra says."""

import sys
from pathlib import Path

import pytest
from support import beta_arms, hierarchical_logit

import bayesband as bb
from bayesband import gallery
from bayesband.sources import load_bandit


def test_a_bandit_and_an_agent_say_what_was_understood():
    bandit = beta_arms(2, labels=["<b>x</b>", "$5 & up"], goal="min")
    agent = bb.Agent(bandit, bb.Floor(0.1))
    agent.update(["<b>x</b>", "$5 & up"], [5, 50], trials=1000)
    for shown in (bandit._repr_html_(), agent._repr_html_()):
        for part in ("&lt;b&gt;x&lt;/b&gt;", "$5 &amp; up", "(Bernoulli)", "less is better", "is conjugate"):
            assert part in shown
    assert "2,000" in shown and "floor of 0.1" in shown
    assert "smc, since the model is not conjugate" in hierarchical_logit(3)._repr_html_()
    decision = agent.should_stop(bb.StoppingRule(prob_best=0.95))._repr_html_()
    assert "Stop on &lt;b&gt;x" in decision and "<b>x" not in decision


@pytest.mark.quick_one_in(2)
@pytest.mark.parametrize("name", gallery.__all__)
def test_a_bandit_shows_the_engine_that_its_agent_takes(name):
    bandit = load_bandit(name, list("ABCD"), {})
    assert f"{bb.Agent(bandit).inference.method}, since" in bandit._repr_html_()


@pytest.mark.parametrize(
    ("package", "extra", "call"),
    [
        ("bambi", "bambi", lambda: bb.Bandit.from_bambi(None)),
        ("sqlalchemy", "database", lambda: bb.Agent.open("agent.db", beta_arms(2))),
        ("openpyxl", "xlsx", lambda: bb.Agent(beta_arms(2)).update_from_log("log.xlsx")),
    ],
)
def test_a_missing_extra_is_named(package, extra, call, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("log.xlsx").write_bytes(b"PK\3\4")
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(bb.BayesbandError, match=f'needs {package}; install the extra "{extra}"'):
        call()


def test_the_citation_has_this_version():
    assert f"\nversion: {bb.__version__}\n" in (Path(__file__).parents[1] / "CITATION.cff").read_text("utf-8")
