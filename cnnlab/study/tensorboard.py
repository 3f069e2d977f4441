"""A trial's curves, as they grow, for `tensorboard --logdir WORKDIR`."""

import importlib.util
import shutil
from pathlib import Path
from typing import Any

from cnnlab.errors import UserError
from cnnlab.training.trial import Curves


def require() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise UserError("--tensorboard needs TensorBoard: pip install tensorboard")


class Board:
    def __init__(self, trial: Path) -> None:
        self._folder = trial / "tensorboard"
        self._writer: Any = None
        self._rows_shown = 0

    def show(self, curves: Curves) -> None:
        from tensorboard.summary import Writer

        if self._writer is None:
            shutil.rmtree(self._folder, ignore_errors=True)  # a resumed trial must repeat no row
            self._writer = Writer(str(self._folder))
        for row in curves[self._rows_shown :]:
            for name in row.keys() - {"step", "epoch"}:
                self._writer.add_scalar(name.replace("_", "/", 1), row[name], int(row["step"]))
        self._rows_shown = len(curves)
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
