"""The usual headers and labels. Each is matched as lower-case words, so "visitorID" is "visitor id"."""

import re

import pandas as pd

_SUCCESSES = "clicks|conversions|successes|wins|purchases|orders|signups|opens"
_SUCCESS = f"{_SUCCESSES}|click(ed)?|conversion|converted|success"
_ARM = "arms?|variants?|variation|headline|group|treatment|action|version|condition|option|bucket"
_TRIALS = (
    "trials|impressions|visitors|visits|n|views|pageviews|users|sessions|pulls|attempts|exposures|sent|sends|shown"
    "|samples|sample size"
)
_DATE = "day|date|datetime|timestamp|week|month|year|round|step|at"
_PERSON = "user|visitor|customer|client|member|subscriber|person|participant|subject|patient|player|account"
_EVENT = "session|event|visit|order|transaction|request|impression|cookie|device|anon(ymous)?|distinct|lead"
_PERCENT = "percent|percentage|pct"
_STAGE = "(funnel|retention).*"
_SUFFIX = "( (name|id|type|key|label|category|group|code))?"

_WHOLE = {
    "arm": _ARM,
    # These serve only where none of the above does.
    "other arm": "promo(tion)?|offer|creative|intervention|treated|trt|recipe|experience|assignment|a ?b"
    f"|(exp|experiment|a ?b|treatment|study|assigned) ({_ARM})",
    "item": "item|edge|product|link|road",
    "control": "control|baseline",
    "trials": _TRIALS,
    "outcome": f"{_SUCCESS}|rewards?|outcomes?|y|response|result|yes",
    "failures": f"fail(ures?|s|ed)|losses|misses|no|(no|non|not|un|did not) ?({_SUCCESS}|convert)",
    "size": "count .*|(row |group |user |event |n )?(count|cnt|freq(uency)?|weight|size|rows|records|total|num(ber)?)",
    "flag": "(is|has|did) .*|.*(converted|clicked|purchased|bought|retained|opened|subscribed|signed up)",
    "time": f"(.* )?({_DATE}|time|hour|period|batch|weekday|snapshot|as of)|t|ts",
    "plain date": "((event|visit|session|exposure|assignment|report) )?(day|date(time)?|time(stamp)?|ts|week|month)",
    "hour": "hour( of day)?|time( of day)?",
    # "Load time" may well be an outcome, so some words for a time count only when they stand alone.
    "bookkeeping": rf"(?!count )(.* )?({_DATE}|id|uuid|index)|"
    r"time|hour|t|ts|trial|row|user|period|batch|no|nr|unnamed \d+|",
    "id": f"(?!count )(.* )?({_PERSON}|{_EVENT}|contact) ?(pseudo )?(id|uuid|key|hash)|{_PERSON}|u?u?id|e ?mail|cookie",
    "probability": "((action|choice|assignment|selection) )?(probability|prob|propensity( score)?|pscore)",
    "round": "(round|trip|session|request|impression|query|slate|list|page ?view|episode|step|t)( (id|no|number))?",
    "chosen": "(is |was )?(chosen|played|pulled|selected)",
    "position": "position|rank|slot|pos",
    # Columns whose labels divide the pulls, and those whose labels seldom do.
    "segment": "(.* )?(segment|stratum|device|platform|browser|os|country|region|city|state|market|language|locale"
    f"|channel|source|medium|gender|sex|age|cohort|site|clinic|cent(er|re)|store|mobile){_SUFFIX}",
    "metric": f"(.* )?(metric|goal|kpi|measure|event|experiment|test|study|window|dimension){_SUFFIX}|{_STAGE}",
    # Labels in a column.
    "a success": f"{_SUCCESS}|convert|purchased?|bought|buy|order(ed)?|won|win|sign(ed)? ?up|open(ed)?|subscribed?",
    "a metric": rf"{_SUCCESS}|purchase|checkout|(add to )?cart|sign ?up|revenue|(exp|experiment|test) ?\d+",
    "a time": r".*\d.*|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*|\w*day|first|interim|final|latest",
}
_WORDS = {
    "trials": _TRIALS,
    "successes": _SUCCESSES,
    "all pulls": rf"{_TRIALS}|impression|view|count|size|total|all|reach|recipients|deliver\w+",
    "success": _SUCCESS,
    "activity": "sessions|visits|views|pageviews|attempts",  # One person may have any number of these.
    "amount": "revenue|spend|spent|amount|sales|value|price|profit|gmv|income",
    "total": f"sum|total|revenue|sales|spend|gmv|profit|income|{_SUCCESSES}",
    "conversions": f"{_SUCCESSES}|transactions|buyers|purchasers|payers|converters|converted|nonzeros?",
    "squares": "sq|sqr|sqrs|squares?|squared|sumsq|ssq?|pow ?2",
    "variance": "var|variance",
    "sd": "(std|stdev|stddev|sd|deviation)(?! err)",
    "quantile": r"median|p\d\d|percentile|quantile|max|se|sem|std err(or)?|min$|^\d\d$",
    "mean": f"mean|avg|average|per|rate|arpu|aov|ctr|{_PERCENT}",
    "percent": _PERCENT,
    "mean order": "aov|order|basket|buyer|payer|purchase",
    "sum": "sum|total",
    "log": "(sum)?(log|logs|ln)",
    "cumulative": r"cum(ul\w*)?|running|to date",
}
TOTAL = r"\(?((grand |sub)?totals?|sum|summe|gesamt|.* total|overall|all( arms| variants)?)\)?( ?[:(].*)?"
EVERYTHING = rf"{TOTAL}|total .*|\(?all[ _-](?!other|else).*|every(one|thing)|global|worldwide|combined"
"""A total of all the arms, and of all the days or segments, as they are written in lower case."""
_A_DATE = r"\s*\d{1,4}([-/. ])\w{1,9}\1\d{1,4}.*"
_FILLER = r"\b(n|num|number|of|total|unique|count|id|name|label|test)\b"
_TAKE_FILLER = ("arm", "other arm", "item", "trials", "outcome", "failures")


def phrase(name: object) -> str:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).replace("%", " percent ")
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_named(role: str, name: object) -> bool:
    """Whether a name is a usual one for a role, as "Unique Visitors" and "n_trials" are for trials."""
    bare = " ".join(re.sub(_FILLER, "", phrase(name)).split()) if role in _TAKE_FILLER else ""
    return bool(re.fullmatch(_WHOLE[role], bare or phrase(name)))


def mentions(role: str, name: object) -> bool:
    """Whether one of a name's words is a usual one for a role."""
    return bool(re.search(rf"\b({_WORDS[role]})\b", phrase(name)))


def is_familiar(name: str) -> bool:
    return any(is_named(role, name) for role in ("arm", "trials", "outcome"))


def is_time(column: pd.Series) -> bool:
    """Whether a column says when, by its header or its cells."""
    cells = list(map(str, column.head(20)))
    if column.dtype.kind == "M" or all(re.fullmatch(_A_DATE, cell) for cell in cells):
        return True
    # A funnel has steps too.
    is_a_metric = is_named("metric", column.name) or any(is_named("a metric", cell) for cell in cells)
    return is_named("time", column.name) and not is_a_metric


def is_mean(name: object) -> bool:
    return mentions("mean", name) and not mentions("sum", name)


def is_spread(name: object) -> bool:
    return any(mentions(role, name) for role in ("squares", "variance", "sd"))


def is_measure(name: str) -> bool:
    """Whether a name is that of something which a log counts or sums."""
    is_count = any(is_named(role, name) for role in ("trials", "outcome", "failures", "size"))
    return is_count or is_mean(name) or is_spread(name) or mentions("amount", name)


def are_measures(column: pd.Series) -> bool:
    """Whether a column's labels are what other logs have as headers, the trials among them. "n" may just be no."""
    cells = column.head(20).dropna().astype("str")
    return any(is_named("trials", cell) and len(cell) > 1 for cell in cells) and all(map(is_measure, cells))


def subject(name: object) -> set[str]:
    """A header's words, less those that say which sum it is."""
    kinds = "|".join(_WORDS[role] for role in ("squares", "variance", "sd", "mean", "log", "sum"))
    return set(re.sub(rf"\b({kinds}|of|standard|dev|sample)\b", " ", phrase(name)).split())
