"""Run benchmarks by name, or all that need no data set. It installs nothing; peers needs the extra "peers"."""

import importlib
import sys

if __name__ == "__main__":
    for name in sys.argv[1:] or ["peers", "engines", "growth", "accuracy", "studies", "proofs", "release"]:
        importlib.import_module(name).main()
