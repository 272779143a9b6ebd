"""Exports of real shapes. Each is read rightly, or refused with flags that each lead to the reading that they name."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pymc as pm
import pytest
import scipy.stats
from advice import offered, offered_flags
from support import declared
from typer.testing import CliRunner

import bayesband as bb
from bayesband.cli import app

LOGS = Path(__file__).parent / "files"
AB = bb.gallery.bernoulli.bandit(["A", "B"])


@pytest.fixture
def analyze(tmp_path):
    """A log is a sample's name, or text with " / " between its lines. Gives the JSON, or else the error."""

    def run(log, *flags, model="bernoulli"):
        if isinstance(log, str) and " / " in log:
            (tmp_path / "log.csv").write_text(log.replace(" / ", "\n"), "utf-8")
            log = tmp_path / "log.csv"
        result = CliRunner().invoke(app, ["analyze", model, str(LOGS / log), "--json", *map(str, flags)])
        assert result.exit_code in (0, 2), result.stderr
        return result.stderr if result.exit_code else json.loads(result.stdout)

    return run


def counts(found):
    """Each arm's successes and pulls, from its mean under a uniform prior."""
    arms = zip(found["arms"], found["mean"], found["pulls"], strict=True)
    return {arm: (round(mean * (pulls + 2) - 1), pulls) for arm, mean, pulls in arms}


def table(text):
    return pd.read_csv(io.StringIO(text.replace(" / ", "\n")), keep_default_na=False)


def fed(*logs, bandit=AB, **options):
    agent = bb.Agent(bandit, seed=0)
    for log in logs:
        agent.update_from_log(table(log) if isinstance(log, str) else log, **options)
    return agent


def totals(agent):
    history = agent.history
    return (
        history.assign(trials=history.get("trials", 1))
        .groupby("arm")[["y", "trials"]]
        .sum()
        .to_numpy()
        .tolist()
    )


EXPERIMENTS = "test_name,variant,users,orders / one,A,900,40 / one,B,910,45 / two,A,500,9 / two,B,480,7"
ASKED = {
    "L1 running totals that dip": (
        "running-totals-dip.csv",
        {"--cumulative": [(500, 10_000), (538, 9997)], "--no-cumulative": [(3242, 65_000), (3489, 64_997)]},
    ),
    "L3 metrics": (
        "row-per-metric.csv",
        {
            "--where metric=Purchase": [(500, 10_000), (520, 10_000)],
            "--where metric=Checkout": [(700, 10_000), (745, 10_000)],
            "--where 'metric=Add to cart'": [(1000, 10_000), (1060, 10_000)],
        },
    ),
    "L3 experiments": (
        EXPERIMENTS,
        {
            "--where test_name=one": [(40, 900), (45, 910)],
            "--where test_name=two": [(9, 500), (7, 480)],
            "--strata test_name": [(49, 1400), (52, 1390)],
        },
    ),
    "L3 under other names": (
        "Ziel,variant,users,y / Kauf,A,913,40 / Kauf,B,887,45 / Korb,A,911,90 / Korb,B,887,95",
        {
            "--where Ziel=Kauf": [(40, 913), (45, 887)],
            "--where Ziel=Korb": [(90, 911), (95, 887)],
            "--strata Ziel": [(130, 1824), (140, 1774)],
        },
    ),
    "L4 a total that is off": (
        "inexact-total.csv",
        {"--totals skip": [(299, 2990), (334, 2988)], "--where segment=Total": [(300, 3000), (335, 3000)]},
    ),
    "segments that overlap": (
        "segment,arm,n,y / All users,A,900,40 / All users,B,910,50 / New,A,700,30 / New,B,690,35 / Mobile,A,600,20"
        " / Mobile,B,640,30",
        {"--where 'segment=All users'": [(40, 900), (50, 910)]},
    ),
    "L8 one user repeats": (
        "one-user-repeats.csv",
        {f"--id user_id --seen {each}": [(12, 100), (8, 100)] for each in ("first", "replace")},
    ),
    "L9 users in both arms": (
        "users-in-both-arms.csv",
        {"--id user_id --seen first": [(100, 1000), (100, 1000)]},
    ),
    "L10 labels that look alike": (
        "variant,n,y / New page,510,40 / New page.,490,20 / Old,1000,70",
        {"--labels merge": [(60, 1000), (70, 1000)], "--labels keep": [(40, 510), (20, 490), (70, 1000)]},
    ),
    **{
        f"L11 {label}": (
            f"variant,n,y / A,900,40 / B,900,50 / {label},30,9",
            {"--blank skip": [(40, 900), (50, 900)], "--labels keep": [(40, 900), (50, 900), (9, 30)]},
        )
        for label in ("null", "None", "(not set)")
    },
    "L18 a column for each arm": ("control,treatment / 1,0 / 0,1 / 1,1 / 1,", {"--wide": [(3, 4), (2, 3)]}),
    "L18 columns for each arm": (
        "day,Old visitors,Old orders,New visitors,New orders / 1,900,40,910,50 / 2,700,30,690,35",
        {"--wide": [(70, 1600), (85, 1600)]},
    ),
    "L18 a row for each measure": (
        ",A,B / Visitors,900,910 / Conversions,40,50",
        {"--wide": [(40, 900), (50, 910)]},
    ),
    "L18 labels as the outcome": (
        "page,event / treatment,click / control,view / treatment,view / control,view",
        {"--outcome event --success click": [(1, 2), (0, 2)]},
    ),
    "a click beside its view": (
        "id,group,action / 1,A,view / 2,B,view / 1,A,click / 3,A,view / 4,B,view / 5,B,view / 5,B,click",
        {"--outcome action --success click": [(1, 2), (1, 3)]},
    ),
    "rates": ("arm,visitors,rate / A,800,0.05 / B,900,0.07", {"--mean rate": [(40, 800), (63, 900)]}),
    "a day twice": (
        "date,arm,n,y / 2026-03-02,A,913,40 / 2026-03-02,B,887,45 / 2026-03-02,A,913,42 / 2026-03-02,B,887,46",
        {"--seen replace": [(42, 913), (46, 887)], "--seen keep": [(82, 1826), (91, 1774)]},
    ),
    "two snapshots": (
        "date,arm,n,y / 2026-03-13,A,1300,61 / 2026-03-13,B,1290,70 / 2026-03-14,A,1402,66 / 2026-03-14,B,1391,73",
        {"--cumulative": [(66, 1402), (73, 1391)], "--no-cumulative": [(127, 2702), (143, 2681)]},
    ),
    "running totals beside an id that never varies": (
        "account_id,day,arm,n,y / 7,1,A,1003,100 / 7,1,B,1011,112 / 7,2,A,2006,200 / 7,2,B,2022,224",
        {"--cumulative": [(200, 2006), (224, 2022)], "--no-cumulative": [(300, 3009), (336, 3033)]},
    ),
    "failures that are not all": (
        "arm,delivered,failed,opens / A,4950,50,1000 / B,4920,80,1200",
        {
            "--trials delivered": [(1000, 4950), (1200, 4920)],
            "--failures failed": [(1000, 1050), (1200, 1280)],
        },
    ),
    **{
        f"the same users by {name}": (
            f"arm,{name},n,y / A,{one},1003,300 / A,{other},1003,100 / B,{one},1011,320 / B,{other},1011,130",
            {
                f"--where {name}={one}": [(300, 1003), (320, 1011)],
                f"--where {name}={other}": [(100, 1003), (130, 1011)],
            },
        )
        for name, one, other in [("funnel_step", "1", "2"), ("window", "7d", "1d")]
    },
    "groups under an unusual name": (
        "arm,converted,f0_ / A,0,900 / A,1,100 / B,0,860 / B,1,140",
        {"--weight f0_": [(100, 1000), (140, 1000)], "--no-trials": [(1, 2), (1, 2)]},
    ),
    "a pivot table": (
        "Row Labels,Count of user_id,Sum of converted / A,1000,100 / B,1000,140 / Grand Total,2000,240",
        {
            "--trials 'Count of user_id' --totals skip": [(100, 1000), (140, 1000)],
        },
    ),
    "unusual measures for each arm": (
        "Old Reach,Old Click,New Reach,New Click / 1000,50,2000,60 / 700,41,2500,52",
        {
            "--wide --trials reach": [(91, 1700), (112, 4500)],
        },
    ),
    "two questions at once": (
        "arm,n,y / A,900, / B,800,30 / Total,1700,30",
        {
            "--totals skip --blank zero": [(0, 900), (30, 800)],
            "--totals skip --blank skip": [(30, 800)],
        },
    ),
}


@pytest.mark.parametrize("case", ASKED)
def test_each_flag_that_is_offered_gives_its_reading(analyze, case):
    log, readings = ASKED[case]
    offers = offered_flags(asked := analyze(log))
    assert list(map(shlex.join, offers)) == list(readings), asked
    for flags, expected in zip(offers, readings.values(), strict=True):
        assert list(counts(analyze(log, *flags)).values()) == expected


@pytest.mark.parametrize(
    ("log", "flags", "expected"),
    [
        ("false-total.csv", "--arm ad", {"X": (0, 24), "Y": (3, 266)}),
        ("successes-and-failures.csv", "", {"A": (300, 1000), "B": (450, 1000)}),
        ("arm,wins,skips / A,300,700 / B,550,450", "--failures skips", {"A": (300, 1000), "B": (550, 1000)}),
        ("header-named-no.csv", "", {"old": (1, 2), "new": (1, 2)}),
        ("page,yes,no / old,30,70 / new,45,55", "", {"old": (30, 100), "new": (45, 100)}),
        ("page,yes / old,1 / new,0", "", {"old": (1, 1), "new": (0, 1)}),
        ("look-alike-labels.csv", "", {"New page": (60, 1000), "Old page": (70, 1000)}),
        (
            "arm,metric,value / A,visitors,900 / A,orders,40 / B,orders,50 / B,visitors,910",
            "",
            {"A": (40, 900), "B": (50, 910)},
        ),
        (
            "date,arm,n,y / 2026-03-01,A,500,50 / ,B,510,60 / 2026-03-02,A,400,41 / ,B,510,42",
            "",
            {"A": (91, 900), "B": (102, 1020)},
        ),
        (
            "user_id,arm,converted,failed / 1,A,1,0 / 2,A,0,0 / 3,B,0,1 / 4,B,1,1",
            "",
            {"A": (1, 2), "B": (1, 2)},
        ),
        ("late-conversions.csv", "", {"A": (47, 980), "B": (62, 981)}),
        ("size,promotion,bought / Large,1,1 / Small,2,0 / Large,2,1", "", {"1": (1, 1), "2": (1, 2)}),
    ],
)
def test_what_the_data_show_needs_no_further_option(analyze, log, flags, expected):
    assert counts(analyze(log, *flags.split())) == expected


def test_the_verdicts_of_the_right_readings(analyze):
    assert analyze("running-totals-dip.csv", "--cumulative")["prob_best"][1] == pytest.approx(0.89, abs=0.01)
    assert analyze("row-per-metric.csv", "--where", "metric=purchase")["prob_best"][1] == pytest.approx(
        0.74, abs=0.005
    )
    assert analyze("grouped-rows.csv", "--weight", "users")["decision"]["stop"]


def test_a_winner_that_pooling_would_reverse(analyze):
    assert offered(analyze("segments-reverse.csv")) == [{"strata": "device"}, {"strata": False}]
    assert analyze("segments-reverse.csv", "--strata", "device")["decision"]["arm"] == "treatment"
    pooled = analyze("segments-reverse.csv", "--no-strata")
    assert (
        counts(pooled) == {"control": (920, 10_000), "treatment": (390, 10_000)}
        and pooled["decision"]["stop"]
    )


def test_events_are_asked_about_a_label_only_if_it_confounds():
    rng = np.random.default_rng(0)
    phone = rng.random(4000) < 0.5

    def log(shares, rates):
        arms = np.where(rng.random(4000) < np.where(phone, *shares), "A", "B")
        y = 1 * (rng.random(4000) < np.where(phone, *rates) + 0.05 * (arms == "B"))
        return pd.DataFrame(
            {"arm": arms, "device": np.where(phone, "phone", "desk"), "plan": np.where(y, "paid", ""), "y": y}
        )

    with pytest.raises(bb.DataError, match="Simpson") as asked:
        fed(log((0.8, 0.2), (0.3, 0.1)))
    assert offered(asked.value) == [{"strata": "device"}, {"strata": False}]
    assert (
        len(fed(log((0.5, 0.5), (0.3, 0.1))).history) == len(fed(log((0.8, 0.2), (0.2, 0.2))).history) == 4000
    )


def test_a_label_that_only_follows_the_days_is_left_to_them():
    log = pd.read_csv(Path(__file__).parents[2] / "examples" / "weekends.csv", parse_dates=["day"])
    events = log.loc[log.index.repeat(log["visitors"] // 10)]
    events = events.assign(y=1 * (events.groupby(level=0).cumcount() < events["conversions"] // 10))
    events = events.assign(kind=np.where(events["day"].dt.day_of_week > 4, "rest", "work"))
    assert fed(events.drop(columns=["visitors", "conversions"])).summary().attrs["within"] == "days"


def test_ids_that_cross_arms_are_not_moved(analyze):
    asked = analyze("users-in-both-arms.csv", "--id", "user_id", "--seen", "replace")
    assert "30 cross arms" in asked and offered(asked) == [{"seen": "first"}]
    found = analyze("users-in-both-arms.csv", "--seen", "first")
    assert (found["rows"], found["skipped"], found["read"]["id"]) == (2000, 30, "user_id")
    with pytest.raises(bb.DataError, match="ids cross arms") as later:
        fed("id,arm,y / 1,A,1 / 2,B,0", "id,arm,y / 1,B,1", id="id")
    assert {"seen": "replace"} not in offered(later.value)


@pytest.mark.parametrize(("twice", "is_asked"), [(10, False), (600, True)])
def test_a_few_ids_may_come_twice(twice, is_asked):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user_id": [*range(2000), *range(twice)], "y": rng.binomial(1, 0.1, 2000 + twice)})
    log["arm"] = np.where(log["user_id"] % 2, "A", "B")
    if is_asked:
        with pytest.raises(bb.DataError, match="id=False"):
            fed(log)
    with pytest.warns(bb.DataWarning, match="Each row counts as a pull"):
        agent = fed(log, id=False if is_asked else None)
    assert len(agent.history) == len(log) and agent.checks()["passed"]["fit"]
    assert "data" not in agent.should_stop(bb.StoppingRule(prob_best=0.5)).held_by


@pytest.mark.parametrize("day", ["2026-03-0{}", "0{}/03/2026", "{}"])
def test_a_second_log_that_restates_days(day):
    first, second = (
        "day,arm,n,y / {},A,913,40 / {},B,887,45".format(*[day.format(2)] * 2),
        "day,arm,n,y / {},A,920,42 / {},B,890,46 / {},A,500,20".format(*[day.format(2)] * 2, day.format(3)),
    )
    with pytest.raises(bb.DataError, match='seen="keep"'):
        fed(first, second)


@pytest.mark.parametrize("visitors", [913, 1000])
def test_counts_whose_context_has_changed(visitors):
    agent = bb.Agent(bb.gallery.segmented.bandit(["A", "B"], ["young", "old"]), seed=0)
    log = f"date,segment,arm,n,y / 2026-03-02,{{}},A,{visitors},{{}}"
    agent.update_from_log(table(log.format("young", 10)))
    with pytest.raises(bb.DataError, match="counts for"):
        agent.update_from_log(table(log.format("old", 30)))
    if visitors == 1000:  # So round a number may be of other visitors.
        with pytest.raises(bb.DataError, match="under another context"):
            agent.update_from_log(table(log.format("old", 30)), seen="replace")
    else:
        agent.update_from_log(table(log.format("old", 30)), seen="replace")
        assert agent.history[["segment", "trials", "y"]].to_numpy().tolist() == [["old", 913, 30]]


@pytest.mark.parametrize("visitors", [913, 1100])
def test_cohorts_that_are_a_day_older(visitors):
    def declare():
        slope = pm.Normal("slope", dims="arm")
        pm.Normal("y", slope * pm.Data("age", 0.0), 1, dims="arm")
        return {"context": "age"}

    log = "date,arm,age,users,total_y / 2026-03-02,A,{},{},{}"
    agent = fed(log.format(1, 913, 10), bandit=declared(declare, "AB"))
    if visitors == 913:
        agent.update_from_log(table(log.format(2, visitors, 25)), seen="replace")
        assert agent.history[["age", "trials", "y"]].to_numpy().tolist() == [[2, 913, 25]]
    else:
        with pytest.raises(bb.DataError, match="under another context"):
            agent.update_from_log(table(log.format(2, visitors, 25)), seen="replace")


def test_a_daily_snapshot_that_dips():
    days = [
        f"date,arm,n,y / 2026-03-0{day},A,{n},{y}"
        for day, n, y in [(2, 1000, 50), (3, 2000, 98), (4, 1997, 99)]
    ]
    agent = fed(*days, cumulative=True, seen="replace")
    assert agent.history[["trials", "y"]].to_numpy().tolist() == [[1000, 50], [997, 49], [0, 0]]
    with pytest.raises(bb.DataError, match='seen="replace"'):
        fed(*days, cumulative=True, seen="skip")
    with pytest.raises(bb.DataError, match="far below"):
        fed(*days, "date,arm,n,y / 2026-03-05,A,900,40", cumulative=True, seen="replace")


def test_a_snapshot_that_goes_on_from_the_history():
    agent = fed("date,arm,n,y / 2026-03-02,A,1003,50 / 2026-03-03,A,2006,98", cumulative=True)
    with pytest.raises(bb.DataError, match="go on from the history") as asked:
        agent.update_from_log(log := table("date,arm,n,y / 2026-03-04,A,3009,150"))
    agent.update_from_log(log, **offered(asked.value)[0])
    assert totals(agent) == [[150, 3009]]


def test_trials_that_run_on_beside_each_day_s_own():
    rows = [f"{day},{arm},1003,{1003 * day},{50 + 9 * (-1) ** day}" for day in range(1, 9) for arm in "AB"]
    with pytest.raises(bb.DataError, match="may be running totals") as asked:
        fed(" / ".join(["day,arm,new_visitors,total_visitors,orders", *rows]))
    assert offered(asked.value) == [{"cumulative": False}, {"trials": "new_visitors"}]


def test_conversions_that_run_on_are_not_taken_for_late_ones():
    rows = [f"{day},A,1003,{110 * day}" for day in range(1, 12)]
    with pytest.raises(bb.DataError, match="more successes than trials"):
        fed(" / ".join(["day,arm,visitors,orders", *rows]))


def test_exports_of_running_totals_that_overlap(tmp_path):
    log = pd.read_csv(LOGS / "running-totals-dip.csv")
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    log[:10].to_csv(paths[0], index=False)
    log.to_csv(paths[1], index=False)
    assert totals(fed(paths, cumulative=True, seen="replace")) == [[500, 10_000], [538, 9997]]


@pytest.mark.parametrize("options", [{"strata": "device"}, {"where": {"device": "phone"}}])
def test_a_stratum_or_a_filter_that_is_spelled_in_two_ways(options):
    log = "device,arm,n,y / phone,A,900,40 / Phone,B,910,50"
    with pytest.raises(bb.DataError, match="look alike"):
        fed(log, **options)
    history = fed(log, **options, labels="merge").history
    assert len(history) == 2 and set(history.get("stratum", ["phone"])) == {"phone"}


def test_a_total_row_may_be_untidy():
    log = pd.read_csv(LOGS / "inexact-total.csv").replace({"control": "A a", "treatment": "B"})
    log.loc[0, "variant"], log.loc[1, "users"] = "A\u00a0a", None
    agent = fed(log, bandit=bb.gallery.bernoulli.bandit(["A a", "B"]), totals="skip")
    assert totals(agent) == [[299, 2990], [334, 2988]]


def test_a_subtotal_among_amounts():
    log, bandit = (
        "day,arm,revenue / 1,A,20 / 2,A,22 / Total,A,42 / 1,B,9",
        bb.gallery.gaussian.bandit(["A", "B"]),
    )
    with pytest.raises(bb.DataError, match="looks like a total"):
        fed(log, bandit=bandit)
    assert totals(fed(log, bandit=bandit, totals="skip")) == [[42, 2], [9, 1]]


def test_a_total_beside_a_count_is_not_one_pull():
    with pytest.raises(bb.DataError, match="a total or a mean") as asked:
        fed(
            "arm,count,revenue / A,1000,20100.5 / B,2000,39000.25",
            bandit=bb.gallery.gaussian.bandit(["A", "B"]),
        )
    assert offered(asked.value) == [{"trials": "count"}, {"mean": "revenue"}, {"trials": False}]


def test_the_likeliest_reading_says_why_it_cannot_be_offered():
    with pytest.raises(bb.DataError, match=r"if .sum. is their total.*needs squares=") as asked:
        fed(
            "arm,count,sum / A,1000,20100.5 / B,2000,39000.25",
            bandit=bb.gallery.measurements.bandit(["A", "B"]),
        )
    assert offered(asked.value) == [{"trials": False}]


def test_nested_and_binary_columns_are_passed_over(tmp_path):
    log = pd.DataFrame({"arm": list("ABAB"), "y": [1, 0, 0, 1], "tags": [["a"]] * 4, "more": [{"a": 1}] * 4})
    log.assign(user_id=[bytes([255, each]) for each in range(4)]).to_parquet(tmp_path / "log.parquet")
    assert totals(fed(tmp_path / "log.parquet", id="user_id")) == totals(fed(log)) == [[1, 2], [1, 2]]
    assert totals(fed(log.assign(n=[900, 800, 70, 60]), trials="n", cumulative=False)) == [[1, 970], [1, 860]]


@pytest.mark.parametrize(
    "options",
    [
        {"sheet": [1]},
        {"encoding": 3},
        {"where": "a=b"},
        {"mean": "y", "failures": "n"},
        {"arm": ["a", "b"]},
        {"wide": "yes"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(bb.DataError, match=f"{next(iter(options))}="):
        fed("arm,n,y / A,9,1", **options)


@pytest.mark.parametrize(
    "snapshots",
    [
        [(223, 37, 189, 37), (219, 40, 189, 39)],  # It has ended, and one arm loses a few visitors.
        [(1000, 50, 1010, 55), (2000, 98, 990, 55)],  # Only one arm goes on.
    ],
)
def test_two_snapshots_with_a_fall_are_asked_about(snapshots):
    rows = [f"{day},A,{a},{b} / {day},B,{c},{d}" for day, (a, b, c, d) in enumerate(snapshots)]
    with pytest.raises(bb.DataError, match="may be running totals"):
        fed(" / ".join(["day,arm,n,y", *rows]))


def test_parts_that_resemble_a_total_or_each_other_by_chance():
    half = "kind,arm,n,y / x,A,50000,2500 / y,A,30400,1540 / z,A,20100,1010"
    assert totals(fed(half)) == [[5050, 100_500]]
    rng = np.random.default_rng(0)
    log = pd.MultiIndex.from_product([range(14), ["new", "old"], ["A", "B"]], names=["day", "kind", "arm"])
    log = pd.DataFrame({"n": rng.poisson(2000, 56), "y": rng.poisson(100, 56)}, log)
    assert totals(fed(log)) == log.groupby("arm")[["y", "n"]].sum().to_numpy().tolist()


def test_a_few_rows_that_agree_by_chance_do_not_show_dependence():
    with pytest.raises(bb.DataError, match="id=False"):
        fed("user_id,arm,y / 1,A,1 / 1,A,1 / 2,A,0 / 3,A,0 / 4,B,1 / 5,B,0")


def test_running_totals_that_start_again_are_refused():
    rows = [
        f"2026-03-{day + 10},{arm},{1013 * (day % 8 + 1)},{50 * (day % 8 + 1)}"
        for day in range(14)
        for arm in "AB"
    ]
    with pytest.raises(bb.DataError, match="may be running totals") as asked:
        fed(" / ".join(["date,arm,n,y", *rows]))
    assert offered(asked.value) == [{"cumulative": False}]


@pytest.mark.parametrize(
    ("cells", "options", "said"),
    [
        (
            [[1234567890123450000, "A", 1], [1234567890123450000, "B", 0]],
            {"id": "user", "seen": "replace"},
            "lost digits",
        ),
        ([[1, "A", "#REF!"], [2, "B", 1]], {"blank": "zero"}, '"#REF!".*not a finite number'),
        ([[1, "A", "=1+0"], [2, "B", 1]], {"blank": "zero"}, "formula with no value"),
    ],
)
def test_a_workbook_hides_no_fault(tmp_path, cells, options, said):
    book = openpyxl.Workbook()
    for row in [["user", "arm", "y"], *cells]:
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(bb.DataError, match=said):
        fed(tmp_path / "log.xlsx", **options)


def test_a_parquet_folder(tmp_path):
    for arm, values in {"01": [True, False], "02": [90, 3]}.items():
        (tmp_path / f"arm={arm}").mkdir()
        pd.DataFrame({"y": values}).to_parquet(tmp_path / f"arm={arm}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    bandit = bb.gallery.counts.bandit(["01", "02"])
    assert fed(tmp_path, bandit=bandit).history.to_numpy().tolist() == [
        ["01", 1],
        ["01", 0],
        ["02", 90],
        ["02", 3],
    ]
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(bb.DataError, match="Delta Lake"):
        fed(tmp_path, bandit=bandit)


def test_a_file_or_a_sheet_for_each_arm(analyze, tmp_path):
    logs = {
        "A": table("device,Visitors,orders / phone,900,40 / desk,300,9"),
        "B": table("orders,visitors,device / 50,910,phone / 8,310,desk"),
    }
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for arm, log in logs.items():
            log.to_excel(book, sheet_name=arm, index=False)
            log.to_csv(tmp_path / f"{arm}.csv", index=False)
        book.book.create_sheet("Empty")
    paths = [tmp_path / "A.csv", tmp_path / "B.csv"]
    assert offered(analyze(tmp_path / "book.xlsx"))[-1] == {"sheet": "all"}
    for given in (paths, [tmp_path / "book.xlsx", "--sheet", "all"]):
        assert counts(analyze(*given)) == {"A": (49, 1200), "B": (58, 1220)}
    assert totals(fed(paths)) == [[49, 1200], [58, 1220]]
    with pytest.raises(bb.DataError, match="listed twice"):
        fed([*paths, paths[0]])
    for text, said in [
        ("orders,visitors,device\n5,9,desk\n5,x,phone", 'line 3 of "B"'),
        ("y,n\n1,2", "has the columns"),
    ]:
        paths[1].write_text(text)
        with pytest.raises(bb.DataError, match=said):
            fed(paths)


@pytest.mark.parametrize("kind", ["counts", "events"])
def test_files_that_overlap(tmp_path, kind):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"arm": rng.choice(["A", "B"], 3000), "y": rng.binomial(1, 0.2, 3000)})
    if kind == "counts":
        log = (
            log.assign(date="2026-03-1" + (log.index // 300).astype(str), n=1)
            .groupby(["date", "arm"], as_index=False)
            .sum()
        )
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    half = len(log) // 2
    log[:half].to_csv(paths[0], index=False)
    log[half:].to_csv(paths[1], index=False)
    assert totals(fed(paths)) == totals(fed(log))
    log[half * 3 // 5 :].to_csv(paths[1], index=False)
    with pytest.raises(bb.DataError, match='"second"'):
        fed(paths)
    if kind == "counts":
        assert totals(fed(paths, seen="replace")) == totals(fed(log))


@pytest.mark.parametrize(
    ("headers", "options"),
    [
        (["count", "mean", "std"], {}),
        (["users", "avg_spend", "spend_variance"], {}),
        (["users", "m", "s"], {"mean": "m", "sd": "s"}),
        (["users", "m", "v"], {"mean": "m", "variance": "v"}),
    ],
)
def test_means_and_variances_give_the_sums_of_their_events(headers, options):
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"arm": ["A"] * 30 + ["B"], "y": rng.normal(10, 2, 31)})
    spread = "std" if headers[2] in ("std", "s") else "var"
    log = events.groupby("arm")["y"].agg(["count", "mean", spread]).set_axis(headers, axis=1)
    history = fed(log, bandit=bb.gallery.measurements.bandit(["A", "B"]), **options).history
    sums = events.assign(squares=events["y"] ** 2).groupby("arm").sum()
    np.testing.assert_allclose(history[["y", "y_squares"]], sums)


def test_a_rate_with_too_few_digits_is_refused():
    """0.05 stands for 0.045 to 0.055, and the standard error is 0.0002."""
    with pytest.raises(bb.DataError, match="too few digits"):
        fed("arm,n,rate / A,1000013,0.05 / B,999987,0.06", mean="rate")
    assert totals(fed("arm,n,rate / A,1013,0.0503 / B,987,0.0608", mean="rate")) == [[51, 1013], [60, 987]]


def test_every_row_and_column_is_accounted_for():
    log = table(
        "metric,date,device,arm,users,orders,note / buy,2026-03-02,phone,A,90,4,x / buy,2026-03-02,desk,A,30,1,x"
        " / buy,2026-03-02,Total,A,120,5,x / cart,2026-03-02,phone,A,90,9,x"
    )
    assert str(bb.Agent(AB).update_from_log(log, where={"metric": "buy"}, totals="skip")).splitlines() == [
        'Read as counts, with "arm" as the arm, "orders" as the successes, "users" as the trials, "date" as the time, '
        '"metric" as the filter, "device" as the parts that are added up.',
        "Skipped 1 row outside the filter.",
        "Skipped 1 row of totals.",
        'Not used: "note".',
    ]
    with pytest.raises(bb.DataError, match='no value "sell"; it has "buy", "cart"'):
        fed(log, where={"metric": "sell"})


def test_a_label_stays_text_in_the_advice(analyze):
    odd = 'it\'s $(x); "b" (--c). If'
    log = 'metric,arm,n,y / plain,A,900,4 / "it\'s $(x); ""b"" (--c). If",A,900,9'
    asked = analyze(log)
    assert shlex.quote(f"metric={odd}") in asked and json.dumps(odd) in asked
    assert counts(analyze(log, "--where", f"metric={odd}")) == {"A": (9, 900)}


@pytest.mark.ci
@pytest.mark.parametrize("model", ["bernoulli", "counts"])
def test_a_long_log_gives_the_command_what_it_gives_an_agent(analyze, tmp_path, model):
    rng = np.random.default_rng(0)
    size = 140_000
    log = pd.DataFrame(
        {"date": rng.choice(["2026-03-02", "2026-03-03"], size), "arm": rng.choice(["A", "B"], size)}
    )
    log.assign(y=rng.binomial(1, 0.01, size), user_id=range(size)).to_csv(tmp_path / "long.csv", index=False)
    found = analyze(tmp_path / "long.csv", model=model)
    summary = fed(tmp_path / "long.csv", bandit=getattr(bb.gallery, model).bandit(found["arms"])).summary()
    np.testing.assert_allclose([found["pulls"], found["mean"]], summary[["pulls", "mean"]].T)
    read = found["read"]
    assert (found["rows"], read["rows"], read["weight"], read["unused"]) == (
        size,
        "events",
        None,
        ["user_id"],
    )


@pytest.mark.ci
def test_a_long_log_is_still_compared_with_the_model_s_own_pulls(analyze, tmp_path):
    y = np.random.default_rng(0).binomial(1, 0.3, 140_000)
    pd.DataFrame({"arm": ["A", "B"] * 70_000, "y": y}).to_csv(tmp_path / "long.csv", index=False)
    (tmp_path / "model.py").write_text(
        "import numpy as np, pymc as pm, bayesband as bb\n"
        "def bandit(arms):\n"
        "    with pm.Model(coords={'arm': arms}) as model:\n"
        "        p = pm.Beta('p', 1, 1, dims='arm')\n"
        f"        pm.Bernoulli('y', p[pm.Data('i', np.arange(200) % 2)], observed={y[:200].tolist()})\n"
        "    return bb.Bandit(model, index='i')\n"
    )
    assert "observed=" in analyze(tmp_path / "long.csv", model=str(tmp_path / "model.py"))


@pytest.mark.slow
def test_an_ordinary_export_by_day_and_device_is_seldom_asked_about():
    """The test of even shares has the level 1%, and the days' counts rise throughout far less often."""
    rng = np.random.default_rng(0)
    cells = {
        "date": pd.date_range("2026-03-02", periods=7),
        "device": ["phone", "desk", "tablet"],
        "arm": ["A", "B"],
    }
    log = pd.MultiIndex.from_product(cells.values(), names=list(cells)).to_frame(index=False)
    asked = 0
    for _ in range(300):
        visitors = rng.poisson(log["device"].map({"phone": 500, "desk": 300, "tablet": 200}))
        try:
            fed(
                log.assign(
                    visitors=visitors,
                    orders=rng.binomial(visitors, np.where(log["device"] == "desk", 0.08, 0.04)),
                )
            )
        except bb.DataError:
            asked += 1
    assert asked <= scipy.stats.binom.ppf(0.99, 300, 0.01)
