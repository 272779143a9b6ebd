"""``bayesband models``."""

from typing import Annotated

import typer

from bayesband import sources
from bayesband.cli import options
from bayesband.cli.output import print_json
from bayesband.formatting import text_table


def models(
    name: Annotated[str | None, typer.Argument(help="Print this model's file, to copy and change.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the gallery's models, or print one."""
    if name is not None:
        text = sources.model_text(name).decode(errors="replace")
        print_json({name: text}) if as_json else typer.echo(text, nl=False)
    elif as_json:
        print_json(sources.gallery_models())
    else:
        typer.echo(text_table(sources.gallery_models().items(), text_columns=2))
