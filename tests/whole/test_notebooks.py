"""Every notebook runs from top to bottom, in a kernel and a Spark session of its own."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from sparkcrawl.spark.launch import JAVA_OPTIONS, QUICK_START
from tests.support.installs import python_packages

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"

# What each one's text promises that its output shows.
PROMISED = {
    "1-first-crawl": ["The seed store", "'denied'"],
    "2-host-rules": ["host_filter", "http://endless.test/"],
    "3-latency-and-depth": ["Digest(count=", 'sparkcrawl_depth_bucket{le="0"} 5.0'],
    "4-clean-corpus": ["# About the garden", "'delta_version': 1", "documents in the table"],
    "5-vector-store": ["http://manual.test/shutil#copytree", "1% of the first time's"],
}
# These notebooks install more, and download a model.
PACKAGES = {"5-vector-store": ("lancedb", "onnxruntime", "tokenizers>=1", "huggingface-hub")}
CASES = [
    pytest.param(
        path,
        id=path.stem,
        marks=pytest.mark.integration if path.stem in PACKAGES else pytest.mark.slow,
    )
    for path in sorted(NOTEBOOKS.glob("*.ipynb"))
]


@pytest.mark.parametrize("path", CASES)
def test_notebook_runs_and_plots(path, tmp_path, monkeypatch):
    if packages := PACKAGES.get(path.stem):
        folder = python_packages(path.stem, *packages)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("SPARK_SUBMIT_OPTS", f"{JAVA_OPTIONS} {QUICK_START}")  # only to be sooner
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / path.name)  # to look at, should the test fail

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(each.get("text") or each["data"].get("text/plain", "") for each in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert [words for words in PROMISED[path.stem] if words not in text] == []
