"""`cnnlab.run`: from an experiment to its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from cnnlab.data import Dataset
from cnnlab.errors import UserError
from cnnlab.study import cluster as clusters
from cnnlab.study import opening
from cnnlab.study import tensorboard as boards
from cnnlab.study.canonical import digest
from cnnlab.study.closing import conclude
from cnnlab.study.experiment import Experiment, Overrides
from cnnlab.study.plan import Plan
from cnnlab.study.planning import make_plan
from cnnlab.study.request import Request
from cnnlab.study.results import Results, complete
from cnnlab.study.workdir import Workdir
from cnnlab.study.worker import Worker
from cnnlab.terminal import make_console
from cnnlab.training import hosts, platforms


def run(
    experiment: Experiment | str | Path,
    *,
    preset: str | None = None,
    dataset: str | Path | Dataset | None = None,
    variants: str | Sequence[str] | None = None,
    seeds: int | None = None,
    overrides: Overrides | None = None,
    workdir: str | Path | None = None,
    platform: str | None = None,
    cluster: str | None = None,
    resources: Mapping[str, Any] | None = None,
    tensorboard: bool = False,
    report: bool = True,
    dry_run: bool = False,
    quiet: bool = False,
) -> Results:
    """Run an experiment, a shipped one by name, or a file. The arguments are the launcher's flags.

    `overrides` is `--set`, as in `{"epochs": 2}`. A user's mistake raises `UserError`.
    """
    if tensorboard:
        boards.require()
    if resources and not cluster:
        raise UserError("--resource is for the tasks of a --cluster, and none is given.")
    platforms.check_name(platform)
    platforms.start(None if cluster else platform)  # a login node need not have what tasks need
    overrides = {**(overrides or {}), **({} if dataset is None else {"dataset": dataset})}
    if isinstance(variants, str):
        variants = [variants]
    names = None if variants is None else tuple(variants)
    plan = make_plan(Request(experiment, preset, names, seeds, overrides, workdir))
    _check_hosts_agree(plan)
    home, console = Workdir.choose(workdir, plan), make_console(quiet or not hosts.is_first())
    executor = cluster and clusters.make_executor(cluster, resources or {}, home)
    opening.print_opening(console, home, cluster)
    if dry_run:
        opening.print_plan(console, plan)
        rows = [plan.row(job) | {"status": "planned"} for job in plan.trials]
        return Results(home.path, complete(rows))

    home.open()
    if executor:
        clusters.run_arrays(executor, home, console, platform, tensorboard)
    else:
        Worker(home, console, tensorboard).work(plan.searches + plan.trials)
    return _finish(home, console, report)


@hosts.on_first
def _finish(home: Workdir, console: Console, report: bool) -> Results:
    results = conclude(home.path, console, report)
    asked = {(job.variant, job.seed) for job in home.plan.trials}
    rows = [row for row in results.rows if (row["variant"], row["seed"]) in asked]
    return replace(results, rows=rows)


def _check_hosts_agree(plan: Plan) -> None:
    ours = digest([plan.seeds, [variant.identity.digest for variant in plan.variants.values()]])
    if len(np.unique(hosts.gathered(np.uint32(int(ours, 16))))) > 1:
        raise UserError("The hosts differ in their command, experiment or data. Give all the same.")
