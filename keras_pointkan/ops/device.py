"""The active backend, device type and tracing mode, and the memory allocator's settings."""

import contextlib
import contextvars
import ctypes
import functools
import os
import platform
from collections.abc import Iterator

import keras

from ..utils.concurrency import get_cpu_count

# Parameter numbers of `mallopt`, from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_TOP_PAD = -2
M_MMAP_THRESHOLD = -3
M_MMAP_MAX = -4
M_ARENA_MAX = -8
MALLOC_OPTIONS = {M_MMAP_MAX: 0, M_ARENA_MAX: 1}
# TensorFlow pools its tensors, but not XLA's scratch buffers. The pad keeps a thread's heap mapped.
TENSORFLOW_MALLOC_OPTIONS = {M_MMAP_THRESHOLD: 32 << 20, M_TOP_PAD: 64 << 20}

_portable_tracing = contextvars.ContextVar("portable_tracing", default=False)


def configure_allocator() -> None:
    """Make this process reuse freed CPU buffers, and TensorFlow take GPU memory only as needed.

    By default each step returns its buffers to the operating system, and the next step incurs page
    faults for new ones. This sets `TF_CPU_ALLOCATOR_USE_BFC` and `TF_FORCE_GPU_ALLOW_GROWTH`,
    which TensorFlow reads before its first operation, so call it before building or loading a
    model. It also calls glibc's `mallopt`. Allocator settings that the environment has are kept.
    """
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        # TensorFlow's threads would contend for the lock of a single arena.
        needs_arenas = keras.backend.backend() == "tensorflow" and get_cpu_count() > 1
        options = TENSORFLOW_MALLOC_OPTIONS if needs_arenas else MALLOC_OPTIONS
        for option, value in ({M_TRIM_THRESHOLD: 2**31 - 1} | options).items():
            ctypes.CDLL(None).mallopt(option, value)


@contextlib.contextmanager
def set_context_flag(flag: contextvars.ContextVar[bool]) -> Iterator[None]:
    """Set `flag` to `True` inside a `with` block, and restore its previous value on exit."""
    token = flag.set(True)
    try:
        yield
    finally:
        flag.reset(token)


def portable_tracing() -> contextlib.AbstractContextManager[None]:
    """Return a context in which layers trace for a runtime without XLA's operator fusion."""
    return set_context_flag(_portable_tracing)


def is_portable_tracing() -> bool:
    """Return whether the caller is inside `portable_tracing()`."""
    return _portable_tracing.get()


@functools.cache
def get_device_type() -> str:
    """Return `"cpu"`, or the type of accelerator that the backend uses, such as `"gpu"`."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return "gpu" if tf.config.list_physical_devices("GPU") else "cpu"
    if keras.backend.backend() == "jax":
        import jax

        return jax.default_backend()
    device_type = keras.ops.zeros(()).device.type
    return "gpu" if device_type == "cuda" else device_type


def get_accelerator_name() -> str | None:
    """Return the model name of the GPU in use, such as `"NVIDIA H200"`, or `None` without one."""
    if get_device_type() != "gpu":
        return None
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        first_gpu = tf.config.list_physical_devices("GPU")[0]
        return tf.config.experimental.get_device_details(first_gpu).get("device_name")
    if keras.backend.backend() == "jax":
        import jax

        return jax.local_devices()[0].device_kind
    import torch

    return torch.cuda.get_device_name()


def has_xla() -> bool:
    """Return whether the backend can compile with XLA."""
    return keras.backend.backend() in ("tensorflow", "jax")


def is_compiling_for_cpu() -> bool:
    """Return whether the caller's operations are for XLA on a CPU, where loops are cheap."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if tf.executing_eagerly():
            return False
    return has_xla() and get_device_type() == "cpu" and not is_portable_tracing()


def describe_backend() -> str:
    """Return a line such as `"Backend: jax with XLA. Device: CPU."`."""
    compiler = " with XLA" if has_xla() else ""
    return f"Backend: {keras.backend.backend()}{compiler}. Device: {get_device_type().upper()}."
