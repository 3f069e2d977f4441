"""Does striding do as well as pooling in all twelve networks of the All-CNN paper?

Its models A, B and C (arXiv 1412.6806), each in four forms. Each comparison is between two
networks with the same number of parameters.
"""

from cnnlab import Config, Experiment, Published
from cnnlab.models import create
from cnnlab.presets import ALL_CNN_MODERN, ALL_CNN_PAPER, ALL_CNN_SOURCE, ONE_CYCLE, quick, standard

FORMS = ("cnn", "strided_cnn", "convpool_cnn", "all_cnn")
TABLE = {
    "a": (12.47, 13.46, 10.21, 10.30),
    "b": (10.20, 10.98, 9.33, 9.10),
    "c": (9.74, 10.19, 9.31, 9.08),
}
ERRORS = {
    f"{form}_{model}": error
    for model, row in TABLE.items()
    for form, error in zip(FORMS, row, strict=True)
}

experiment = Experiment(
    base=Config(model=create("cnn_a"), optimizer=ONE_CYCLE, batch_size=128, augment=()),
    variants={name: {"model": name} for name in ERRORS},
    comparisons=[
        (f"{strided}_{model}", f"{pooled}_{model}")
        for model in TABLE
        for strided, pooled in [("strided_cnn", "cnn"), ("all_cnn", "convpool_cnn")]
    ],
    presets={
        "quick": quick({**ALL_CNN_MODERN, "model.width": 1 / 6, "image_size": 16, "epochs": 3}),
        "standard": standard(ALL_CNN_MODERN),
        "paper": ALL_CNN_PAPER,
    },
    published=Published(ALL_CNN_SOURCE, ERRORS),
)
