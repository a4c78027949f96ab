"""The explanation of a fallback to the CPU, with a simulated NVIDIA driver."""

import os
from types import SimpleNamespace

import pytest
from pointkan_cli import compile_cache, gpu


@pytest.fixture
def install_driver(tmp_path, monkeypatch):
    def write_program(model):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{model}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        gpu.list_nvidia_gpus.cache_clear()

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    yield write_program
    gpu.list_nvidia_gpus.cache_clear()


def test_fallback_names_gpu_cause_and_remedy(install_driver, monkeypatch):
    install_driver("NVIDIA T4")
    monkeypatch.setattr(gpu.metadata, "distributions", list)
    assert "NVIDIA T4, because its CUDA libraries" in gpu.explain_cpu_fallback("jax", "")
    assert "keras-pointkan[jax-gpu]" in gpu.explain_cpu_fallback("jax", "")
    installed = [SimpleNamespace(name="nvidia_cudnn_cu12")]
    monkeypatch.setattr(gpu.metadata, "distributions", lambda: installed)
    log = "oneDNN is on\nfailed call to cuInit: CUDA_ERROR_NO_DEVICE\n"
    assert "It reports: failed call to cuInit" in gpu.explain_cpu_fallback("tensorflow", log)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES is ''" in gpu.explain_cpu_fallback("torch", "")


def test_compile_cache_key_depends_on_gpu_model(install_driver):
    install_driver("NVIDIA T4")
    first = compile_cache._compute_machine_key()
    install_driver("NVIDIA H100")
    assert compile_cache._compute_machine_key() != first
