from pathlib import Path

import jax
import pytest

from cnnlab import Experiment, UserError
from cnnlab.study import colab
from cnnlab.training import platforms
from tests import tiny

LAUNCH = Path(__file__).parents[2] / "launch.py"


@pytest.fixture
def machine_with(tmp_path, monkeypatch):
    def make(device_file):
        (tmp_path / device_file).touch()
        monkeypatch.setattr(platforms, "DEVICE_FILES", tmp_path)
        monkeypatch.setattr(platforms, "_chosen_by_user", lambda: None)

    return make


@pytest.mark.parametrize("device_file, extra", [("nvidia0", "cuda12"), ("accel0", "tpu")])
def test_an_accelerator_that_jax_cannot_use_is_pointed_out(
    machine_with, device_file, extra, capsys
):
    machine_with(device_file)
    tiny.run(Experiment(tiny.config()), dry_run=True)
    assert f'pip install "jax[{extra}]=={jax.__version__}"' in capsys.readouterr().out


def test_asking_for_it_is_then_an_error_with_the_same_advice(machine_with):
    machine_with("nvidia0")
    with pytest.raises(UserError, match=r"JAX finds no GPU.*has a GPU.*cuda12"):
        tiny.run(Experiment(tiny.config()), platform="gpu")


def test_a_user_who_chose_the_cpu_is_left_in_peace(tmp_path, monkeypatch):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(platforms, "DEVICE_FILES", tmp_path)
    assert platforms.unused_accelerator() is None


def test_jax_platforms_that_names_a_missing_one(python):
    done = python(LAUNCH, "--experiment=baseline", JAX_PLATFORMS="cuda", check=False)
    assert done.returncode == 2
    assert "JAX cannot start on 'cuda', which JAX_PLATFORMS names" in done.stderr
    assert "Traceback" not in done.stderr


def test_colabs_own_disk_is_pointed_out_and_a_mounted_one_is_not(monkeypatch, capsys):
    assert colab.warning(Path("/content/runs")) is None
    monkeypatch.setenv("COLAB_RELEASE_TAG", "any")
    tiny.run(Experiment(tiny.config()), workdir="/content/runs", dry_run=True)
    assert "WILL BE LOST" in capsys.readouterr().out
    assert colab.warning(Path("/dev/runs")) is None
