"""SciPy's own inverse distribution functions, for kernels.

They are linked by name, since Numba cannot cache a kernel that holds an address. Each takes a last argument of 0.
"""

import re
from typing import Any

import llvmlite.binding
from numba import types
from numba.extending import get_cython_function_address
from scipy.special import cython_special


def _linked(name: str, arguments: int) -> Any:
    [exported] = (
        each
        for each, capsule in cython_special.__pyx_capi__.items()  # type: ignore[attr-defined]
        if re.fullmatch(rf"(__pyx_fuse_\d)?{name}", each) and "float" not in repr(capsule)
    )
    symbol = f"bayesband_{name}"
    llvmlite.binding.add_symbol(symbol, get_cython_function_address(cython_special.__name__, exported))
    return types.ExternalFunction(symbol, types.double(*[types.double] * arguments, types.intc))


betaincinv = _linked("betaincinv", 3)
gammaincinv = _linked("gammaincinv", 2)
ndtri = _linked("ndtri", 1)
stdtrit = _linked("stdtrit", 2)
