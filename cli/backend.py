"""Choosing a Keras backend, and importing it without its log output."""

import contextlib
import enum
import gc
import io
import json
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from .errors import exit_with_error


class Backend(enum.StrEnum):
    """The values of `--backend`."""

    tensorflow = "tensorflow"
    jax = "jax"
    torch = "torch"


@contextlib.contextmanager
def capture_native_output() -> Iterator[io.StringIO]:
    """Redirect file descriptors 1 and 2 to a buffer, which is filled on exit.

    TensorFlow's C++ code ignores its log level at times.
    """
    captured = io.StringIO()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with tempfile.TemporaryFile() as sink:
        for descriptor in saved:
            os.dup2(sink.fileno(), descriptor)
        try:
            yield captured
        finally:
            sys.stdout.flush()
            for descriptor, duplicate in saved.items():
                os.dup2(duplicate, descriptor)
                os.close(duplicate)
            sink.seek(0)
            captured.write(sink.read().decode(errors="replace"))


def _read_configured_backend() -> str:
    """Return the backend in `keras.json`, which Keras' first import sets to TensorFlow."""
    path = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
    try:
        return str(json.loads(path.read_bytes())["backend"])
    except (OSError, ValueError, KeyError):
        return "tensorflow"


def import_backend(backend: Backend | None, initialize_device: bool = True) -> str:
    """Import Keras on `backend`, or on the default one. Exit if that is not installed.

    Args:
        backend: The value of `--backend`.
        initialize_device: False on one of several hosts, which must connect before that.

    Returns:
        A description of the backend and the device, or without `initialize_device`, `""`.
    """
    from .compile_cache import enable_compile_cache
    from .gpu import explain_cpu_fallback

    if backend:
        os.environ["KERAS_BACKEND"] = backend
    elif (name := os.environ.get("KERAS_BACKEND")) and name not in list(Backend):
        exit_with_error(f"KERAS_BACKEND is {name!r}. Choose from: {', '.join(Backend)}.")
    elif not name and not find_spec("tensorflow") and _read_configured_backend() == "tensorflow":
        os.environ["KERAS_BACKEND"] = next(filter(find_spec, Backend), "tensorflow")
    enable_compile_cache()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        gc.disable()  # the collector would rescan the import's long-lived objects many times
        with capture_native_output() as log:
            from keras_pointkan.ops import device

            device.configure_allocator()
            description = device.describe_backend() if initialize_device else ""
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in ("keras", *Backend):
            raise
        others = [name for name in Backend if name != missing and find_spec(name)]
        hint = (
            f"\nOr give --backend {' or '.join(others)}." if others and missing != "keras" else ""
        )
        exit_with_error(
            f"This needs {missing}, which is not installed. Run: pip install {missing}{hint}"
        )
    finally:
        gc.freeze()
        gc.enable()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    if initialize_device and device.get_device_type() == "cpu":
        reason = explain_cpu_fallback(sys.modules["keras"].backend.backend(), log.getvalue())
        return f"{description} {reason}" if reason else description
    return description
