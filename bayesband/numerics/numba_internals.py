"""What kernels take from Numba's private names. If this module cannot be imported, they do without it.

`benchmarks/kernels.py` measures what each part gains.
"""

import contextlib
import hashlib
import pickle
from typing import Any, NoReturn

import llvmlite.binding as llvm
import numba
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import CPUCodeLibrary, JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUTargetOptions
from numba.core.registry import CPUDispatcher

from bayesband.numerics import forks, interrupts

if not (
    {"_final_module", "_shared_module"} <= set(CPUCodeLibrary.__init__.__code__.co_names)
    and hasattr(JITCodeLibrary, "_optimize_final_module")
    and hasattr(CPUDispatcher, "_compile_for_args")
    and hasattr(CPUTargetOptions, "_nrt")
    and "_cache_file" in FunctionCache.__init__.__code__.co_names
    and all(hasattr(IndexDataCacheFile, name) for name in ("_load_index", "_dump"))
):
    raise ImportError("this Numba lacks a private name that is used here")

forks.FOREIGN.append(global_compiler_lock)
_NUMBAS_VARIABLES = "_ZN08NumbaEnv", "numba.dynamic.globals"


def njit(function: Any, allocates: bool, entry: bool, **options: Any) -> Any:
    """`numba.njit`, with the arguments of `kernels.kernel`."""
    compiled = numba.njit(
        function,
        _nrt=allocates,
        no_cpython_wrapper=not entry,
        no_cfunc_wrapper=True,
        pipeline_class=_EntryCompiler if entry else _InnerCompiler,
        **options,
    )
    may_return_arrays = allocates and function.__annotations__.get("return", Any) is not None
    compiled.__class__ = (_Allocating if may_return_arrays else _Entry) if entry else _Inner
    with contextlib.suppress(RuntimeError, OSError):  # No folder is writable: each process compiles.
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    """It is only a cache, so a file that cannot be written does no harm."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(*arguments)


class _CheckedFiles(IndexDataCacheFile):
    """Each file holds the key that it was compiled for, and a checksum. One that fails either is compiled again.

    Numba's index has no lock. Two processes can give one file to different signatures, and the index would then hand
    one family's kernel to another.
    """

    def save(self, key: Any, data: Any) -> None:
        contents = self._dump((key, data))
        super().save(key, (hashlib.sha256(contents).digest(), contents))

    def load(self, key: Any) -> Any:
        with contextlib.suppress(Exception):  # A damaged pickle can raise anything.
            checksum, contents = super().load(key)
            if checksum == hashlib.sha256(contents).digest():
                compiled_for, data = pickle.loads(contents)
                return data if compiled_for == key else None
        return None

    def _load_index(self) -> dict:
        with contextlib.suppress(Exception):
            return dict(super()._load_index())
        return {}


class _Inner(CPUDispatcher):
    """A kernel with no way in from Python, where a call would crash the process."""

    def __call__(self, *arguments: Any) -> NoReturn:
        raise TypeError(f"{self.__name__} is for other kernels; declare it with entry=True to call it")


class _CodeForCallers(JITCodeLibrary):
    """Numba optimises a kernel, and then again inside each of its callers. An inner kernel is left to them."""

    _final_module: Any

    def _optimize_final_module(self) -> None:
        module = self._shared_module = _with_linkage(self._final_module, "linkonce_odr")
        # No machine code is made for it. Numba only looks up its own variables.
        variables = [str(each) for each in module.global_variables if each.name.startswith(_NUMBAS_VARIABLES)]
        self._final_module = llvm.parse_assembly(
            "\n".join([f'target triple = "{module.triple}"', *variables])
        )


class _CodeOfItsOwn(JITCodeLibrary):
    """An entry kernel calls only its own copies of the others.

    Left to Numba, it would call whichever copy the process loaded first. Copies add in different orders, so the last
    digits of a result would depend on what a worker had run before.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        self._shared_module = _with_linkage(self._final_module.clone(), "linkonce_odr")
        _with_linkage(self._final_module, "internal", instead_of=("linkonce_odr",))


def _with_linkage(
    module: Any, linkage: str, instead_of: tuple[str, ...] = ("external", "linkonce_odr")
) -> Any:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name in instead_of:
            function.linkage = linkage
    return module


class _EntryCompiler(Compiler):
    code: type[JITCodeLibrary] = _CodeOfItsOwn

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.code(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _InnerCompiler(_EntryCompiler):
    code = _CodeForCallers


class _Entry(CPUDispatcher):
    """A kernel that Python calls. An interrupt inside the compiler would be lost, or turn into another error."""

    def _compile_for_args(self, *arguments: Any) -> Any:
        with interrupts.held() as hold, event.install_listener("numba:run_pass", _BetweenPasses(hold)):
            return super()._compile_for_args(*arguments)


class _Allocating(_Entry):
    """Numba runs Python code to hand back an array or a named tuple, and crashes if that is interrupted."""

    def __call__(self, *arguments: Any) -> Any:
        with interrupts.held():
            return super().__call__(*arguments)


class _BetweenPasses(event.Listener):
    """Lets an interrupt through where the compiler can take it."""

    def __init__(self, hold: interrupts.Hold) -> None:
        self._hold = hold

    def on_start(self, _: Any) -> None:
        self._hold.deliver()

    def on_end(self, _: Any) -> None:
        pass
