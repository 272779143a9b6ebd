"""How errors and warnings reach the user, and with which exit status."""

import functools
import traceback
import warnings
from typing import Any

import typer
from typer.core import TyperGroup

from bayesband.cli.output import tell
from bayesband.errors import BayesbandError, DataWarning, InferenceWarning, ModelWarning
from bayesband.formatting import one_line

VIOLATED = 1
BAD_INPUT = 2
FAULT = 70
INTERRUPTED = 130


class Commands(TyperGroup):
    """Runs every command under the same rules."""

    def invoke(self, ctx: Any) -> Any:
        tell_once = functools.cache(tell)  # A model is built again once the log has named its arms.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
            for category in (DataWarning, InferenceWarning, ModelWarning):
                warnings.simplefilter("always", category)
            warnings.showwarning = lambda message, *_, **__: tell_once(f"warning: {one_line(str(message))}")
            try:
                return super().invoke(ctx)
            except KeyboardInterrupt:
                tell("interrupted")
                raise typer.Exit(INTERRUPTED) from None
            except (BayesbandError, MemoryError) as error:
                tell(f"error: {str(error) or 'out of memory'}")
                raise typer.Exit(BAD_INPUT) from None
            except Exception as error:
                if isinstance(error, typer.Exit | typer.Abort | BrokenPipeError) or hasattr(
                    error, "exit_code"
                ):
                    raise
                # Python's own status for a crash is 1, which a script would take for a violated bound.
                tell(traceback.format_exc())
                raise typer.Exit(FAULT) from None
