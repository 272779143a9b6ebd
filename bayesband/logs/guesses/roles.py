"""Which column serves as what. Those that the user or the model names are claimed before any is inferred."""

from bayesband.core.labels import folded, listed
from bayesband.errors import DataError
from bayesband.logs.guesses import sums
from bayesband.logs.log import Log
from bayesband.logs.names import are_measures, is_measure, is_named, is_spread, is_time, mentions
from bayesband.logs.options import LogOptions, as_list
from bayesband.logs.questions import Question, Reading, if_
from bayesband.logs.schema import Schema
from bayesband.logs.table import Table
from bayesband.logs.values.cells import first_cells
from bayesband.logs.values.numbers import kind_of, unit_of

_EXCLUSIVE = "arm", "mean", "trials", "failures", "weight", "time", "id", "probability", "strata"
_FORMS = "{}[{}]", "{}_{}", "{}{}"  # Of the header of an array's entry.
_FEW = 20  # Labels, for a column to be an outcome, or numbers to be arms.


def named_roles(table: Table, options: LogOptions) -> Schema:
    """The roles that the options give, but for the outcome's, which may turn on the model."""
    schema = Schema(table.names)
    for role in (*_EXCLUSIVE, "round", "chosen"):
        schema.roles[role] = list(map(table.named, options.columns(role)))
    taken = list(map(folded, schema[_EXCLUSIVE] + options.columns("outcome") * (not options.mean)))
    for name in schema[_EXCLUSIVE]:
        if taken.count(folded(name)) > 1:
            raise DataError(f'column "{name}" cannot have two roles')
    fixed = [table.named(name) for name, value in (options.where or {}).items() if len(as_list(value)) == 1]
    schema.roles["where"] = [name for name in fixed if name in schema.unused and not is_named("arm", name)]
    return schema


def infer_roles(log: Log) -> None:
    schema, table, options, needs = log.schema, log.table, log.options, log.needs
    claim_contexts(log)
    if needs.shows_several:
        _infer_rounds(log)
    finds_trials = options.trials is None and not (schema["weight", "failures"] or needs.shows_several)
    trials = [name for name in schema.usual("trials") if finds_trials and table[name].notna().any()]
    sums.claim_totals(log, has_trials=bool(schema["trials"] or trials))
    if options.success is not None and not schema.outcomes:
        wanted = set(map(folded, as_list(options.success)))
        having = [name for name in schema.unused if wanted & set(map(folded, _few_labels(table, name)))]
        _choose(log, "outcome", having or schema.usual("outcome"))
    if not schema["arm"]:
        names = likely_arms(schema, table, needs.arms, needs.shows_several)
        _choose(log, "arm", names, *_other_arms(log, names))
    if trials:
        _choose(log, "trials", trials)
    sums.infer_mean(log)
    if not schema.outcomes:
        _infer_outcome(log)
    sums.infer_spreads(log)
    outcome = schema.outcomes[0]
    if needs.is_trial and finds_trials and not trials and is_named("outcome", outcome):
        # "No" is a row's number, unless it stands beside "yes".
        failures, is_yes = schema.usual("failures"), folded(outcome) == "yes"
        schema.roles["failures"] = [name for name in failures if folded(name) != "no" or is_yes][:1]
    is_labelled = needs.is_trial and options.success is None and kind_of(table[outcome]) == "text"
    if is_labelled and not any(map(unit_of, labels := dict.fromkeys(first_cells(table[outcome])))):
        raise Question(f'column "{outcome}" has the labels {listed(labels)}', *_as_labels(table, outcome))
    if options.seen == "first" and options.id is None and len(log.ids) == 1:
        schema.roles["id"] = log.ids


def claim_contexts(log: Log) -> None:
    schema, table = log.schema, log.table
    for context in log.needs.labels:
        has_its_own = set(table.find(context)) - set(schema["time"])
        if has_its_own or context not in log.needs.periods:
            schema.contexts[context] = [table.named(context)]
    for context, size in log.needs.sizes.items():
        schema.contexts[context] = list(map(table.named, _entries(table, context, size)))


def has_entries(table: Table, name: str) -> bool:
    """Whether an array has a column, or one for each of its entries."""
    return any(map(table.find, [name, *(form.format(name, 1) for form in _FORMS)]))


def _entries(table: Table, context: str, size: int) -> list[str]:
    """A numeric context's columns: one for each entry, or one of arrays."""
    if size == 1 or (table.find(context) and not table.separator):
        return [context]
    for form in _FORMS:
        present = [i for i in range(size + 2) if table.find(form.format(context, i))]
        if present in (list(range(size)), list(range(1, size + 1))):
            return [form.format(context, i) for i in present]
    needed = f'just the columns "{context}[0]" to "{context}[{size - 1}]"'
    raise DataError(f'context "{context}" has {size} entries, so it needs {needed}. {table.listing}')


def of_kind(schema: Schema, table: Table, kind: str) -> list[str]:
    """The unused columns of "numbers" or "text". One with no name counts as text, since it may be an index of arms."""
    names = [name for name in schema.unused if not (is_named("bookkeeping", name) or is_named("id", name))]
    names += [""] if kind == "text" and "" in schema.unused else []
    return [name for name in names if kind_of(table[name]) == kind or not len(table)]


def _choose(log: Log, role: str, names: list[str], *others: Reading) -> None:
    """The role goes to the only one of these `names`, unless the log has `others` as readings."""
    if any(others) or not names or (len(names) > 1 and len(log)):
        readings = [if_(f'"{name}" is the {role}', **{role: name}) for name in names]
        cause = f"cannot tell which column is the {role}"
        cause += "" if names else f"; add a column for the {role}"
        raise Question(f"{cause}. {log.table.listing}", *readings, *others)
    log.schema.roles[role] = [log.table.named(names[0])]


def _infer_rounds(log: Log) -> None:
    schema = log.schema
    schema.rows = "arms seen in rounds"
    if schema["trials", "failures", "weight"] or log.options.cumulative:
        raise DataError("a log of rounds has each outcome that was seen, so it takes no trials or weight")
    for role in ("chosen", "position"):
        schema.roles[role] = schema[role] or schema.usual(role)[:1]
    if not schema["round"]:
        _choose(log, "round", schema.usual("round"))


def _few_labels(table: Table, name: str) -> list[str]:
    labels = table[name][:: len(table) // 100_000 + 1].dropna().astype("str").str.strip().unique()
    return list(filter(None, labels)) if len(labels) <= _FEW else []


def _successes(table: Table, name: str) -> list[str]:
    return [label for label in _few_labels(table, name) if is_named("a success", label)]


def likely_arms(schema: Schema, table: Table, own: tuple = (), are_items: bool = False) -> list[str]:
    """The columns that could be the arm. A usual name beats text. `own` are the model's arms."""
    texts = [name for name in of_kind(schema, table, "text") if not are_measures(table[name])]
    names = schema.usual("item") * are_items or schema.usual("arm") or schema.usual("other arm") or texts
    if schema.usual("control") and not (schema.usual("outcome") or schema["outcome"]):
        names = [name for name in names if name in texts]  # Numbers under "treatment" are then that arm's.
    for is_likely in (
        lambda name: set(map(folded, first_cells(table[name]))) <= set(map(folded, own)),
        lambda name: not (_successes(table, name) or is_time(table[name])),
        lambda name: not (table.source and is_named("segment", name)),
    ):
        names = list(filter(is_likely, names)) or names
    return names


def _other_arms(log: Log, names: list[str]) -> list[Reading]:
    """Arms may have columns of their own; or be numbers, where no text is more than a segment."""
    numbers = of_kind(log.schema, log.table, "numbers")
    own = set(map(folded, log.needs.arms))
    are_headers = log.schema.usual("control") or (own and own <= set(map(folded, numbers)))
    readings = [if_("the arms have columns of their own", are_headers or not names, wide=True)]
    are_segments = all(is_named("segment", name) for name in names)
    if are_segments and len(numbers + log.schema.outcomes) > 1 and not are_headers:
        for name in numbers:
            recurs = 1 < len(_few_labels(log.table, name)) <= len(log) / 2
            readings.append(if_(f'"{name}" is the arm', recurs and not is_measure(name), arm=name))
    return readings


def _infer_outcome(log: Log) -> None:
    schema, table = log.schema, log.table
    if schema.usual("outcome"):
        return _choose(log, "outcome", schema.usual("outcome"))
    texts = of_kind(schema, table, "text")
    names = [name for name in of_kind(schema, table, "numbers") if not is_spread(name)]
    names = [name for name in names if not (is_named("size", name) or mentions("quantile", name))] or names
    # Reading a column of prices gives the better message.
    names = names or [name for name in texts if unit_of(first_cells(table[name])[0])]
    labelled = [name for name in texts if _successes(table, name) and not schema.has_trials]
    names = [name for name in names if not (labelled and is_named("size", name))]
    labelled = (labelled or texts * (not names)) * log.needs.is_trial
    return _choose(log, "outcome", names, *(each for name in labelled for each in _as_labels(table, name)))


def _as_labels(table: Table, name: str) -> list[Reading]:
    labels = _successes(table, name) or _few_labels(table, name)[:4]
    return [if_(f'a row is a pull, and "{each}" a success', outcome=name, success=each) for each in labels]
