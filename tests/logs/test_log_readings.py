"""Real exports are read as they were meant, or the user is asked which reading is."""

import datetime
import decimal
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pymc as pm
import pytest
import xarray as xr
from advice import offered
from support import beta_arms, normal_arms

import bayesband as bb
from bayesband.cli import main
from bayesband.gallery import bernoulli, counts, gaussian, revenue

pytestmark = pytest.mark.filterwarnings("error::bayesband.DataWarning")
LOGS = Path(__file__).parents[1] / "logs" / "files"
COUNTS = pd.DataFrame({"variant": ["é", "B"], "visitors": [2629, 900], "conversions": [68, 7]})


@pytest.fixture
def command(capsys):
    """Returns the exit status, and standard output or, after a failure, standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        return ended.value.code or 0, err if ended.value.code else out

    return run


@pytest.fixture
def analyze(command):
    def run(model, log, *flags):
        status, text = command("analyze", model, LOGS / log, "--json", *flags)
        return text if status == 2 else json.loads(text)

    return run


def test_sessions_beside_each_user_s_conversion(analyze):
    asked = analyze("bernoulli", "sessions-per-user.csv")
    assert 'trials="sessions" (--trials sessions)' in asked
    assert "--no-trials" in asked
    found = analyze("bernoulli", "sessions-per-user.csv", "--no-trials")
    assert (found["pulls"], found["prob_best"][0]) == ([3, 3], pytest.approx(13 / 14))
    assert analyze("bernoulli", "sessions-per-user.csv", "--trials", "sessions")["pulls"] == [150, 3]


def test_sessions_beside_a_measurement(analyze):
    found = analyze("gaussian", "gaussian-with-sessions.csv", "--outcome", "y")
    assert (found["pulls"], found["read"]["rows"], found["read"]["trials"]) == ([2, 1], "events", None)


def test_grouped_rows(analyze):
    assert 'weight="users" (--weight users)' in analyze("bernoulli", "grouped-rows.csv")
    found = analyze("bernoulli", "grouped-rows.csv", "--weight", "users")
    assert found["mean"] == pytest.approx([31 / 1002, 61 / 1002])
    assert found["prob_best"][1] == pytest.approx(0.9994, abs=5e-5)
    assert (found["read"]["rows"], found["read"]["weight"]) == ("grouped events", "users")


@pytest.mark.ci
def test_a_conversion_is_not_read_as_money(analyze):
    asked = analyze("revenue", "revenue-reads-conversion.csv")
    assert offered(asked) == [{"outcome": "spend"}, {"outcome": "conversion"}]
    assert analyze("revenue", "revenue-reads-conversion.csv", "--outcome", "spend")["read"]["outcome"] == [
        "spend"
    ]


def test_a_blank_that_means_zero(analyze):
    asked = analyze("bernoulli", "blank-means-zero.csv")
    assert "--blank zero" in asked
    assert "its whole row is to go" in asked
    found = analyze("bernoulli", "blank-means-zero.csv", "--blank", "zero")
    assert (found["pulls"], found["prob_best"][1]) == ([2000, 2000], pytest.approx(0.9327, abs=5e-5))


def test_totals_of_counts_are_not_taken_for_single_pulls(analyze):
    assert analyze("counts", "poisson-exposure.csv")["mean"] == pytest.approx([2102 / 1001, 2002 / 901])


@pytest.mark.ci
def test_the_commands_say_what_they_read(command):
    said = (
        'Read as counts, with "headline" as the arm, "clicks" as the successes, "impressions" as the trials.'
    )
    check = (
        "check",
        "bernoulli",
        "--log",
        LOGS / "counts.csv",
        "--runs",
        2,
        "--horizon",
        2,
        "--no-information",
    )
    assert said in command("analyze", "bernoulli", LOGS / "counts.csv")[1]
    assert said in command(*check)[1]
    assert json.loads(command(*check, "--json")[1])["read"]["trials"] == "impressions"
    assert (
        '"segment" as the context segment'
        in command("analyze", "segmented", LOGS / "segment-without-pulls.csv")[1]
    )


@pytest.mark.ci
def test_the_commands_share_the_guard_for_observed_pulls(command, tmp_path):
    model = tmp_path / "model.py"
    model.write_text(
        "import pymc as pm, bayesband as bb\n"
        "def bandit(arms):\n"
        "    with pm.Model(coords={'arm': arms}) as model:\n"
        "        p = pm.Beta('p', 1, 1, dims='arm')\n"
        "        pm.Binomial('y', [2629, 2661, 2539, 2551], p, observed=[68, 63, 49, 39], dims='arm')\n"
        "    return bb.Bandit(model)\n"
    )
    for flags in ([], ["--cumulative"]):
        status, text = command("analyze", model, LOGS / "counts.csv", *flags)
        assert (status, "would count twice" in text, "--seen keep" in text) == (2, True, True)
    assert "5,258" in command("analyze", model, LOGS / "counts.csv", "--seen", "keep")[1]


@pytest.fixture
def history(tmp_path):
    """The history of an agent that has read a log: text, or any other source."""

    def read(log, model=bernoulli, arms=("A", "B"), **options):
        if isinstance(log, str):
            (tmp_path / "log.csv").write_text(log.replace(" / ", "\n"), "utf-8")
            log = tmp_path / "log.csv"
        agent = bb.Agent(model.bandit(list(arms)))
        agent.update_from_log(log, **options)
        return agent.history

    return read


def pulls(history):
    return next((int(history[name].sum()) for name in ("trials", "weight") if name in history), len(history))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("variant,sessions,conversions / A,40,1 / B,50,0", 90),
        ("variant,users,converted / A,40,1 / B,50,0", 90),
        ("day,variant,users,converted / 1,A,40,1 / 1,B,50,0 / 2,A,40,0 / 2,B,50,1", 180),
        ("country,variant,users,converted / FR,A,40,1 / FR,B,50,0 / DE,A,40,0 / DE,B,50,1", 180),
        ("variant,visitors,clicks / A,40,1 / B,50,0 / A,40,0 / B,50,1", 180),
        ("user_id,variant,impressions,clicks / 1,A,4,1 / 2,B,5,0 / 3,A,4,0 / 4,B,5,1", 18),
        ("user_id,variant,sessions,converted / 1,A,4,2 / 2,B,5,0 / 3,A,4,0", 13),
        ("user_id,variant,sessions,converted / 1,A,1,1 / 2,B,1,0 / 3,A,1,0", 3),
        ("ad_id,variant,converted / 7,A,1 / 7,A,0 / 8,B,0", 3),
        ("variant,converted,weight / A,1,70.5 / A,0,81 / B,0,66", 3),
    ],
)
def test_a_log_with_one_plausible_reading_is_read_so(history, text, count):
    assert pulls(history(text)) == count


@pytest.mark.ci
@pytest.mark.parametrize(
    ("model", "text", "options", "count"),
    [
        (bernoulli, "variant,pageviews,clicked / A,3,1 / A,5,1 / A,2,0 / B,4,0", {"trials": False}, 4),
        (bernoulli, "variant,visits,y / A,3,yes / A,5,yes / A,2,no / B,4,no", {"trials": False}, 4),
        (bernoulli, "variant,views,purchases" + " / A,9,1 / B,7,1" * 30, {"trials": False}, 60),
        (bernoulli, "arm,y,n / A,1,30 / A,0,970 / B,0,40", {"weight": "n"}, 1040),
        (bernoulli, "variant,converted,count / A,1,30 / A,0,970 / B,1,6 / B,0,94", {"weight": "count"}, 1100),
        (
            bernoulli,
            "day,arm,converted,users / 1,A,1,3 / 1,A,0,97 / 2,A,1,4 / 2,A,0,90 / 1,B,0,6",
            {"weight": "users"},
            200,
        ),
        (counts, "arm,y,users / A,0,50 / A,1,30 / A,2,9 / B,0,11", {"weight": "users"}, 100),
        (counts, "arm,y,frequency / A,0,50 / A,1,30 / A,2,0 / B,0,20", {"weight": "frequency"}, 100),
        (gaussian, "arm,n,y / A,500,0.2 / B,400,0.3", {"trials": False}, 2),
        (revenue, "arm,orders,value / A,2,30 / A,0,0 / B,1,9.5", {"outcome": "value"}, 3),
        (revenue, "arm,converted,basket / A,1,30 / A,0,0 / B,1,9.5", {"outcome": "basket"}, 3),
    ],
)
def test_a_log_with_two_readings_is_refused_with_the_option_that_reads_it(
    history, model, text, options, count
):
    [(option, value)] = options.items()
    with pytest.raises(bb.DataError, match=f"{option}={value if value is False else f'{chr(34)}{value}'}"):
        history(text, model)
    assert pulls(history(text, model, **options)) == count


def test_weights_give_what_their_events_give(history):
    grouped = history("arm,y,k / A,0.5,3 / B,2,0 / B,-1,2", gaussian, weight="k")
    grouped = grouped.loc[grouped.index.repeat(grouped.pop("weight"))].reset_index(drop=True)
    pd.testing.assert_frame_equal(grouped, history("arm,y / A,.5 / A,.5 / A,.5 / B,-1 / B,-1", gaussian))
    for text, error, cause in [
        ("arm,y,k / A,1,2.5", bb.DataError, "not a count"),
        ("arm,y,k / A,1,1e16", bb.LimitError, "largest count"),
        ("arm,y,k / A,1,3 / B,2,4 / Total,,7", bb.DataError, "total"),
    ]:
        with pytest.raises(error, match=cause):
            history(text, gaussian, weight="k")


@pytest.mark.ci
@pytest.mark.parametrize("cell", ["N/A", "NA", "null", "NULL", "NaN", "#N/A", "--", "-", "None", "\\N"])
def test_the_usual_spellings_of_a_missing_number_are_blank(history, cell):
    text = f"arm,outcome / NA,1 / NA,{cell} / B,{cell} / B,{cell} / B,1"
    with pytest.raises(bb.DataError, match="is blank"):
        history(text, arms=["NA", "B"])
    assert history(text, arms=["NA", "B"], blank="skip")["y"].tolist() == [1, 1]
    assert history(text, arms=["NA", "B"], blank="zero")["y"].tolist() == [1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("cell", "unit"), [("$12.50", r"\$"), ("12.50 €", "€"), ("USD 12", "USD"), ("5%", "%")]
)
@pytest.mark.parametrize("header", ["y", "takings"])
def test_a_unit_is_named(history, cell, unit, header):
    with pytest.raises(bb.DataError, match=f'has the unit "{unit}"'):
        history(f"arm,{header} / A,{cell}", gaussian)


@pytest.mark.parametrize(
    "twin", ["New  page", "Ｎew page", "New page.", "New\u200b page", "New pаge", "new page"]
)
def test_labels_that_look_alike(history, twin):
    with pytest.warns(bb.DataWarning, match="look alike"):
        history(pd.DataFrame({"arm": ["New page", twin], "y": 1}), arms=["New page", twin])


def test_labels_that_differ_on_purpose(history):
    arms = ["A+", "A-", "Buy", "Buy!", "1", "-1", "01", "1.5", "15", "нет", "het"]
    assert len(history(pd.DataFrame({"arm": arms, "y": 1}), arms=arms)) == len(arms)


def test_a_warning_comes_before_any_change_and_is_saved_with_the_agent(history, tmp_path):
    agent, log = bb.Agent(bernoulli.bandit(["A", "B"]), seed=0), LOGS / "one-user-repeats.csv"
    with pytest.raises(bb.DataWarning):
        agent.update_from_log(log, id=False)
    assert agent.history.empty
    with pytest.warns(bb.DataWarning, match='"user_id" repeats'):
        agent.update_from_log(log, id=False)
    agent.save(tmp_path / "agent.nc")
    loaded = bb.Agent.load(tmp_path / "agent.nc", agent.bandit, seed=0)
    assert "repeats" in agent.should_stop(bb.StoppingRule(prob_best=0.95)).warnings[0]
    with pytest.warns(bb.DataWarning, match='"user_id" repeats'):
        assert "repeats" in loaded.should_stop(bb.StoppingRule(prob_best=0.95)).reason
    with pytest.warns(bb.DataWarning, match="no rows"):
        history("arm,y")


def test_typed_cells_stay_typed(history, tmp_path):
    ids, path = [2**53, 2**53 + 1], tmp_path / "log.parquet"
    amounts = pyarrow.array([decimal.Decimal("1.125"), decimal.Decimal("1.500"), None])
    pyarrow.parquet.write_table(pyarrow.table({"arm": [*ids, None], "y": amounts}), path)
    frame = pd.DataFrame({"arm": ids, "y": pd.Categorical([1.125, 1.5])})
    mixed = frame.assign(y=np.array([1.125, "1,5"], object))
    for log in (path, frame, mixed, pd.read_parquet(path, dtype_backend="pyarrow")):
        found = history(log, gaussian, ids, blank="skip", decimal=",")
        assert (found["arm"].tolist(), found["y"].tolist()) == (ids, [1.125, 1.5])


def test_other_kinds_of_file(history, tmp_path):
    text = COUNTS.to_csv(index=False)
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(text.encode()))
    COUNTS.to_parquet(tmp_path / "folder", partition_cols=["variant"])
    COUNTS.to_excel(tmp_path / "one.xlsx", index=False)
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        pd.DataFrame([["Notes", "none"]]).to_excel(book, sheet_name="About")
        pd.DataFrame([["Weekly report"]]).to_excel(book, sheet_name="Data", index=False, header=False)
        COUNTS.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    sources = {"log.csv.gz": {}, "folder": {}, "one.xlsx": {}, "two.xlsx": {"sheet": "data"}}
    for encoding in ("cp1252", "utf-16"):
        (tmp_path / f"{encoding}.csv").write_text(text, encoding)
        sources[f"{encoding}.csv"] = {"encoding": encoding}
    for name, options in sources.items():
        found = history(tmp_path / name, arms="éB", **options).sort_values("trials")
        assert found.to_numpy().tolist() == [["B", 900, 7], ["é", 2629, 68]], name

    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(text.encode())[:-9])
    (tmp_path / "text.xlsx").write_text(text, "utf-8")
    for name, options, cause in [
        ("two.xlsx", {}, '"About", "Data".*sheet="Data"'),
        ("two.xlsx", {"sheet": "Sheet1"}, "no sheet"),
        ("cp1252.csv", {}, "not UTF-8.*encoding="),
        ("utf-16.csv", {}, "not UTF-8.*encoding="),
        ("cp1252.csv", {"encoding": "windows"}, "no encoding"),
        ("cut.csv.gz", {}, "cannot read"),
        ("text.xlsx", {}, "not an Excel workbook"),
        ("x" * 300, {}, "cannot read"),
    ]:
        with pytest.raises(bb.DataError, match=cause):
            history(tmp_path / name, arms="éB", **options)


LABELS = {
    "numbers": [1, 2.5, 5],
    "tuples": [("red", 1), ("red", 2)],
    "mixed": [1, "control"],
    "times": list(pd.date_range("2026-01-05", periods=2)),
    "dates": [datetime.date(2026, 1, 5), datetime.date(2026, 1, 6)],
}


@pytest.mark.ci
@pytest.mark.parametrize("kind", LABELS)
def test_any_labels_are_saved_and_read_back(kind, tmp_path):
    labels = LABELS[kind]
    agent = bb.Agent(beta_arms(len(labels), labels=labels), seed=0)
    for label in labels:
        agent.update(label, 1)
    agent.save(tmp_path / "agent.nc")
    assert bb.Agent.load(tmp_path / "agent.nc", agent.bandit, seed=0).history.equals(agent.history)

    for written in (agent.history, agent.history.infer_objects()):
        written.to_csv(tmp_path / "log.csv")
        again = bb.Agent(agent.bandit)
        again.update_from_log(tmp_path / "log.csv")
        assert again.history.equals(agent.history)

    agent.to_inference_data(log_likelihood=True).to_netcdf(str(tmp_path / "draws.nc"), engine="h5netcdf")
    draws = xr.load_dataset(tmp_path / "draws.nc", group="posterior", engine="h5netcdf")
    assert list(bb.estimate_information(draws, agent.bandit)["arm"].values) == labels


def test_numeric_labels_can_be_stored_with_the_information(tmp_path):
    with pm.Model(coords={"arm": LABELS["numbers"]}) as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
    bb.Agent(bb.Bandit(model)).information().to_netcdf(tmp_path / "found.nc", engine="h5netcdf")
    assert xr.load_dataset(tmp_path / "found.nc")["arm"].values.tolist() == LABELS["numbers"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: bb.Agent(beta_arms(2)).update(0, 1, trials=1e30),
        lambda: bb.Agent(beta_arms(2)).update_from_log(pd.DataFrame({"arm": [0], "y": 1, "trials": 1e30})),
        lambda: bb.simulate(normal_arms([0, 0]), 10**30, 1, record=10),
        lambda: bb.simulate(normal_arms([0, 0]), 10, 1, batch_size=10**20),
        lambda: bb.simulate(normal_arms([0, 0]), 10, 1, delay=10**20),
    ],
)
def test_a_count_past_the_limit_is_refused(call):
    with pytest.raises(bb.LimitError, match="past the largest count"):
        call()


def test_rare_counts_beside_an_unknown_header_are_questioned():
    days = ["2026-02-01", "2026-02-01", "2026-02-02", "2026-02-02"]
    log = pd.DataFrame(
        {"date": days, "arm": list("ABAB"), "Besucher": [100, 200, 90, 190], "orders": [1, 0, 1, 1]}
    )
    with pytest.raises(bb.DataError, match='trials="Besucher"'):
        bb.Agent(bb.gallery.bernoulli.bandit(["A", "B"])).update_from_log(log, time="date")
