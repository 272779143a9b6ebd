"""SciPy's own inverse distribution functions, for kernels.

They are linked by name, since Numba cannot cache a kernel that holds an address. Each takes a last argument of 0.
"""

import ctypes
import re
from typing import Any

import llvmlite.binding
import scipy.special
from numba import types
from numba.extending import get_cython_function_address
from scipy.special import cython_special

_CALLBACKS: list = []  # Kept, since machine code holds their addresses.


def _linked(name: str, arguments: int) -> Any:
    exported = [
        each
        for each, capsule in getattr(cython_special, "__pyx_capi__", {}).items()
        if re.fullmatch(rf"(__pyx_fuse_\d)?{name}", each) and "float" not in repr(capsule)
    ]
    if len(exported) == 1:
        address = get_cython_function_address(cython_special.__name__, exported[0])
    else:  # SciPy's C names have changed. A call through Python is slower, and as right.
        signature = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * arguments, ctypes.c_int)
        _CALLBACKS.append(signature(lambda *given: getattr(scipy.special, name)(*given[:-1])))
        address = ctypes.cast(_CALLBACKS[-1], ctypes.c_void_p).value
    symbol = f"bayesband_{name}"
    llvmlite.binding.add_symbol(symbol, address)
    return types.ExternalFunction(symbol, types.double(*[types.double] * arguments, types.intc))


betaincinv = _linked("betaincinv", 3)
gammaincinv = _linked("gammaincinv", 2)
ndtri = _linked("ndtri", 1)
stdtrit = _linked("stdtrit", 2)
