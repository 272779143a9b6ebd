"""Run each tutorial, save its figures, and write it as a notebook: ``python docs/tutorials/build.py``."""

import contextlib
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

CODE = re.compile(r"^```python\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
FIGURE = re.compile(r"^!\[.*\]\((.*)\)$", re.MULTILINE)
LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def build(page: Path) -> None:
    cells = []
    names: dict = {}
    for position, text in enumerate(CODE.split(page.read_text("utf-8"))):
        if position % 2:
            exec(text, names)
            cells.append(new_code_cell(text, id=str(position)))
            continue
        for path in FIGURE.findall(text):
            plt.gcf().savefig(page.parent / path, dpi=90, bbox_inches="tight")
            plt.close("all")
        # A notebook draws its own figures, and has no other pages beside it.
        text = re.sub(r"^\[Download.*\n\n", "", FIGURE.sub("", text), flags=re.MULTILINE)
        if text := LINK.sub(r"\1", text).strip():
            cells.append(new_markdown_cell(text, id=str(position)))
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": KERNEL}), page.with_suffix(".ipynb"))


if __name__ == "__main__":
    pages = sorted(Path(__file__).resolve().parent.glob("*.md"))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for each in pages:
            build(each)
