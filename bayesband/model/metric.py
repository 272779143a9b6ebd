"""What a reward is called, for figures and reports."""

from typing import Any, NamedTuple


class Metric(NamedTuple):
    """`is_rate`: a pull gives 0 or 1, so that a mean is best shown as a percentage."""

    name: str
    is_rate: bool

    def attrs(self) -> dict[str, Any]:
        """As a table or a dataset carries it."""
        return {"metric": self.name, "is_rate": int(self.is_rate)}
