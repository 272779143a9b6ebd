"""Run benchmarks by name, or all that need no data set. It installs nothing; peers needs the extra "peers"."""

import importlib
import sys

USUAL = [
    "peers",
    "speed",
    "actions",
    "engines",
    "priors",
    "draws",
    "logs",
    "growth",
    "accuracy",
    "checks",
    "evaluation",
    "trials",
    "studies",
    "calendar_effects",
    "database",
    "proofs",
    "sharper",
    "kernels",
]

if __name__ == "__main__":
    for name in sys.argv[1:] or USUAL:
        importlib.import_module(name).main()
