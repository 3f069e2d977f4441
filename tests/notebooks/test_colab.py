"""The Colab notebook in a real kernel on the CPU, with a stand-in for `google.colab`.

Where cnnlab is not installed yet, the notebook installs it into this environment.
"""

import html
from importlib import metadata
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

ROOT = Path(__file__).parents[2]
AS_ON_COLAB = """
import os, sys, types
drive = types.SimpleNamespace(mount=print)
sys.modules["google.colab"] = types.SimpleNamespace(drive=drive, output=None)  # JAX imports this
os.environ["COLAB_RELEASE_TAG"] = "any"
SOURCE, RUNS, SEEDS = {source!r}, {runs!r}, 1
SETTINGS = {{"train_examples": 256, "model.width": 0.0625, "image_size": 12, "epochs": 8}}
"""
DISCONNECT = """
from cnnlab.training.trainer import Trainer
starts, start = [], Trainer.start
Trainer.start = lambda *a: os._exit(1) if starts else starts.append(a) or start(*a)
"""


def run_all(folder, platform="cpu", before_running=""):
    """What the cells printed, and the HTML that they showed."""
    book = nbformat.read(ROOT / "notebooks/colab.ipynb", 4)
    settings, _, install, *_ = (cell for cell in book.cells if cell.cell_type == "code")
    settings.source += AS_ON_COLAB.format(source=str(ROOT), runs=str(folder / "drive"))
    settings.source += f"PLATFORM = {platform!r}" if platform else ""
    install.source += before_running
    NotebookClient(book, timeout=600, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    pages = [
        output.data["text/html"] for output in outputs if "text/html" in output.get("data", ())
    ]
    return "".join(output.get("text", "") for output in outputs), pages


def test_running_all_cells_again_resumes_and_shows_both_reports(tmp_path):
    jax_before = metadata.version("jax"), metadata.version("jaxlib")
    with pytest.raises(DeadKernelError):
        run_all(tmp_path, before_running=DISCONNECT)
    printed, pages = run_all(tmp_path)
    assert "4 variants x 1 seed), 1 finished already" in printed
    assert len(list(tmp_path.glob("drive/all_conv_net-quick-*/report.html"))) == 2
    assert len(pages) == 2
    assert all("as well as max pooling?" in html.unescape(page) for page in pages)
    assert (metadata.version("jax"), metadata.version("jaxlib")) == jax_before


def test_without_a_tpu_it_says_how_to_get_one(tmp_path):
    with pytest.raises(CellExecutionError, match=r"JAX finds no TPU.*Change runtime type"):
        run_all(tmp_path, platform=None)
