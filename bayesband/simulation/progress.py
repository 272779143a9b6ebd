"""A progress bar on standard error, shown only in a terminal or a notebook."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextlib.contextmanager
def progress(description: str, total: int, wanted: bool, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar."""
    console = Console(stderr=True) if wanted else None
    if console is None or not (console.is_terminal or console.is_jupyter):
        yield lambda count: None
        return
    columns = TextColumn(description), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda count: bar.advance(task, count)
