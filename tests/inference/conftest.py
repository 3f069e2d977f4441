import shutil

import numpy as np
import pytest
from PIL import Image

from cnnlab import Experiment
from cnnlab.models import create
from tests import tiny

CLASSES = ["=1+1", "<b>$x$", '猫, "cat"']


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Trials on JPEGs of mixed sizes. Only the test images are left afterwards."""
    root, generator = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    for split, count in (("train", 8), ("test", 7)):
        for label, name in enumerate(CLASSES):
            (root / "data" / split / name).mkdir(parents=True)
            for number in range(count):
                coarse = generator.integers(0, 200, (3, 3, 3)) + 30 * np.eye(3)[label]
                size = tuple(generator.integers(20, 60, 2).tolist())
                image = Image.fromarray(coarse.astype(np.uint8)).resize(size)
                image.save(root / "data" / split / name / f"{number}.jpg")
    ours = create("convnet", width=0.125, convs=1, stages=1, dense=0)
    variants = {
        "ours": {"model": ours, "preprocess": "zca"},
        "plain": {"model": tiny.PlainFlax(), "dtype": "bfloat16"},
    }
    base = tiny.config(dataset=root / "data", image_size=8, epochs=1)
    tiny.run(Experiment(base, variants), workdir=root / "trained", quiet=True)
    (root / "data/test").rename(root / "test")
    shutil.rmtree(root / "data")
    (root / "trained").rename(root / "runs")
    return root
