"""A study as job arrays, with one task for each trial. The machines share the workdir."""

import importlib.util
import signal
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rich.console import Console

from cnnlab.errors import UserError, blame, look_up
from cnnlab.phrases import counted
from cnnlab.study.layout import JOBS_FOLDER, Job
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from cnnlab.study.workdir import Workdir
from cnnlab.study.worker import Worker
from cnnlab.terminal import make_console
from cnnlab.training import platforms
from cnnlab.training.interruption import Interrupted

CLUSTERS = dict.fromkeys(["slurm", "local"])
RESOURCES = {"name": "cnnlab", "timeout_min": 60}


def make_executor(cluster: str, resources: Mapping[str, Any], home: Workdir) -> Any:
    look_up("cluster", cluster, CLUSTERS)
    if importlib.util.find_spec("submitit") is None:
        raise UserError("--cluster needs submitit: pip install submitit")
    import cloudpickle
    import submitit

    # A task gets such code by value, and could not tell whether it is still the same.
    if b"__main__" in cloudpickle.dumps(home.plan.request):
        raise UserError(
            "Tasks cannot import the classes and functions of a script or a notebook. Put the "
            "experiment in a file of its own, and give that file's path."
        )
    with blame(f"Cannot use the cluster {cluster!r}"):
        executor = submitit.AutoExecutor(home.path / JOBS_FOLDER, cluster=cluster)
        executor.update_parameters(**{**RESOURCES, **resources})
    return executor


def run_arrays(
    executor: Any, home: Workdir, console: Console, platform: str | None, tensorboard: bool
) -> None:
    """One array for the searches and then one for the trials. Returns when they have ended."""
    plan = home.plan
    for stage in (plan.searches, plan.trials):
        if not (jobs := home.unfinished(stage)):
            continue
        digests = [plan.variants[job.variant].identity.digest for job in jobs]
        with blame("Cannot submit the tasks"):
            work = Task(plan.request, home.path, platform, tensorboard)
            tasks = executor.map_array(work, jobs, digests)
        console.print(
            f"Submitted {counted(len(tasks), 'task')}, from {tasks[0].job_id} on. They go on if "
            f"this command is stopped. Their logs: {home.path / JOBS_FOLDER}"
        )
        for job, task in zip(jobs, tasks, strict=True):
            error = task.exception()
            if error is not None:
                _record_loss(home, job, f"Its task {task.job_id} failed; see {task.paths.stderr}")
            row = home.result(job) or {}
            console.print(
                f"{job}: {row.get('status', 'unfinished')}. {row.get('problem', '')}".strip()
            )
    home.write_results()


@dataclass(frozen=True)
class Task:
    request: Request
    workdir: Path
    platform: str | None
    tensorboard: bool

    def __call__(self, job: Job, digest: str) -> None:
        platforms.start(self.platform)
        plan = make_plan(replace(self.request, variants=(job.variant,)))
        if plan.variants[job.variant].identity.digest != digest:
            raise UserError("The experiment or its data changed while this task was in the queue.")
        worker = Worker(Workdir(self.workdir, plan), make_console(), self.tensorboard)
        while True:
            try:
                return worker.work([job])
            except Interrupted as stop:
                # Now that the trial is saved, submitit queues the task again or lets it go on.
                signal.raise_signal(stop.number)

    def checkpoint(self, job: Job, digest: str) -> Any:
        """submitit calls this at a pre-emption or a time limit. The task then resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job, digest)


def _record_loss(home: Workdir, job: Job, problem: str) -> None:
    with home.claim(job, wait=False) as is_ours:
        if is_ours and home.unfinished([job]):
            home.end(job, home.plan.row(job) | {"status": "failed", "problem": problem})
