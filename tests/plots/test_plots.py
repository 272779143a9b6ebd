"""The figures show the report's numbers, and leave users' labels as text."""

import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import bayesband as bb
from bayesband import plots

AWKWARD = ["$a_b", "$x$", "_first", r"$\nope$"]
SHARED = {"uniform_regret": "choosing", "tightest_bound": "tightest", "lower_bound": "least"}
OF_RUNS = [plots.plot_regret, plots.plot_ratio, plots.plot_entropy, plots.plot_ladder]


@pytest.fixture(scope="module")
def bandit():
    return bb.gallery.bernoulli.bandit(AWKWARD)


@pytest.fixture(scope="module")
def runs(bandit):
    return bb.simulate(bandit, 40, 30, seed=0)


@pytest.fixture(scope="module")
def agent(bandit):
    agent = bb.Agent(bandit, seed=0)
    agent.update(AWKWARD, [3, 5, 6, 1], trials=10)
    return agent


@pytest.fixture
def ax():
    before, figure = dict(mpl.rcParams), Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png")
    assert dict(mpl.rcParams) == before


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def heights(ax):
    return [line.get_ydata() for line in ax.get_lines()]


def test_regret_lies_in_its_band_under_the_bounds(runs, ax):
    report = bb.check_bound(runs)
    assert plots.plot_regret(runs, ax=ax) is ax
    assert [curve[-1] for curve in heights(ax)] == pytest.approx(
        [getattr(report, name) for name in ("regret", "measured_bound", "bound", *SHARED)]
    )
    assert [label.split()[0] for label in legend(ax)] == ["regret", "measured", "classical", *SHARED.values()]
    band = ax.collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx(report.regret + 2 * report.regret_se)


def test_policies_share_one_proved_bound(bandit, runs, ax):
    plots.plot_regret(runs, ax=ax, label="thompson")
    plots.plot_regret(bb.simulate(bandit, 40, 30, policy="uniform", seed=0), ax=ax, label="uniform")
    assert [label.split()[0] for label in legend(ax)][:4] == ["thompson", "uniform", "measured", "classical"]
    assert len(ax.get_lines()) == 8 and ax.get_ylim()[1] > max(curve.max() for curve in heights(ax))


def test_ratio_is_drawn_against_the_proved_constant(runs, ax):
    mean, largest, ceiling, proved = heights(plots.plot_ratio(bb.check_bound(runs), ax=ax))
    np.testing.assert_allclose(mean, runs["ratio"].mean("run"))
    assert (largest <= proved).all() and (proved == 2).all()
    np.testing.assert_allclose(ceiling, runs["ceiling"].mean("run"))


def test_a_far_classical_constant_does_not_flatten_the_figure(ax):
    plots.plot_ratio(bb.simulate(bb.gallery.bernoulli.bandit(list("ABCD"), 2, 130), 20, 5, seed=0), ax=ax)
    assert ax.get_ylim()[1] < 0.5 and legend(ax)[-1].endswith("off the scale at 2")


def test_a_far_ceiling_does_not_flatten_the_figure(ax):
    runs = bb.simulate(bb.gallery.bernoulli.bandit(list("ABCDEFGHIJ")), 300, 30, seed=0)
    plots.plot_ratio(runs, ax=ax)
    assert runs["ratio"].median() > ax.get_ylim()[1] / 8 < runs["ceiling"].mean("run").max() / 16
    assert "off the scale up to 16" in legend(ax)[-2]


def test_runs_that_a_bound_does_not_cover_say_so(bandit, ax):
    plots.plot_regret(bb.simulate(bandit, 9, 9, policy="uniform", seed=0), ax=ax, label="a")
    plots.plot_regret(bb.simulate(bandit, 9, 9, batch_size=2, seed=0), ax=ax, label="b")
    assert legend(ax)[:2] == ["a (not covered)", "b (not covered by the classical bound)"]
    assert not any("proved" in label for label in legend(ax))


@pytest.mark.parametrize("draw", OF_RUNS)
def test_a_figure_has_a_title_and_units_and_keeps_a_given_title(draw, runs, ax):
    draw(runs, ax=ax)
    assert ax.get_title() and "(" in ax.get_xlabel() + ax.get_ylabel()
    ax.set_title("mine")
    assert draw(runs, ax=ax).get_title() == "mine"


def test_entropy_starts_at_that_of_the_prior(runs, ax):
    entropy, spent = heights(plots.plot_entropy(runs, ax=ax))
    assert [entropy[0], spent[0]] == pytest.approx([np.log(4)] * 2, rel=1e-4)
    assert spent[-1] == pytest.approx(np.log(4) - float(runs["gain"][:, :-1].sum("round").mean()), rel=1e-4)


def test_ladders_share_their_rungs(bandit, runs, ax):
    ladder = bb.check_bound(runs).ladder
    plots.plot_ladder(runs, ax=ax, label="with")
    plots.plot_ladder(bb.simulate(bandit, 40, 30, information=False, seed=0), ax=ax, label="without")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(
        ladder.index.str.lstrip("=≤ ").str.replace("_t", "ₜ")
    )
    np.testing.assert_allclose(ax.get_lines()[0].get_xdata(), ladder["value"])
    assert list(heights(ax)[1]) == [0, 4]


@pytest.mark.parametrize("draw", OF_RUNS)
def test_labels_stay_text(draw, runs, ax):
    for label in AWKWARD:
        draw(runs, ax=ax, label=label)
    assert legend(ax)[:4] == AWKWARD and len(set(legend(ax))) == len(legend(ax))


@pytest.mark.ci
@pytest.mark.parametrize("draw", OF_RUNS)
def test_one_run_of_one_round_is_visible(draw, bandit, ax):
    assert draw(bb.simulate(bandit, 1, 1, seed=0), ax=ax).get_lines()[0].get_marker() == "o"


def test_no_classical_bound_is_drawn_where_there_is_none(ax):
    runs = bb.simulate(bb.gallery.counts.bandit(["a", "b"]), 10, 4, information=False, seed=0)
    assert not any("proved bound" in label for label in legend(plots.plot_regret(runs, ax=ax)))
    with pytest.raises(bb.DataError, match="information=True"):
        plots.plot_ratio(runs, ax=ax)


def test_arms_are_placed_by_gain_and_regret(agent, ax):
    information = agent.information()
    points = {text.get_text(): text.xy for text in plots.plot_arms(information, ax=ax).texts}
    assert points == {
        arm: (information["arm_gain"].sel(arm=arm), information["arm_regret"].sel(arm=arm)) for arm in AWKWARD
    }


def test_summary_shows_means_and_intervals(agent, ax):
    summary = agent.summary()
    plots.plot_summary(summary, ax=ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == AWKWARD
    np.testing.assert_allclose(ax.get_lines()[0].get_xdata(), np.array([4, 6, 7, 2]) / 12)
    np.testing.assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], summary[["lower", "upper"]]
    )


def test_without_axes_a_figure_is_made(runs):
    import matplotlib.pyplot as plt

    figure = plots.plot_regret(runs).figure
    assert plt.fignum_exists(figure.number)
    plt.close(figure)


@pytest.mark.parametrize("draw", [plots.plot_regret, plots.plot_arms, plots.plot_summary])
def test_the_wrong_object_is_refused(draw, agent, ax):
    with pytest.raises(bb.DataError, match="takes a"):
        draw(agent, ax=ax)
