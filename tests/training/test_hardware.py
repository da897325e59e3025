"""Choosing a device and sizing its memory, on GPUs that are played by mocks; and the machine's limits."""

import resource

import pytest
import torch

from benchmarks.stand_ins import write_shards
from objectplay.core.errors import UserError
from objectplay.pipeline.stages import shard
from objectplay.training import hardware
from objectplay.training.backbones.resnet import STEP_BYTES_PER_PIXEL
from objectplay.training.engine import acceleration
from objectplay.training.engine.trainer import Trainer
from tests.support import cli, overrides, shell

GB = 1 << 30
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


def play(monkeypatch, **answers):
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *given, answer=answer: answer)


def test_a_gpu_whose_driver_is_too_old_is_refused(monkeypatch):
    play(monkeypatch, is_available=False, device_count=1)
    with pytest.raises(UserError, match=r"driver.*cu126"):
        hardware.choose_hardware()


@pytest.mark.parametrize(
    ("capability", "built_for", "outcome"),
    [
        ((7, 0), CUDA_13, "cu126"),
        ((12, 0), ["sm_70", "sm_90"], "cu130"),
        ((7, 0), ["sm_70", "sm_90"], torch.float16),
        ((8, 9), CUDA_13, torch.bfloat16),
        ((13, 0), CUDA_13, torch.bfloat16),
    ],
)
def test_a_gpu_is_used_only_with_a_wheel_that_has_its_kernels(monkeypatch, capability, built_for, outcome):
    play(monkeypatch, is_available=True, device_count=1, set_device=None)
    play(monkeypatch, get_device_capability=capability, get_arch_list=built_for)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    if isinstance(outcome, str):
        with pytest.raises(UserError, match=f"no kernels.*{outcome}"):
            hardware.choose_hardware()
    else:
        assert hardware.choose_hardware().precision == outcome


@pytest.mark.parametrize(("card", "jobs"), [(8, 1), (24, 3)])
def test_a_job_keeps_the_images_that_fit_in_its_share(monkeypatch, card, jobs):
    play(monkeypatch, mem_get_info=(int((card - 0.5) * GB), card * GB))
    monkeypatch.setenv("OBJECTPLAY_JOBS_PER_GPU", str(jobs))
    room = hardware.Hardware(torch.device("cuda"), torch.bfloat16).free_bytes_for_images(
        256 * 224**2 * STEP_BYTES_PER_PIXEL
    )
    assert 2 * GB < room < 3.5 * GB  # a step takes 4 GB


def test_a_compiler_that_fails_takes_one_line(monkeypatch, capsys):
    def fail(*given):
        raise RuntimeError("Failed to find C compiler.\nMany more lines")

    monkeypatch.setattr(torch, "compile", lambda function: fail)
    assert not acceleration.compiler_works(torch.device("cpu"))
    assert capsys.readouterr().err.splitlines() == [
        "Training without torch.compile, which is slower. It fails here: Failed to find C compiler."
    ]


@pytest.mark.parametrize("allocate", [lambda: torch.empty(1 << 58), lambda: bytearray(1 << 60)])
def test_running_out_of_memory_names_the_setting(shards, monkeypatch, allocate):
    monkeypatch.setattr(Trainer, "backward", lambda *given: allocate())
    with pytest.raises(UserError, match=r"Out of memory. Lower train\.batch_size"):
        cli("pretrain", shards, "--out", "run")


def test_more_shards_than_the_soft_limit_of_open_files(tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "LOADER_WORKERS", 256)
    shards = write_shards(tmp_path / "shards", 256 * 16, jpegs=[b"unread"] * 4)
    assert len(list(shards.glob("1fps/train-*.tar"))) == 256

    def as_on_macos():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    assert len(shell("objectplay", "pairs", shards, *overrides(), preexec_fn=as_on_macos).split()) == 4097
