"""Exports that restate earlier days, or give rates as percentages."""

import pandas as pd
import pytest
from support import beta_arms

import bayesband as bb

RESTATED = pd.DataFrame(
    [
        ("2026-03-03", "A", 950, 38, "2026-03-05"),
        ("2026-03-03", "B", 955, 54, "2026-03-05"),
        ("2026-03-04", "A", 801, 30, "2026-03-05"),
        ("2026-03-04", "B", 802, 36, "2026-03-05"),
        ("2026-03-02", "A", 1003, 40, "2026-03-04"),
        ("2026-03-02", "B", 1004, 55, "2026-03-04"),
        ("2026-03-03", "A", 601, 35, "2026-03-04"),
        ("2026-03-03", "B", 602, 50, "2026-03-04"),
    ],
    columns=["date", "variant", "visitors", "conversions", "loaded"],
)
LATEST = RESTATED[:6].drop(columns="loaded").sort_values("date")


def new_agent():
    return bb.Agent(beta_arms(2, labels=["A", "B"]), seed=0)


def pulls(agent):
    return agent.summary()["pulls"].tolist()


def test_the_latest_export_of_a_day_counts_once():
    agent = new_agent()
    with pytest.raises(bb.DataError, match=r'(?s)only "loaded" tells.*time="date", seen="replace"'):
        agent.update_from_log(RESTATED)
    agent.update_from_log(RESTATED, time="date", seen="replace")
    assert pulls(agent) == [2754, 2761]


def test_a_third_column_of_dates_changes_nothing():
    with pytest.raises(bb.DataError, match='time="date", seen="replace"'):
        new_agent().update_from_log(RESTATED.assign(copied=RESTATED["loaded"]))


def test_one_device_s_rows_do_not_replace_the_whole_day():
    agent = new_agent()
    agent.update_from_log(LATEST)
    phones = LATEST[:2].assign(visitors=[612, 598], conversions=[21, 30], device="phone")
    for options in ({}, {"strata": False}):
        with pytest.raises(bb.DataError, match="1,004 pulls with only 598"):
            agent.update_from_log(phones, seen="replace", **options)
    assert pulls(agent) == [2754, 2761]


@pytest.mark.parametrize("options", [{}, {"where": {"device": "phone"}}])
def test_nor_do_those_of_a_device_with_most_of_the_day(options):
    agent = new_agent()
    agent.update_from_log(LATEST)
    phones = LATEST[:2].assign(visitors=[903, 894], device="phone")
    with pytest.raises(bb.DataError, match=r'"device" holds one label.*strata=False'):
        agent.update_from_log(phones, seen="replace", **options)
    agent.update_from_log(phones.assign(visitors=[1013, 1024]), seen="replace", **options)
    assert pulls(agent) == [2764, 2781]


def test_one_short_row_is_found_among_whole_ones():
    agent = new_agent()
    agent.update_from_log(LATEST)
    short = LATEST.replace({"visitors": {801: 401}})
    with pytest.raises(bb.DataError, match="801 pulls with only 401"):
        agent.update_from_log(short, seen="replace")
    agent.update_from_log(short, seen="replace", strata=False)
    assert pulls(agent) == [2354, 2761]


def test_a_few_bots_may_be_taken_out_of_a_small_row():
    agent = new_agent()
    for visitors in (45, 32):
        agent.update_from_log(LATEST.replace({"visitors": {801: visitors}}), seen="replace")
    assert pulls(agent) == [1985, 2761]
    with pytest.raises(bb.DataError, match="32 pulls with only 15"):
        agent.update_from_log(LATEST[4:5].assign(visitors=15, conversions=3), seen="replace")


def files(folder, *logs):
    for number, log in enumerate(logs):
        log.to_csv(folder / f"export{number}.csv", index=False)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("seen", ["error", "replace", "skip"])
def test_files_with_other_counts_for_the_same_days_are_asked_about(seen, tmp_path):
    paths = files(tmp_path, LATEST.assign(visitors=LATEST["visitors"] // 2), LATEST)
    agent = new_agent()
    with pytest.raises(bb.DataError, match=r"different counts for one arm and time.*strata=False"):
        agent.update_from_log(paths, seen=seen)
    agent.update_from_log(paths, seen=seen, strata=False)
    assert pulls(agent) == [2754 + 1376, 2761 + 1380]


def test_a_short_row_of_a_later_file_does_not_replace_its_day(tmp_path):
    paths = files(tmp_path, LATEST, LATEST[2:4].assign(visitors=[412, 398]))
    agent = new_agent()
    with pytest.raises(bb.DataError, match=r'955 pulls with only 398 \(line 3 of "export1"'):
        agent.update_from_log(paths, seen="replace")
    agent.update_from_log(paths, seen="replace", strata=False)
    assert pulls(agent) == [2216, 2204]


def test_a_second_date_may_divide_a_day_into_parts():
    agent = new_agent()
    agent.update_from_log(RESTATED, time="date", seen="keep")
    assert pulls(agent) == [3355, 3363]


def test_stacked_exports_under_a_label_are_not_added_up():
    stacked = pd.concat([LATEST[:2].assign(source="monday.csv"), LATEST.assign(source="friday.csv")])
    with pytest.raises(bb.DataError, match=r'where=\{"source": "friday.csv"\}'):
        new_agent().update_from_log(stacked)


@pytest.mark.parametrize(("rows", "hour"), [(6, "23:59:59"), (6, "12:00"), (2, "23:59:59")])
def test_a_day_that_is_given_an_hour_is_the_same_day(rows, hour):
    agent = new_agent()
    agent.update_from_log(LATEST[:2])
    stamped = LATEST[:rows].assign(date=lambda log: log["date"] + f" {hour}")
    with pytest.raises(bb.DataError, match="already has counts"):
        agent.update_from_log(stamped, cumulative=False)
    agent.update_from_log(stamped, seen="replace", cumulative=False)
    assert pulls(agent) == stamped.groupby("variant")["visitors"].sum().tolist()


def test_the_hour_after_midnight_is_new():
    agent = new_agent()
    for hour in ("00:00", "01:00"):
        agent.update_from_log(LATEST[:2].assign(date=f"2026-03-02 {hour}"))
    assert pulls(agent) == [2006, 2008]


@pytest.mark.parametrize("header", ["Conversion %", "% converted", "Conversion pct", "Conversion rate (%)"])
def test_percentages_are_not_counts(header):
    log = pd.DataFrame({"variant": ["A", "B"], "visitors": [1000, 2000], header: [12, 15]})
    agent = new_agent()
    for options in ({}, {"outcome": header}):
        with pytest.raises(bb.DataError, match="looks like a mean"):
            agent.update_from_log(log, **options)
    agent.update_from_log(log, mean=header)
    assert agent.history["y"].tolist() == [120, 300]


@pytest.mark.parametrize("options", [{}, {"mean": "rate (%)"}])
def test_percentages_that_may_be_fractions_are_refused(options):
    log = pd.DataFrame({"variant": ["A", "B"], "visitors": [10_000, 10_000], "rate (%)": [0.52, 0.57]})
    with pytest.raises(bb.DataError, match="never over 1"):
        new_agent().update_from_log(log, **options)
