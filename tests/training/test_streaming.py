import jax
import numpy as np
import pytest

from cnnlab import Experiment
from cnnlab.data import from_arrays, lazy_array, preprocessing
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from cnnlab.training.resident import Resident
from cnnlab.training.streamed import Streamed
from tests import tiny
from tests.training.test_resume import RANDOM, assert_same_end, interrupt


def test_streaming_from_disk_and_resuming_it_equal_the_resident_path(tmp_path, monkeypatch, capsys):
    resident = tiny.train(tmp_path / "resident", **RANDOM)
    monkeypatch.setenv("CNNLAB_RESIDENT_MB", "0")
    monkeypatch.setattr(Resident, "place", None)
    monkeypatch.setattr(lazy_array, "MEMORY_BYTES", 1000)
    interrupt(tmp_path / "streamed", 3, monkeypatch)
    np.savez(tmp_path / "data.npz", **tiny.arrays())
    experiment = Experiment(tiny.config(**RANDOM, dataset=tmp_path / "data.npz"))
    (streamed,) = tiny.run(experiment, workdir=tmp_path / "streamed").rows
    assert "streamed from the host" in capsys.readouterr().out
    assert_same_end(tmp_path / "streamed", tmp_path / "resident")
    assert (streamed["test_loss"], streamed["test_examples"]) == (resident["test_loss"], 18)


@pytest.mark.parametrize("kind", [Resident, Streamed])
def test_hosts_take_their_own_parts_of_each_batch(kind, monkeypatch):
    dataset = from_arrays(**tiny.arrays(train=20))
    feed = kind.place(dataset, preprocessing.fit("none", dataset.train.images))

    def examples(host, hosts):
        with monkeypatch.context() as patch:
            patch.setattr(jax, "process_count", lambda: hosts)
            patch.setattr(jax, "process_index", lambda: host)
            parts = list(feed.training_parts(dataset, 8, 5, range(2, 6)))
        on_first_device = jax.tree.map(lambda part: part[0], parts)
        batches = [feed.draw(part, step) for step, part in enumerate(on_first_device, 2)]
        for batch in batches:
            np.testing.assert_allclose(
                batch.images * 255, dataset.train.images[batch.examples], 1e-6
            )
        return np.stack([batch.examples for batch in batches])

    whole = examples(0, 1)
    assert sorted(whole[1:].ravel()[:20]) == list(range(20))
    np.testing.assert_array_equal(np.hstack([examples(0, 2), examples(1, 2)]), whole)


def test_only_what_finds_no_room_is_streamed(monkeypatch):
    monkeypatch.setenv("CNNLAB_RESIDENT_MB", "1")
    base = tiny.config(dataset=from_arrays(**tiny.arrays(size=64)))  # 0.8 MB
    variants = {
        "a": {},
        "shares": {"epochs": 1},
        "b": {"image_size": 48},
        "small": {"image_size": 8},
    }
    plan = make_plan(Request(Experiment(base, variants)))
    assert [name for name, v in plan.variants.items() if v.input() in plan.streamed] == ["b"]


def test_a_notebook_can_stream_and_an_npz_needs_neither_grain_nor_tfds(python, tmp_path):
    np.savez(tmp_path / "data.npz", **tiny.arrays())
    script = """
import os, sys
sys.argv = ["ipykernel_launcher.py", "-f", "x.json"]
from tests import tiny
print(tiny.train("resident", dataset="data.npz")["status"])
print({"grain", "tensorflow_datasets", "loky", "pooch"} & sys.modules.keys())
os.environ["CNNLAB_RESIDENT_MB"] = "0"
print(tiny.train("streamed", dataset="data.npz")["status"], "grain" in sys.modules)
"""
    done = python("-c", script, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("ok\nset()\nok True\n", "")
