"""What only some features need."""

import importlib.metadata
import importlib.util
from typing import Any

from bayesband.errors import BayesbandError


def missing(what: str, package: str, extra: str) -> str:
    return f'{what} needs {package}; install the extra "{extra}", as with pip install ".[{extra}]" in a clone'


def require_extra(what: str, package: str, extra: str, error: type[Exception] = BayesbandError) -> None:
    if importlib.util.find_spec(package) is None:
        raise error(missing(what, package, extra))


def private_name(module: str, name: str) -> Any:
    """One that has no public equal. Ask for it where it is used, so that its loss stops only what needs it."""
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        package = module.partition(".")[0]
        raise BayesbandError(
            f"this needs {module}.{name}, which {package} {importlib.metadata.version(package)} does not have; "
            f"upgrade bayesband, or install an earlier {package}"
        ) from None
