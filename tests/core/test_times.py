"""Times as people write them."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesband as bb
from bayesband.core.dates import read_times
from bayesband.core.times import duration_text, read_duration

STAMPS = pd.to_datetime(
    ["2026-02-27 09:05:00", "2026-03-02 00:30:00", "2026-03-13 12:00:00", "2026-03-14 21:45:00"]
)


def read(cells, dayfirst=None):
    return read_times(cells, " (row {})".format, dayfirst)


@pytest.mark.parametrize(
    "clock", ["", " %H:%M", "T%H:%M:%S", " %I:%M %p", ", %I:%M:%S%p", " at %H:%M:%S.000"]
)
@pytest.mark.parametrize(
    "day",
    [
        *(
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%Y.%m.%d",
            "%Y%m%d",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d-%m-%Y",
            "%m/%d/%y",
        ),
        *(
            "%d.%m.%y",
            "%d %b %Y",
            "%d-%b-%y",
            "%B %d, %Y",
            "%A, %B %d, %Y",
            "%a %d/%m/%Y",
            "%d%b%Y",
            "%G-W%V-%u",
        ),
        *("%Y年%m月%d日", "%d. %m. %Y"),
    ],
)
def test_each_spelling_gives_the_same_time(day, clock):
    found = read([stamp.strftime(day + clock) for stamp in STAMPS])
    np.testing.assert_array_equal(found.values, (STAMPS if clock else STAMPS.normalize()).to_numpy())
    assert found.offsets is None


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "2026-03-02T09:00:00Z",
            "2026-03-02 10:00:00+01:00",
            "2026-03-02 09:00:00 UTC",
            "2026-03-02 04:00 -0500",
        ),
        *("20260302T090000Z", "Mon, 02 Mar 2026 09:00:00 GMT", "Mon Mar 02 2026 10:00:00 GMT+0100 (CET)"),
        *(
            "2026-03-02 14:30:00.000+05:30",
            "2026-03-02 11:00:00+02",
            "Mon Mar  2 09:00:00 UTC 2026",
            "2 March 2026 10am UTC+1",
        ),
        *(
            "2026-03-02 10:00 CET",
            "2026-03-02 11:00:00 +0200 CEST",
            "2026-03-02T10:00:00+01:00[Europe/Paris]",
        ),
        "02/Mar/2026:09:00:00 +0000",
        "2026-03-02 04:00:00 Etc/GMT+5",
        "2026-03-02 11:00:00 Etc/GMT-2",
        "2026-03-02 09:00:00 Etc/UTC",
        pd.Timestamp("2026-03-02 10:00", tz="Europe/Paris"),
    ],
)
@pytest.mark.parametrize("copies", [1, 2])
def test_a_zone_gives_the_same_instant(cell, copies):
    assert read([cell] * copies).as_index()[0] == pd.Timestamp("2026-03-02 09:00", tz="UTC")


def test_the_day_is_that_of_the_clock_on_the_wall():
    found = read(["2026-03-28T23:30-05:00", "2026-03-29T00:30+02:00"])
    assert found.local.astype("M8[D]").astype(str).tolist() == ["2026-03-28", "2026-03-29"]
    assert found.values[0] > found.values[1]


def test_one_instant_in_two_zones_keeps_both_days():
    instant = pd.Timestamp("2026-03-02 23:30", tz="UTC")
    found = read(pd.Series([instant, instant.tz_convert("Asia/Tokyo"), pd.NaT], dtype=object))
    assert found.local.astype("M8[D]").astype(str).tolist() == ["2026-03-02", "2026-03-03", "NaT"]


def test_typed_values_and_gaps():
    mixed = [
        datetime.date(2026, 3, 2),
        np.datetime64("2026-03-03"),
        None,
        "4th March 2026",
        pd.Timestamp("2026-03-05"),
    ]
    assert read(mixed).as_index().day.fillna(0).tolist() == [2, 3, 0, 4, 5]
    assert read(pd.period_range("2026-03", periods=2, freq="M")).as_index().month.tolist() == [3, 4]
    assert read(["2026-03", "April 2026"]).as_index().month.tolist() == [3, 4]
    assert read([20260331, None, 20260401]).as_index().day.fillna(0).tolist() == [31, 0, 1]
    for hour in (2026030209, "2026-03-02T09", "2026-03-02 09:00 America/New_York"):
        assert read([hour]).shown() == "2026-03-02 09:00:00"
    np.testing.assert_array_equal(read([3, None, 4.5]).values, [3, np.nan, 4.5])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["02/03/2026", "03/03/2026"], "2 March 2026 or 3 February 2026.*could be swapped"),
        (["13/03/2026", "03/14/2026"], 'row 0.* day first.*"03/14/2026" .row 1. has the month first'),
        (["26-03-13", "26-03-14"], "year first or last"),
        (["2026-03-02T10:00Z", "2026-03-02 11:00"], "mix a time zone with a naive time"),
        (
            [pd.Timestamp("2026-03-02"), pd.Timestamp("2026-03-02", tz="UTC")],
            "mix a time zone with a naive time",
        ),
        (["2026-03-02 10:00 CST", "2026-03-02 11:00 IST"], "different time zones"),
        (["26-Mar-01", "26-Mar-02"], "year first or last"),
        (["2026-03-02 09:00-10:00"], "could be a span of time"),
        (["2 Mar 2026 0930"], "is not a date"),
        (["2026-03-02", "2026-02-30"], '"2026-02-30" .row 1. is not a date'),
        (["2026-03-02", "3026-03-02"], "is not a date"),
        (["2-Mar", "3-Mar"], "a day, a month and a year"),
        (["10:30", "11:30"], "a day, a month and a year"),
        (["Monday"], "is a weekday"),
        (["2026-03-02 25:00"], "not a time of day"),
        (["2026-03-02", 7], "is not a date"),
        ([True, False], "is not a date"),
        ([1.0, np.inf], "infinite .row 1"),
    ],
)
def test_what_is_unclear_is_refused(cells, message):
    with pytest.raises(bb.DataError, match=message):
        read(cells)


def test_the_order_can_be_given():
    assert read(["02/03/2026"], True).shown() == "2026-03-02"
    assert read(["02/03/2026"], False).shown() == "2026-02-03"
    with pytest.raises(bb.DataError, match="with the month first"):
        read(["13/03/2026"], False)


@given(
    st.lists(st.dates(datetime.date(2001, 1, 1), datetime.date(2040, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%m-%d-%y", "%d/%m/%y"]),
)
def test_a_date_is_read_rightly_or_not_at_all(days, form):
    try:
        found = read([day.strftime(form) for day in days]).as_index().date.tolist()
    except bb.DataError as error:
        found = days if "could" in str(error) else error
    assert found == days


@pytest.mark.parametrize(
    ("given", "hours"),
    [
        ("1D", 24),
        ("1d", 24),
        ("7 days", 168),
        ("2 weeks", 336),
        ("W", 168),
        ("90min", 1.5),
        ("1h30m", 1.5),
        ("1 day, 12:00:00", 36),
        ("1W 2d", 216),
        ("P1.5D", 36),
        ("PT1.5H", 1.5),
        ("P1DT30M", 24.5),
        ("900ms", 0.00025),
        (datetime.timedelta(hours=5), 5),
    ],
)
def test_lengths_of_time(given, hours):
    found = read_duration("half_life", given)
    assert found / np.timedelta64(1, "h") == hours
    assert read_duration("half_life", duration_text(found)) == found


@pytest.mark.parametrize("given", [0, -1, np.nan, np.inf, True, "soon", "0D", "-1D", "1M", "", [1]])
def test_a_bad_length_is_refused(given):
    with pytest.raises(bb.BayesbandError, match="half_life="):
        read_duration("half_life", given)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        *((text, "no one length") for text in ["P1M", "P1Y", "P1M2D", "1MS", "1ME", "1M 2D", "1m 2d"]),
        ("1,5D", "comma"),
        *((each, "must be a number") for each in ["1 5D", "1D-2h", "1-2D", "1D 5"]),
    ],
)
def test_a_length_that_pandas_would_misread_is_refused(given, said):
    with pytest.raises(bb.BayesbandError, match=said):
        read_duration("drift_every", given)
