"""What only some features need."""

import importlib.util

from bayesband.errors import BayesbandError


def missing(what: str, package: str, extra: str) -> str:
    return f'{what} needs {package}; install the extra "{extra}", as with pip install ".[{extra}]" in a clone'


def require_extra(what: str, package: str, extra: str, error: type[Exception] = BayesbandError) -> None:
    if importlib.util.find_spec(package) is None:
        raise error(missing(what, package, extra))
