"""How errors and warnings reach the user, and with which exit status."""

import functools
import os
import traceback
import warnings
from typing import Any

import typer
from typer.core import TyperGroup

from bayesband.addresses import may_hold_a_password
from bayesband.cli.output import tell
from bayesband.errors import BayesbandError, DataWarning, InferenceWarning, ModelWarning
from bayesband.formatting import one_line

VIOLATED = 1
BAD_INPUT = 2
FAULT = 70
INTERRUPTED = 130
_PASSED_ON = typer.Exit, typer.Abort, BrokenPipeError


class Commands(TyperGroup):
    """Runs every command under the same rules."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values = (each.partition("=")[2] if each.startswith("--") else each for each in args)
        ctx.meta["secrets"] = [each.strip() for each in values if may_hold_a_password(each)]
        return super().parse_args(ctx, args)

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
                tell(f"error: {_without(ctx.meta['secrets'], str(error)) or 'out of memory'}")
                raise typer.Exit(BAD_INPUT) from None
            except Exception as error:
                if hasattr(error, "exit_code") and hasattr(error, "message"):  # It quotes what it was given.
                    error.message = _without(ctx.meta["secrets"], error.message)
                if isinstance(error, _PASSED_ON) or hasattr(error, "exit_code"):
                    raise
                # Python's own status for a crash is 1, which a script would take for a violated bound.
                tell(traceback.format_exc())
                raise typer.Exit(FAULT) from None


def _without(secrets: list[str], message: str) -> str:
    """An argument that may hold a password can land anywhere. A message has it as it is, quoted, or as a path."""
    for secret in secrets:
        for spelling in (secret, repr(secret)[1:-1], os.path.normpath(secret)):
            message = message.replace(spelling, "***")
    return message
