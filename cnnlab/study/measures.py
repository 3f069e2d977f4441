"""The things that are measured on the test set: their names, units and good directions."""

from collections.abc import Iterable
from dataclasses import dataclass

LABELS = {"top5_accuracy": "top-5 accuracy"}
LEADING = ("accuracy", "balanced_accuracy", "top5_accuracy", "loss", "shift_consistency")


@dataclass(frozen=True)
class Measure:
    name: str  # its column is "test_NAME"
    is_own_metric: bool = False  # then nothing is known of its unit or its good direction

    @property
    def label(self) -> str:
        return LABELS.get(self.name, self.name.replace("_", " "))

    @property
    def in_percent(self) -> bool:
        return not self.is_own_metric and not self.name.endswith("loss")

    @property
    def heading(self) -> str:
        return self.label + " %" * self.in_percent

    @property
    def scale(self) -> int:
        """From a stored value to the unit in which estimates, margins and reports have it."""
        return 100 if self.in_percent else 1

    def judge(self, outcome: str) -> str:
        """ "higher" or "lower" as "better" or "worse", where that is known."""
        if self.is_own_metric or outcome not in ("higher", "lower"):
            return outcome
        return "better" if (outcome == "higher") == self.in_percent else "worse"

    def text(self, value: float, sign: str = "") -> str:
        form = ".2f" if self.in_percent else "#.3g" if abs(value) < 99.95 else ",.0f"
        return format(value, sign + form)


ACCURACY = Measure("accuracy")


def measures_in(columns: Iterable[str], own_metrics: Iterable[str]) -> list[Measure]:
    """Accuracy first. A metric's values by layer, "test_NAME/LAYER", are left out."""
    found = [column.removeprefix("test_") for column in columns if column.startswith("test_")]
    names = dict.fromkeys(["accuracy", *(name for name in LEADING if name in found), *found])
    own = set(own_metrics)
    return [Measure(name, name in own) for name in names if name != "examples" and "/" not in name]
