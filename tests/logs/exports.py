"""An experiment whose truth is known, exported in a random shape."""

from typing import NamedTuple

import numpy as np
import pandas as pd

SHAPES = ("events", "counts", "segments", "totals", "running totals", "metrics", "wide")
HEADERS = {
    "arm": ["variant", "arm", "Group", "treatment", "promotion", "page"],
    "trials": ["visitors", "users", "Impressions", "n"],
    "y": ["conversions", "clicks", "orders", "successes"],
    "day": ["date", "day", "Report date"],
    "segment": ["device", "segment", "Kanal", "slice"],
    "metric": ["metric", "goal", "Ziel", "kind"],
}


class Export(NamedTuple):
    """`truth` has each arm's pulls and successes. `meant` has the options that the exporter would agree to."""

    log: pd.DataFrame
    truth: pd.DataFrame
    meant: dict


def experiment(rng, uneven):
    """Counts by day, segment and arm. If `uneven`, the first arm has most of the best segment's visitors."""
    arms = ["control", "new", "other"][: rng.integers(2, 4)]
    days = pd.date_range("2026-03-09", periods=rng.choice([1, 2, 2, 3, 5, 14]))
    segments = ["phone", "desk", "tablet"][: rng.integers(2, 4)]
    cells = pd.MultiIndex.from_product([days, segments, arms], names=["day", "segment", "arm"]).to_frame(
        False
    )

    def effects(name, values):
        return values[pd.factorize(cells[name])[0]]

    traffic = 10 ** rng.uniform(1.7, 3.3) * effects("day", rng.lognormal(0, rng.choice([0, 0.2]), len(days)))
    traffic *= effects("segment", rng.uniform(0.3, 1, 3))
    traffic *= np.where(uneven & ((cells["segment"] == "phone") == (cells["arm"] == "control")), 4, 1)
    rates = (
        rng.uniform(0.02, 0.1)
        * effects("segment", np.array([3, 1, 1.5]))
        * effects("arm", rng.uniform(0.8, 1.2, 3))
    )
    trials = rng.poisson(traffic)
    return cells.assign(trials=trials, y=rng.binomial(trials, rates))


def by(cells, *keys):
    return cells.groupby([*keys, "arm"], sort=False, as_index=False)[["trials", "y"]].sum()


def as_events(cells, rng):
    rows = cells.loc[cells.index.repeat(cells["trials"])]
    rows = rows.assign(y=1 * (rows.groupby(level=0).cumcount() < rows["y"])).drop(columns="trials")
    rows = rows.sample(frac=1, random_state=rng).sort_values("day", kind="stable")
    rows.insert(0, "user_id", np.arange(len(rows)) + 1000)
    form = rng.choice(["plain", "no ids", "sent again", "labels", "funnel", "grouped"])
    if form == "no ids":
        return rows.drop(columns="user_id"), {}
    if form == "sent again":
        again = rows[rows["y"] == 1].sample(frac=rng.choice([0.01, 0.5]), random_state=rng)
        return pd.concat([rows, again]), {"id": "user_id", "seen": rng.choice(["first", "replace"])}
    if form == "grouped":
        rows = rows.groupby(["arm", "y"], as_index=False).size()
        return rows.rename(columns={"y": "converted", "size": "count"}), {"weight": "count"}
    if form == "funnel":
        rows = pd.concat([rows.assign(y=0), rows[rows["y"] == 1]])
    if form != "plain":
        rows = rows.assign(event=np.where(rows["y"], "click", "view")).drop(columns="y")
    return rows.rename(columns={"y": "converted"}), {"outcome": "event", "success": "click"}


def as_counts(cells, rng):
    rows = by(cells, "day") if rng.random() < 0.7 else by(cells)
    if rng.random() < 0.3:
        return rows.assign(failures=rows["trials"] - rows["y"]).drop(columns="trials"), {}
    if "day" in rows and rng.random() < 0.3:  # Two exports, of which the second has the last day again.
        return pd.concat([rows, rows[rows["day"] == rows["day"].max()]]), {"seen": "replace"}
    return rows, {}


def as_segments(cells, rng):
    return cells if rng.random() < 0.6 else by(cells, "segment"), {}


def as_totals(cells, rng):
    """A total may be off by a few, as where a user is in two segments."""
    name = rng.choice(["Total", "All", "Overall", "(all)", "Alle", None])
    days = ["day"] * (rng.random() < 0.5)
    parts, totals = by(cells, *days, "segment"), by(cells, *days).assign(segment=name)
    if name and name != "Alle":
        totals["trials"] += rng.integers(-1, 1, len(totals)) * (totals["trials"] // 300)
    if rng.random() < 0.3:
        parts = by(cells, *days)
        totals = pd.DataFrame({"arm": ["Total"], "trials": cells["trials"].sum(), "y": cells["y"].sum()})
    return pd.concat([parts, totals])[list(parts)], {"totals": "skip"}


def as_running_totals(cells, rng):
    """Earlier snapshots may lack late conversions, or have visitors who were later taken out."""
    rows = cells if rng.random() < 0.3 else by(cells, "day")
    series = [name for name in ("segment", "arm") if name in rows]
    rows = rows.assign(**rows.groupby(series)[["trials", "y"]].cumsum())
    last = rows[rows["day"] == rows["day"].max()]
    rows = rows[rows["day"].isin(rows["day"].unique()[-rng.choice([2, 3, 14]) :])].copy()
    if rng.random() < 0.5:  # The experiment has ended, and the dashboard goes on.
        rows["y"] = rng.binomial(rows["y"], rng.choice([1, 0.9]))
        rows["trials"] += rng.integers(0, 2, len(rows)) * np.minimum(3, rows["trials"] // 50)
        rows = pd.concat([rows, last.assign(day=last["day"] + pd.Timedelta(days=1))])
    return rows, {"cumulative": True}


def as_metrics(cells, rng):
    rows = by(cells, *[["day"], ["segment"], []][rng.integers(3)])
    names = [["Purchase", "Checkout", "Add to cart"], ["Kauf", "Korb"]][rng.integers(2)]
    others = [
        rows.assign(metric=name, y=rows["y"] + rng.binomial(rows["trials"] - rows["y"], 0.05))
        for name in names[1:]
    ]
    return pd.concat([rows.assign(metric=names[0]), *others]), {"where": names[0]}


def as_wide(cells, rng):
    form = rng.choice(["events", "counts", "turned"])
    if form == "events":
        columns = {
            row.arm: pd.Series(rng.permutation(row.trials) < row.y, dtype="Int64")
            for row in by(cells).itertuples()
        }
        return pd.DataFrame(columns), {"wide": True}
    rows = by(cells, "day").rename(columns={"trials": "visitors", "y": "orders"})
    if form == "turned":
        return rows.groupby("arm").sum(numeric_only=True).T.rename_axis("metric").reset_index(), {
            "wide": True
        }
    rows = rows.pivot(index="day", columns="arm")
    header = rng.choice(["{0}_{1}", "{1}_{0}", "{0} ({1})", "{1} {0}"])
    return rows.set_axis([header.format(*each) for each in rows], axis=1).reset_index(), {"wide": True}


def export(shape, seed):
    rng = np.random.default_rng([seed, SHAPES.index(shape)])
    cells = experiment(rng, uneven=shape in ("events", "segments") and rng.random() < 0.25)
    log, meant = globals()[f"as_{shape.replace(' ', '_')}"](cells, rng)
    names = {
        role: str(rng.choice(usual))
        for role, usual in HEADERS.items()
        if role != "metric" or shape == "metrics"
    }
    if "day" in log:
        log["day"] = log["day"].dt.strftime(str(rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"])))
    if rng.random() < 0.3 and shape not in ("events", "wide"):
        log = log[::-1]
    if "where" in meant:
        meant["where"] = {names["metric"]: meant["where"]}
    usual = {"arm": names["arm"], "strata": names["segment"], "time": names["day"], "dayfirst": True}
    return Export(
        log.rename(columns=names), by(cells).set_index("arm"), usual | {"cumulative": False} | meant
    )
