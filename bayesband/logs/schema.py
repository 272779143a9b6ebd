"""What a log means: what a row is, and what each column is for."""

from dataclasses import dataclass, field

from bayesband.core.finding import Finding
from bayesband.core.labels import listed
from bayesband.formatting import counted, one_line
from bayesband.logs.names import is_named
from bayesband.logs.questions import as_arguments

SPREADS = "squares", "variance", "sd"
EXTRAS = *SPREADS, "conversions"
"""What may come with a total. Such a role has an entry for each outcome, which is None if the log has no column."""


@dataclass(repr=False)
class Schema:
    """How a log was read. It prints as a few sentences.

    Attributes
    ----------
    rows
        What a row is, such as "events" or "counts".
    roles, contexts
        The names of the columns that have each role, and that hold each context. The role "keys" is for the other
        columns that tell two rows of one arm apart.
    suggested
        For a role that no column has, an unused one that looks right for it.
    skipped, notes
        How many rows were left out for each reason; and what was done to others that do not count as they stand.
    findings
        What is suspect, though it can be read.
    """

    columns: list[str]
    rows: str = "events"
    roles: dict[str, list] = field(default_factory=lambda: {"arm": [], "outcome": []})
    contexts: dict[str, list[str]] = field(default_factory=dict)
    suggested: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def __getitem__(self, roles: str | tuple[str, ...]) -> list[str]:
        """The columns that have one role, or any of several."""
        wanted = [roles] if isinstance(roles, str) else roles
        return [name for role in wanted for name in self.roles.get(role, ()) if name is not None]

    @property
    def unused(self) -> list[str]:
        used = {name for names in [*self.roles.values(), *self.contexts.values()] for name in names}
        return [name for name in self.columns if name not in used]

    def usual(self, role: str) -> list[str]:
        """The unused columns with a usual name for a role. The role's own name beats the others."""
        found = [name for name in self.unused if is_named(role, name)]
        return [name for name in found if name.casefold() == role] or found

    @property
    def outcomes(self) -> list[str]:
        return self["mean"] or self["outcome"]

    @property
    def has_trials(self) -> bool:
        return bool(self["trials", "failures"])

    def __repr__(self) -> str:
        outcome = "successes" if self.rows == "counts" else "total" if self.has_trials else "outcome"
        words = {"outcome": outcome, "where": "filter", "keys": "parts that are added up"}
        roles = [f"{listed(self[role])} as the {words.get(role, role)}" for role in self.roles if self[role]]
        roles += [f"{listed(names)} as the context {context}" for context, names in self.contexts.items()]
        lines = [f"Read as {self.rows}, with {', '.join(roles)}.", *dict.fromkeys(self.notes)]
        lines += [f"Skipped {counted(count, 'row')} {why}." for why, count in self.skipped.items()]
        if self.unused:
            lines.append(f"Not used: {listed(self.unused, 30)}.")
        for role, name in self.suggested.items():
            lines.append(f'"{name}" looks like the {role}; to use it, pass {as_arguments({role: name})}.')
        return "\n".join(map(one_line, lines))
