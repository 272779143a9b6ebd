"""Every example in the README and the docs runs, page by page, and with no warning."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from bayesband.cli import app

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if any(kind in ("python", "console") for kind, _, _ in BLOCK.findall(page.read_text("utf-8")))
]


@pytest.mark.filterwarnings("error::bayesband.ModelWarning", "error::bayesband.InferenceWarning")
@pytest.mark.quick_one_in(len(PAGES))  # The README.
@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    names, ran = {}, 0
    for kind, title, text in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).write_text(text, "utf-8")
        elif kind == "python":
            Path("example.py").write_text(text, "utf-8")
            names, ran = runpy.run_path("example.py", names, "__example__"), ran + 1
        elif kind == "console":
            for line in re.findall(r"^\$ (bayesband .*)", text.replace("\\\n", ""), re.MULTILINE):
                with pytest.raises(SystemExit) as ended:
                    app(shlex.split(line)[1:])
                assert not ended.value.code, line
                ran += 1
    plt.close("all")
    assert ran
    assert "warning:" not in capsys.readouterr().err


def test_the_architecture_quotes_the_code_that_runs():
    page = (ROOT / "docs" / "reference" / "architecture.md").read_text("utf-8")
    quotes = re.findall(r'```py title="(.+?)"\n(.*?)```', page, re.DOTALL)
    assert len(quotes) == 2
    for path, quote in quotes:
        assert " ".join(quote.split()) in " ".join((ROOT / "bayesband" / path).read_text("utf-8").split())
    for path in re.findall(r"`([\w/]+/\w+\.py)`", page + (ROOT / "CONTRIBUTING.md").read_text("utf-8")):
        assert (ROOT / path).exists() or (ROOT / "bayesband" / path).exists(), path


@pytest.mark.parametrize("name", ["bound", "prior", "export", "trial"])
def test_a_notebook_has_its_tutorial_s_code(name):
    page = ROOT / "docs" / "tutorials" / f"{name}.md"
    written = [text.strip() for kind, _, text in BLOCK.findall(page.read_text("utf-8")) if kind == "python"]
    cells = json.loads(page.with_suffix(".ipynb").read_text("utf-8"))["cells"]
    assert ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"] == written
