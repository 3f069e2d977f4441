"""Colab throws its own disk away when the runtime ends."""

import os
from pathlib import Path


def warning(workdir: Path) -> str | None:
    """Drive and buckets are mounted below the root, so the disk is told by its device."""
    if "COLAB_RELEASE_TAG" not in os.environ:
        return None
    nearest = next(folder for folder in (workdir, *workdir.parents) if folder.exists())
    if nearest.stat().st_dev != Path("/").stat().st_dev:
        return None
    return (
        f"{workdir} is on Colab's own disk, and WILL BE LOST when the runtime ends. To keep it, "
        'run google.colab.drive.mount("/content/drive") and set the environment variable '
        "CNNLAB_RUNS_DIR to /content/drive/MyDrive/cnnlab."
    )
