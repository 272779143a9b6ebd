"""The cache of kernels is only a cache: whatever happens to its files, results stay right."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

KERNEL = """
from bayesband.numerics.kernels import kernel

@kernel(entry=True, allocates=False)
def half(x):
    return x / 2
"""


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Gives the kernel as a process would have it that had just started."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "halving.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)

    def start():
        sys.modules.pop("halving", None)
        return __import__("halving").half

    yield start
    sys.modules.pop("halving")


def compilations(kernel):
    return kernel.stats.cache_misses.total()


def test_two_first_runs_cannot_leave_one_signature_with_another_s_code(new_process, tmp_path):
    """Both find no index, so both take the first file. One's index is written last, and the other's code."""
    assert new_process()(3) == 1.5
    (index,) = tmp_path.rglob("*.nbi")
    first = index.read_bytes()
    index.unlink()
    assert new_process()(5.0) == 2.5
    index.write_bytes(first)
    for expected in (1, 0):
        half = new_process()
        assert half(3) == 1.5 and compilations(half) == expected and str(*half.signatures[0]) == "int64"


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "a flipped bit": flip_a_bit,
    "unwritable": lambda path: (path.unlink(), path.mkdir()),
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again(new_process, tmp_path, suffix, damage):
    new_process()(3)
    DAMAGE[damage](*tmp_path.rglob(f"*.{suffix}"))
    half, again = new_process(), new_process()
    assert half(3) == again(3) == 1.5
    assert compilations(again) == (damage == "unwritable")


def test_a_disabled_compiler_is_named():
    command = [sys.executable, "-m", "bayesband", "check", "bernoulli"]
    options = {"capture_output": True, "text": True, "cwd": Path(__file__).parents[2]}
    done = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, **options)
    assert done.returncode == 2 and "NUMBA_DISABLE_JIT" in done.stderr and "Traceback" not in done.stderr
