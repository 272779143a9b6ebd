"""The one way in which this package compiles with Numba."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import numba
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from bayesband.numerics import interrupts

_Class = TypeVar("_Class")
_PACKAGE = Path(__file__).parent
# A string in one pair of quotes is matched, and kept, so that a # in it starts no comment.
_PROSE = re.compile(r'''(?s:""".*?""")|#.*|("(?:\\.|[^"\\\n])*")''')


def digest_of_code(sources: Iterable[str]) -> str:
    """Of the files that hold kernels. It ignores docstrings, comments and blank lines."""
    code = (_PROSE.sub(r"\1", text) for text in sources if "@kernel" in text or "@register_jitable" in text)
    lines = (line.rstrip() for text in code for line in text.splitlines() if line.strip())
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


_DIGEST = digest_of_code(path.read_text("utf-8") for path in sorted(_PACKAGE.rglob("*.py")))


class _Inner(CPUDispatcher):
    """A kernel with no way in from Python, where a call would crash the process."""

    def __call__(self, *arguments: Any) -> NoReturn:
        raise TypeError(f"{self.__name__} is for other kernels; declare it with entry=True to call it")


class _CodeForCallers(JITCodeLibrary):
    """Numba optimises a kernel, and then again inside each of its callers. An inner kernel is left to them."""

    def _optimize_final_module(self) -> None:
        self._shared_module = _with_linkage(self._final_module.clone(), "linkonce_odr")
        _with_linkage(self._final_module, "available_externally")  # No machine code is made for these.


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


class _Once(event.Listener):
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = functools.cache(call)

    def on_start(self, _: Any) -> None:
        self._call()

    def on_end(self, _: Any) -> None:
        pass


def on_first_compilation(call: Callable[[], None]) -> contextlib.AbstractContextManager:
    """Within this block, `call` runs once if a kernel is not in the cache."""
    return event.install_listener("numba:compile", _Once(call))


def chosen_by_type(choose: Callable[[type], Any]) -> Any:
    """For kernels: ``f(value)`` is the kernel that `choose` picks, at compile time, from a named tuple's class."""

    def typed(typing_context: Any, value: Any) -> Any:
        signature = numba.types.Dispatcher(choose(value.instance_class))(value)
        return signature, lambda context, *_: context.get_dummy_value()

    return intrinsic(typed)


def methods(**kernels: Any) -> Callable[[_Class], _Class]:
    """Give a named tuple these kernels, for `method` to find."""

    def decorate(kind: _Class) -> _Class:
        for name, each in kernels.items():
            setattr(kind, name, staticmethod(each))
        return kind

    return decorate


def method(name: str) -> Any:
    """Kernels cannot call methods. With ``f = method("f")``, write ``f(value)(...)`` for ``type(value).f(...)``."""
    return chosen_by_type(lambda kind: getattr(kind, name))


def kernel(
    *, allocates: bool = True, inline: bool = False, sums: bool = False, entry: bool = False
) -> Callable[[Any], Any]:
    """Compile a function on first use, without the GIL, and cache it on disk.

    Parameters
    ----------
    allocates
        False for a function that makes no array: it then skips reference counting.
    inline
        Copy the body into its callers.
    sums
        Allow sums to be reordered, so that they vectorise.
    entry
        Python code calls it. Without this only other kernels can, and it compiles much sooner.
    """

    def decorate(function: Any) -> Any:
        # Numba's cache misses edits to a callee in another file, so the entry's name covers them all.
        function.__qualname__ += f"_{_DIGEST}"
        compiled = numba.njit(
            function,
            nogil=True,
            error_model="numpy",
            forceinline=inline,
            fastmath={"reassoc", "contract", "nsz"} if sums else False,
            _nrt=allocates,
            no_cpython_wrapper=not entry,
            no_cfunc_wrapper=True,
            pipeline_class=_EntryCompiler if entry else _InnerCompiler,
        )
        compiled.__class__ = (_Allocating if allocates else _Entry) if entry else _Inner
        with contextlib.suppress(RuntimeError):  # No folder is writable: each process compiles.
            compiled.enable_caching()
        return compiled

    return decorate


def without_dispatch(entry: Any, *example: Any) -> Callable:
    """Call an entry kernel, and return its machine code for arguments of just these types, which checks none.

    Working out a named tuple's type takes longer than a small kernel does.
    """
    entry(*example)
    return entry.compile(tuple(map(numba.typeof, example)))
