"""The machine's NVIDIA GPUs, and the reason why a backend does not use them."""

import functools
import os
import platform
import re
import shutil
import subprocess
from importlib import metadata

QUERY_TIMEOUT_SECONDS = 10
# For each backend: the prefix of a package that its CUDA build installs, and the command for it.
CUDA_BUILDS = {
    "tensorflow": ("nvidia-cudnn-cu12", 'pip install "keras-pointkan[gpu]"'),
    "jax": ("jax-cuda", 'pip install "keras-pointkan[jax-gpu]"'),
    "torch": ("nvidia-cublas", "the command for a CUDA build from pytorch.org"),
}
FAILURE_PATTERN = re.compile(r"(?i)^(?=.*(cuda|cudnn|cuinit|gpu))(?=.*(fail|error|cannot|not )).*")


@functools.cache
def list_nvidia_gpus() -> list[str]:
    """Return the model name of each GPU that the NVIDIA driver reports."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    command = [program, "--query-gpu=name", "--format=csv,noheader"]
    try:
        output = subprocess.check_output(command, text=True, timeout=QUERY_TIMEOUT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return []
    return output.strip().splitlines()


def explain_cpu_fallback(backend: str, log: str) -> str | None:
    """Return why `backend` runs on the CPU and what to do, or `None` if there is no NVIDIA GPU.

    Args:
        backend: The name of the backend.
        log: What it printed while it looked for devices.
    """
    if not (gpus := list_nvidia_gpus()):
        return None
    subject = f"{backend} does not use the {gpus[0]}"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"{subject}, because CUDA_VISIBLE_DEVICES is {visible!r}."
    if backend == "jax" and os.environ.get("JAX_PLATFORMS") == "cpu":
        return f"{subject}, because JAX_PLATFORMS is 'cpu'."
    if backend != "torch" and platform.system() != "Linux":
        return f"{subject}: it supports CUDA only on Linux. Use WSL 2, or --backend torch."
    prefix, command = CUDA_BUILDS[backend]
    names = (package.name.replace("_", "-") for package in metadata.distributions())
    if not any(name.startswith(prefix) for name in names):
        return f"{subject}, because its CUDA libraries are not installed. Run: {command}"
    failure = next(filter(FAILURE_PATTERN.match, log.splitlines()), None)
    cause = f"It reports: {failure.strip()}" if failure else "It could not initialize CUDA."
    return f"{subject}. {cause} Update the NVIDIA driver, and run: {command}"
