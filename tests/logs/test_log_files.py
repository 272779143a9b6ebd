"""Logs as people save them give the clean file's result, or an error that names the cause."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from advice import offered

import bayesband as bb
from bayesband.errors import DataError
from bayesband.logs import reader
from bayesband.logs.needs import Needs
from bayesband.logs.options import LogOptions
from bayesband.logs.questions import offering
from bayesband.logs.running_totals import with_late_conversions
from bayesband.model.bandit import problem_of

LOGS = Path(__file__).parents[1] / "logs" / "files"
HEADLINES = {"A": (68, 2629), "B": (63, 2661), "C": (49, 2539), "D": (39, 2551)}


@functools.cache
def problem(model):
    return problem_of(getattr(bb.gallery, model).bandit(["A", "B"]))


def read_log(source, model="bernoulli", hint="y", contexts=(), numbers=(), **options):
    """As the commands do, before a model has checked the outcomes."""
    needs = Needs(problem(model))
    needs.arms = ()
    needs.outcomes, needs.labels, needs.sizes = [hint], dict.fromkeys(contexts, ()), dict(numbers)
    table = reader.opener(source, [hint, *LogOptions(**options).columns()])

    def read(options):
        log = reader.read_log(table(options), options, needs)
        if log.schema.has_trials:
            with_late_conversions(log)
        return log

    try:
        with offering(read, LogOptions(**options)):
            return read(LogOptions(**options))
    except DataError as error:
        for more in offered(error):
            try:
                read(LogOptions(**options | more))
            except DataError as further:
                pytest.fail(f"{more} was offered, and gives: {further}")
        raise


def outcomes(log):
    return log.numbers(*log.schema.outcomes)


def sums(log):
    """Each arm's sum of outcomes and number of pulls."""
    values, pulls = outcomes(log), log.pulls
    rows = {arm: log.arms.codes == code for code, arm in enumerate(log.arms.categories)}
    return {arm: (values[mask].sum(), pulls[mask].sum()) for arm, mask in rows.items()}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_log(path, **options)

    return read


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("counts.csv", {}, HEADLINES),
        ("counts-semicolon-bom.csv", {}, HEADLINES),
        ("counts-title-thousands.csv", {}, HEADLINES),
        ("counts-by-day.tsv", {}, HEADLINES),
        ("counts-total-row.csv", {"totals": "skip"}, HEADLINES),
        ("counts-total-row.csv", {"totals": "keep"}, {**HEADLINES, "Total": (219, 10380)}),
        (
            "counts-swapped.csv",
            {"trials": "clicks", "outcome": "impressions"},
            {"A": (68, 2629), "B": (63, 2661)},
        ),
        ("events-booleans.csv", {}, {"NA": (2, 3), "EU": (1, 2)}),
        ("events-decimal-comma.csv", {}, {"01": (3.5, 2), "1": (0.5, 2)}),
        ("events-blank.csv", {"blank": "skip"}, {"A": (1, 2), "B": (1, 1)}),
    ],
)
def test_samples(name, options, expected):
    assert list(sums(read_log(LOGS / name, **options)).items()) == list(expected.items())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("counts-total-row.csv", 'line 6.*"Total".*totals="skip"'),
        ("counts-swapped.csv", "line 2.*more successes than trials"),
        ("events-blank.csv", '"y" is blank on line 3.*blank="skip"'),
        ("absent.csv", "No such file"),
        ("absent.parquet", "No such file"),
        (".", "is a directory"),
    ],
)
def test_refused_paths(name, message):
    with pytest.raises(DataError, match=message):
        read_log(LOGS / name)


@pytest.mark.parametrize(
    "text",
    [
        "arm|n|y\nA|2629|68\nB|900|7",
        "sep=;\r\narm;n;y\r\nA;2.629;68\r\nB;900;7\r\n",
        "arm,n,y\rA,2629,68\rB,900,7\r",
        "arm\tn\ty\nA\t2,629\t68\nB\t900\t7\n",
        "arm;n;y\nA;2 629;68\nB;900;7\n",
        "arm;n;y\nA;2\u00a0629,0;68\nB;900,0;7\n",
        "arm;n;y\nA;2'629;68\nB;9e2;7.0\n",
        "arm,n,y,,\nA,2629,68,,\n\n  \nB,900,7\n,,,,\n",
        "arm,n,y\nA,2629,68,\nB,900,7,\n",
        "# one, two, three, four\narm,n,y\n# a, b, c, d\nA,2629,68\n# a, b, c\n#note\nB,900,7\n",
        "Report, March\nRows,2\n\narm;n;y\nA;2629;68\nB;900;7\n",
        "arm,n,y\nA,2629,68\n\ufeffArm,N,Y\nB,900,7\n",
        ' Variant Name , "Unique Visitors",CONVERSIONS,rate\n A , "2,629",68,2.6%\nB,900,7,0.8%\n',
        ",date,page,n_trials,sales\n0,2024-01-01,A,2629,68\n1,2024-01-01,B,900,7\n",
        ",n,y\nA,2629,68\nB,900,7\n",
        "arm,n,y,note\nA,2629,68,\nB,900,7,a;b|c\n",
    ],
)
def test_variations(read, text):
    assert sums(read(text)) == {"A": (68, 2629), "B": (7, 900)}


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("arm,y\nA,Yes\nB,no\nA,1\n", {}, [1, 0, 1]),
        ("arm,y\nA,1.234\n", {}, [1.234]),
        ('arm,y\nA,"1,234"\nA,"0,5"\n', {}, [1.234, 0.5]),
        ("arm;y\nA;1.234\nA;−2,5\n", {}, [1234, -2.5]),
        ("arm;y\nA;1.234\nA;1.234.567\n", {}, [1234, 1234567]),
        ("arm;y\nA;1,234\n", {"decimal": ","}, [1.234]),
        ("arm;y\nA;1,234\n", {"decimal": "."}, [1234]),
        ("arm;n;y\nA;12.345;1.234\n", {}, [1234]),
        ("colour,y\n#fff,1\n#000,0\n", {}, [1, 0]),
        ("who,gain\ntreatment,1\ncontrol,0\n", {}, [1, 0]),
        ("arm,y,age\nA,1,30\nA,0,41\n", {}, [1, 0]),
        ("arm,y,age\nA,3,30\nA,0,41\n", {"outcome": "y", "model": "counts"}, [3, 0]),
        ("arm,y\nA,1\nB,2\nC,3\n", {}, [1, 2, 3]),
        ("arm,y\nall,1\nsum,0\nsum,1\nall,0\n", {}, [1, 0, 1, 0]),
        ("day,arm,n,y\n1,A,9,1\n1,B,9,1\n2,A,18,2\n", {}, [1, 1, 2]),
        ("arm,n,y\nA,9,1\nB,8,2\n,17,3\n", {"totals": "skip"}, [1, 2]),
        ("arm,clicks,Sold\nA,1,0\n", {"hint": "sold"}, [0]),
        ("arm,n,y\n", {}, []),
        ("page,gain", {}, []),
    ],
)
def test_outcomes(read, text, options, values):
    found = outcomes(read(text, **options))
    assert found.dtype == np.float64
    assert found.tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arm;y\nA;2\nB;1,234\n", '"1,234".*line 3.*decimal='),
        ("arm\ty\nA\t1.234\n", '"1.234".*line 2.*decimal='),
        ("arm;n;y\nA;2.000;1\n", '"2.000".*line 2.*decimal='),
        ("arm;y\nA;1.5\nB;2,5\n", '"2,5".*line 3.*one mark'),
        *[(f"arm,y\nA,1\nB,{cell}\n", f'"{cell}".*line 3') for cell in ("NaN", "inf", "1e999", "n/a", "5%")],
        ("arm,y\nA,1\n,0\n", '"arm" is blank on line 3'),
        ("arm,n,y\nA,,3\n", '"n" is blank on line 2'),
        ("arm,n,y\nA,9,-1\n", "-1.*line 2.*not a count"),
        ("arm,n,y\nA,9.5,1\n", "9.5.*line 2.*not a count"),
        ("arm,y\nA,1,5\nB,0\n", "line 2.*2 cells"),
        ("arm,y\nA,1\nB,0,5\n", "line 3.*2 cells"),
        ("arm,y,note\nA,1,x\nB,0\n", "line 3.*3 cells"),
        ('arm,y\nA,1\n"B,0\nA,1\n', "line 3 is never closed"),
        ("arm,n,y\nAll,17,3\nA,9,1\nB,8,2\n", "line 2.*total"),
        ("arm,n,y\nA,9,1\nB,8,2\nBoth,17,3\n", "line 4.*total"),
        ("day,arm,n,y\n1,A,9,1\n2,A,8,2\nTotal,A,17,3\n", "line 4.*total"),
        ("arm,y\nA,1\nB,1\nTotal,2\n", "line 4.*total"),
        ("arm,y\nBlue,1\nblue,0\n", r'"Blue" \(line 2\) and "blue" \(line 3\)'),
        ("arm,foo,bar\nA,9,1\n", '(?s)"arm", "foo", "bar".*--outcome bar --trials foo'),
        ("arm,visitors,impressions,y\nA,5,9,1\n", "--trials visitors.*--trials impressions"),
        ("arm,seen,clicks\nA,90,3\nA,80,2\n", 'trials="seen"'),
        ("arm,clicks\nA,68\nB,63\n", "no column gives the trials"),
        ("arm,y,y\nA,1,0\n", 'several columns named "y"'),
        ("A,1\nB,0\n", "no header"),
        ("\n", "is empty"),
        ("arm,y\né,1\n".encode("latin-1"), "not UTF-8"),
        ("arm,y\nA,1\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_refused_text(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_lines_count_everything_in_the_file(read):
    log = read('Title\n\narm,y\nB,\n"two\nlines",1\n\n# note\nB,0\n', blank="skip")
    assert (list(log.table.frame.index), list(log.arms.categories)) == ([5, 9], ["two\nlines", "B"])
    assert log.schema.skipped == {"with a blank cell": 1}


@pytest.mark.parametrize("names", ["x[0],x[1]", "x_0,x_1", "X0,X1", "x[1],x[2]", "x1,x2"])
def test_contexts(read, names):
    text = f"arm,Group,age,{names},a,b\nA,01,30,1,2,0,5\nB,NA,40,3,4,1,6\n"
    log = read(text, outcome=["A", "b"], contexts=["group"], numbers={"age": 1, "x": 2})
    assert [log.numbers(name).tolist() for name in log.schema.outcomes] == [[0, 1], [5, 6]]
    assert {name: values.tolist() for name, values in log.contexts.items()} == {
        "group": ["01", "NA"],
        "age": [[30], [40]],
        "x": [[1, 2], [3, 4]],
    }
    with pytest.raises(DataError, match='"x" has 3 entries'):
        read(text, outcome="a", numbers={"x": 3})


@pytest.mark.parametrize("arms", [[7, 2, 7], [(1, 2), (0, 1), (1, 2)], pd.Categorical(["b", "A", "b"])])
def test_frames_and_parquet_keep_types(tmp_path, arms):
    frame = pd.DataFrame({"arm": arms, "y": [True, False, True], "x": list(np.eye(3)), "trials": np.nan})
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path / "log.parquet"):
        log = read_log(source, numbers={"x": 3})
        assert list(sums(log).items()) == [(arms[0], (2, 2)), (arms[1], (0, 1))]
        assert (log.schema.rows, log.table.place(2)) == ("events", "row 3")
        np.testing.assert_array_equal(log.contexts["x"], np.eye(3))
    with pytest.raises(DataError, match=r"row 1\) is not 2 numbers"):
        read_log(frame, numbers={"x": 2})


def test_frames():
    frame = pd.DataFrame({"arm": ["A", "B", "A"], "y": [1, 0, 1], "trials": 1})
    assert read_log(frame).schema.rows == "counts"
    assert sums(read_log(frame.groupby("arm").sum())) == {"A": (2, 2), "B": (0, 1)}
    assert len(read_log(frame[:0]).arms) == 0
    gaps = frame.assign(arm=[None, "B", "A"], y=pd.array([1, None, 1]))
    assert read_log(gaps, blank="skip").table.place(0) == "row 3"
    with pytest.raises(DataError, match=r'"inf".*row 2'):
        read_log(frame.assign(y=[0, np.inf, 1]))
    with pytest.raises(DataError, match='no column named "page"'):
        read_log(frame, arm="page")
    with pytest.raises(DataError, match="blank='drop'"):
        read_log(frame, blank="drop")


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}])
def test_continuous_values_are_exact(read, form):
    values = np.random.default_rng(0).normal(size=25_000)
    log = read(pd.DataFrame({"arm": "A", "y": values}).to_csv(**form) + "\n")
    np.testing.assert_array_equal(outcomes(log), values)


@pytest.mark.parametrize("note", ["plain", "two\nlines"])
def test_labels_with_leading_zeros_and_cells_of_two_lines(read, note):
    arms = [f"{number:03}" for number in np.random.default_rng(0).integers(300, size=600)]
    text = pd.DataFrame({"note": note, "arm": arms, "y": range(600)}).to_csv(index=False, lineterminator="\n")
    log = read(text)
    assert (list(log.arms), list(log.arms.categories)) == (arms, list(dict.fromkeys(arms)))
    assert outcomes(log).tolist() == list(range(600))
    assert list(log.table.frame.index) == [2 + row * (1 + note.count("\n")) for row in range(600)]


@pytest.mark.parametrize("untidy", ["", "\n", '"x",A,1\n'])
def test_a_long_column_of_distinct_cells_keeps_its_text(read, untidy):
    ids = [f"{number:06}" for number in range(3000)]
    log = read("user,arm,y\n" + untidy + "".join(f"{id},01,1\n" for id in ids), id="user")
    assert (list(log.table["user"][-3000:]), log.arms[-1]) == (ids, "01")
    assert log.table.place(-1) == f"line {3001 + len(untidy.splitlines())}"
    with pytest.raises(DataError, match=r"line 3002.*3 cells"):
        read("user,arm,y\n" + "".join(f"{id},01,1\n" for id in ids) + "a,b\nc,d,e,f\n")
