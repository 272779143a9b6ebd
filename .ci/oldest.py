"""Write pip constraints that hold each dependency at the lower bound in ``pyproject.toml``."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [need for needs in project["optional-dependencies"].values() for need in needs]
for need in [*project["dependencies"], *extras]:
    if bound := re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", need):
        sys.stdout.write(f"{bound[1]}=={bound[2]}\n")
