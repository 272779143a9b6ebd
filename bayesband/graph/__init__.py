"""Batched evaluation of PyTensor graphs in NumPy. It knows nothing of bandits.

Start with `program.Program`, which walks a graph with a batch of parameters as one more axis. A model is ready in
about two seconds that way, where compiling its functions would take two minutes.

| Module | Its job |
|---|---|
| `program`, `batching`, `elementwise`, `truncation` | Evaluate a graph, with a rule for each kind of node |
| `graphs`, `dependence` | Ask questions of a graph, and copy it with other leaves |
| `scoring`, `gradients` | Log densities and their gradients, as graphs |
| `intervals`, `quadrature` | Bounds on a graph's value, and integrals against a distribution |
| `compat`, `custom` | What differs between releases of PyMC, and what a pickled model leaves behind |
"""

from bayesband.errors import BayesbandError

try:
    import pymc  # noqa: F401
except (OSError, ValueError) as error:  # On import, PyTensor and ArviZ write to the home folder.
    raise BayesbandError(
        f"PyMC could not start ({error}). If the home folder is read-only, set HOME to one that can be written to"
    ) from error
