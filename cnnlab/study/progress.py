"""How far a study is and how long it has left: a bar on a terminal, and plain lines elsewhere."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from cnnlab.study.layout import Job
from cnnlab.study.plan import Plan
from cnnlab.study.stored import Row

SECONDS_BETWEEN_LINES = 15.0


class Progress:
    def __init__(self, console: Console, plan: Plan, jobs: list[Job]) -> None:
        self._console, self._plan, self._waiting = console, plan, list(jobs)
        self._live = Live(console=console, transient=True, refresh_per_second=4)
        self._timed = defaultdict[str, np.ndarray](lambda: np.zeros(2))  # seconds, steps
        self._count, self._next_line = len(jobs), 0.0

    @contextmanager
    def training(self, job: Job) -> Iterator[None]:
        self._waiting.sort(key=lambda other: other != job)  # the one at work comes first
        if not self._console.is_terminal:
            self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES / 3
            self._console.print(f"{self._label}: starting")
            yield
            return
        with self._live:
            self._live.update(Text(f"{self._label}: compiling"))
            yield

    def stepped(self, step: int, count: int, seconds: float) -> None:
        self._timed[self._waiting[0].variant] += (seconds, count)
        steps = self._steps(self._waiting[0])
        status = f"step {step:,}/{steps:,}, about {duration(self._seconds_left(step))} left in all"
        if self._console.is_terminal:
            line = Table.grid(padding=(0, 1))
            line.add_row(Text(self._label), ProgressBar(steps, step, width=16), Text(status))
            self._live.update(line)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES
            self._console.print(f"{self._label}: {status}")

    def finished(self, job: Job, row: Row | None) -> None:
        """Without a row, another launcher did it."""
        if row and row["status"] == "ok":
            accuracy = row["test_accuracy" if job.rate is None else "validation_accuracy"]
            self._console.print(
                f"{self._label}: {accuracy:.2%} after {duration(row['train_seconds'])}"
            )
        elif row:
            self._console.print(f"{self._label}: {row['status']}. {row['problem']}")
        self._waiting.remove(job)

    def waiting_for(self, job: Job) -> None:
        self._console.print(f"Another launcher has taken {job}. Waiting for it.")

    @property
    def _label(self) -> str:
        return f"[{self._count - len(self._waiting) + 1}/{self._count}] {self._waiting[0]}"

    def _steps(self, job: Job) -> int:
        return self._plan.variants[job.variant].steps(searching=job.rate is not None)

    def _seconds_left(self, step: int) -> float:
        """Variants that have not run yet are guessed from their MACs."""
        variants = self._plan.variants
        work = {name: max(v.cost.macs, 1) * v.config.batch_size for name, v in variants.items()}
        measured = {name: seconds / steps for name, (seconds, steps) in self._timed.items()}
        pace = statistics.mean(measured[name] / work[name] for name in measured)
        seconds = {name: pace * work[name] for name in variants} | measured
        in_all = sum(self._steps(job) * seconds[job.variant] for job in self._waiting)
        return in_all - step * seconds[self._waiting[0].variant]


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:.0f} days"
