"""What only some features need."""

import importlib.metadata
import importlib.util
from typing import Any

from packaging.version import Version

from bayesband.errors import BayesbandError


def missing(what: str, package: str, extra: str) -> str:
    return f'{what} needs {package}; install the extra "{extra}", as with pip install ".[{extra}]" in a clone'


def require_extra(what: str, package: str, extra: str, error: type[Exception] = BayesbandError) -> None:
    if importlib.util.find_spec(package) is None:
        raise error(missing(what, package, extra))


def require_before(what: str, package: str, version: str) -> None:
    """Refuse this version of a package, and any later one. Its development versions count as it."""
    installed = importlib.import_module(package).__version__
    if Version(installed).release >= Version(version).release:
        raise BayesbandError(
            f"{what} does not work with {package} {installed}; upgrade bayesband, or install an earlier {package}, as "
            f'with pip install "{package}<{version}"'
        )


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
