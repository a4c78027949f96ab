"""The context of a command's calls into the library."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

import typer

from . import errors
from .backend import Backend, import_backend
from .formatters.files import escape_control_characters
from .progress import make_progress

if TYPE_CHECKING:
    from keras_pointkan import Predictor

MAX_EAGER_FILES = 6  # these take TensorFlow about as long eagerly as one compilation


class Session:
    """Shows progress, and turns the library's errors into a message and an exit status.

    Args:
        context: The context of the command.
        backend: The command's `--backend`, which overrides the global one.
        interrupt_message: Printed after Ctrl-C.
        is_multi_host: Whether this process is one of several hosts.
    """

    def __init__(
        self,
        context: typer.Context,
        backend: Backend | None,
        interrupt_message: str = "Stopped.",
        is_multi_host: bool = False,
    ) -> None:
        self.backend: Backend | None = backend or context.obj
        self.interrupt_message = interrupt_message
        self.is_multi_host = is_multi_host
        self.failure_count = 0
        self.flags = {
            str(parameter.name): parameter.opts[0]
            for parameter in context.command.params
            if parameter.opts[0].startswith("--")
        }
        self.progress = make_progress(self._translate)

    def _translate(self, message: str) -> str:
        return errors.translate_parameters(message, self.flags)

    def start_keras(self, announce: bool = False) -> None:
        """Import Keras. With `announce`, report the backend and the device."""
        description = import_backend(self.backend, initialize_device=not self.is_multi_host)
        if announce and description:
            self.progress.note(description)

    def load_predictor(self, model: str, paths: Sequence[Path] | None = None) -> "Predictor":
        """Load `model`, and import Keras only if it needs that.

        Args:
            model: The name or path of the model.
            paths: The command's files and directories. Without them, the runtime is announced.
        """
        from keras_pointkan import io
        from keras_pointkan.inference import loading

        runtime: loading.Runtime = "keras" if self.backend else "auto"
        if not loading.needs_keras(model, runtime):
            if paths is None:
                self.progress.note("Runtime: ONNX Runtime. Device: CPU.")
            return loading.load_predictor(model)
        loading.locate_model(model, runtime)  # a wrong name fails before the slow import
        self.start_keras(announce=paths is None)
        counts = [len(io.find_files(path)) if path.is_dir() else 1 for path in paths or ()]
        return loading.load_predictor(model, runtime, eager=0 < sum(counts) <= MAX_EAGER_FILES)

    def report_file_error(self, error: Exception) -> None:
        """Report the `error` of one file. The command continues, and exits with status 1."""
        self.failure_count += 1
        self.progress.note(f"Error: {escape_control_characters(str(error))}")

    def __enter__(self) -> Self:
        self._sigterm_handler = signal.getsignal(signal.SIGTERM)
        if not self.is_multi_host:  # a host that is blocked in a collective runs no handler
            # An exception unwinds the stack, which removes partial outputs.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(errors.EXIT_TERMINATED))
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        signal.signal(signal.SIGTERM, self._sigterm_handler)
        self.progress.stop()
        try:
            self._exit_on_error(error)
        except typer.Exit as stop:
            if self.is_multi_host:  # JAX's exit handler would wait five minutes for the others
                time.sleep(1)  # they abort without host 0, and may have an error to print first
                os._exit(stop.exit_code)
            raise

    def _exit_on_error(self, error: BaseException | None) -> None:
        if error is None:
            if self.failure_count:
                raise typer.Exit(errors.EXIT_ERROR)
            return
        if isinstance(error, KeyboardInterrupt):
            print(self.interrupt_message, file=sys.stderr)
            raise typer.Exit(errors.EXIT_INTERRUPTED)
        if isinstance(error, BrokenPipeError):
            return  # as from `| head`; typer exits quietly
        from keras_pointkan import PointKANError

        if isinstance(error, PointKANError | OSError):
            errors.exit_with_error(self._translate(str(error)))
        if errors.is_out_of_memory(error):
            errors.exit_with_error(
                "Out of memory. Lower --batch-size or --points, or use a smaller model."
            )
