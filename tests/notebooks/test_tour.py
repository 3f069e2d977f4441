"""The tour, as it is, in a real kernel."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TOUR = Path(__file__).parents[2] / "notebooks/tour.ipynb"


def test_the_tour_runs_and_its_network_loads_elsewhere(tmp_path, python):
    book = nbformat.read(TOUR, 4)
    code = [cell for cell in book.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    NotebookClient(book, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(book, tmp_path / "tour.ipynb")  # to look at

    for cell in code:
        pictures = sum("image/png" in output.get("data", ()) for output in cell.outputs)
        assert pictures == bool(re.search(r"^(show\(|views\.|whole\.)", cell.source, re.M)), (
            cell.source
        )
    printed = "".join(output.get("text", "") for cell in code for output in cell.outputs)
    by_hand, by_layer = re.search(r"by hand: (\S+)\nand by the layer: +(\S+)", printed).groups()
    assert by_hand == by_layer
    assert "Warning" not in printed

    [trial] = tmp_path.glob("runs/tour-*/small/seed_0")
    recorded = json.loads((trial / "result.json").read_text())["test_accuracy"]
    assert recorded > 0.8
    assert f"It gets {recorded:.1%} of" in printed
    assert "class SmallNet" in (trial / "model.py").read_text()
    script = """if True:
        import sys, cnnlab
        test = cnnlab.data.load("fashion_mnist_sample").test
        print((cnnlab.load(sys.argv[1])(test.images).argmax(-1) == test.labels).mean())
    """
    assert float(python("-c", script, trial).stdout) == pytest.approx(recorded)
