"""Ready-made models, as in ``bayesband.gallery.bernoulli.bandit(["A", "B"])``. Copy one to begin your own."""

import importlib
from pathlib import Path
from types import ModuleType

# A wheel carries the files in a folder beside this one; a checkout keeps them in its top-level models/.
_INSTALLED = Path(__file__).with_suffix("")
_FOLDER = _INSTALLED if _INSTALLED.is_dir() else _INSTALLED.parents[1] / "models"
__path__ = [str(_FOLDER)]
__all__ = sorted(path.stem for path in _FOLDER.glob("[!_.]*.py"))


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"the gallery has no model {name!r}")


def __dir__() -> list[str]:
    return __all__
