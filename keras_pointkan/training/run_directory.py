"""A run directory: choosing it, locking it, and the files in it."""

import contextlib
import csv
import dataclasses
import io
import itertools
import json
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import keras
import numpy as np

from .. import plots, zoo
from ..models import PointCloudModel
from ..utils.errors import PointKANError
from ..utils.filesystem import (
    TEMPORARY_PREFIX,
    PathLike,
    atomic_write,
    is_absent_or_empty,
    write_json,
)
from ..zoo.registry import CHECKPOINT_FILE
from .config import TrainingConfig

SETTINGS_FILE = "settings.json"
SPLIT_FILE = "split.json"
LOCK_FILE = ".lock"
STATE_MEMBER = "training_state.npz"
TENSORBOARD_DIRECTORY = "tensorboard"
BEST_WEIGHTS_MEMBER = "best_weights.npz"
HISTORY_MEMBER = "history.json"

History = list[dict[str, float]]


@dataclasses.dataclass
class RunState:
    """What a checkpoint holds beside the model.

    Attributes:
        variables: The optimizer's variables, and dropout's seeds.
        history: A row for each finished epoch.
        best_weights: If the run keeps its best epoch: the model's weights after it.
        saved_epochs: The number of epochs in the checkpoint file.
    """

    variables: list[keras.Variable]
    history: History = dataclasses.field(default_factory=list)
    best_weights: list[np.ndarray] | None = None
    saved_epochs: int = 0


def choose_run_directory(out: PathLike | None, name: str, resume: bool) -> Path:
    """Return the directory of a run.

    Args:
        out: The directory that the user gave, if any.
        name: Without `out`, the candidates are `runs/NAME`, `runs/NAME-2` and so on.
        resume: Take the last candidate that is in use, in place of the first that is not.

    Raises:
        PointKANError: If there is no run to resume, or the directory of a new run is in use.
    """
    if out is None:
        paths = (Path("runs", name if n == 1 else f"{name}-{n}") for n in itertools.count(1))
        last_used = directory = next(paths)
        while not is_absent_or_empty(directory):
            last_used = directory
            directory = next(paths)
        directory = last_used if resume else directory
    else:
        directory = Path(out).expanduser()
    if resume and not (directory / SETTINGS_FILE).is_file():
        raise PointKANError(
            f"There is no run to resume in {directory}. Name it with `out`, or omit `resume`."
        )
    if not resume:
        _check_unused(directory)
    return directory


def _check_unused(directory: Path) -> None:
    if (directory / SETTINGS_FILE).exists():
        raise PointKANError(
            f"{directory} already holds a run. Choose another `out`, or if that run was "
            "interrupted, repeat its command with `resume=True`."
        )
    if directory.is_file() or any(
        not path.name.startswith((LOCK_FILE, TEMPORARY_PREFIX)) for path in directory.glob("*")
    ):
        raise PointKANError(f"{directory} exists and is not empty. Choose another `out`.")


@contextlib.contextmanager
def lock_run_directory(directory: Path, new_config: TrainingConfig | None) -> Iterator[None]:
    """Lock `directory` against other processes, and for a new run, write `new_config` to it.

    Raises:
        PointKANError: If another process holds the lock, or has started a run there.
    """
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / LOCK_FILE).acquire(timeout=0)
    except filelock.Timeout:
        raise PointKANError(f"Another process is training in {directory}.") from None
    with lock:
        if new_config:
            _check_unused(directory)
            write_json(directory / SETTINGS_FILE, new_config.model_dump(mode="json"))
        for stale_directory in directory.glob(f"{TEMPORARY_PREFIX}*"):  # from a killed process
            shutil.rmtree(stale_directory)
        yield


def read_config(path: Path) -> TrainingConfig:
    """Return the config in the file or run directory `path`, or raise `PointKANError`."""
    path = path / SETTINGS_FILE if path.is_dir() else path
    try:
        return TrainingConfig.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise PointKANError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise PointKANError(f"{path} is not the settings of a run.") from None


def save_checkpoint(directory: Path, model: PointCloudModel, state: RunState) -> None:
    """Atomically replace the checkpoint: a `.keras` file of `model` that also holds `state`."""
    members = {STATE_MEMBER: [variable.numpy() for variable in state.variables]}
    if state.best_weights:
        members[BEST_WEIGHTS_MEMBER] = state.best_weights
    with atomic_write(directory / CHECKPOINT_FILE) as temporary_path:
        model.save(temporary_path)
        with zipfile.ZipFile(temporary_path, "a") as archive:
            for name, arrays in members.items():
                np.savez(content := io.BytesIO(), *arrays)
                archive.writestr(name, content.getbuffer())
            archive.writestr(HISTORY_MEMBER, json.dumps(state.history))
    state.saved_epochs = len(state.history)
    _write_history(directory, state.history)


def restore_checkpoint(directory: Path, state: RunState) -> None:
    """Fill `state` with the checkpointed values.

    Raises:
        PointKANError: If the checkpoint is corrupt or does not match `state.variables`.
    """
    path = directory / CHECKPOINT_FILE
    try:
        with zipfile.ZipFile(path) as archive:

            def read_arrays(name: str) -> list[np.ndarray]:
                return list(np.load(io.BytesIO(archive.read(name))).values())

            for variable, array in zip(state.variables, read_arrays(STATE_MEMBER), strict=True):
                variable.assign(array)
            state.history = json.loads(archive.read(HISTORY_MEMBER))
            state.saved_epochs = len(state.history)
            if BEST_WEIGHTS_MEMBER in archive.namelist():
                state.best_weights = read_arrays(BEST_WEIGHTS_MEMBER)
    except (KeyError, ValueError, zipfile.BadZipFile) as error:
        raise PointKANError(f"Cannot resume from {path}: {error}") from None


def _write_history(directory: Path, history: History) -> None:
    with atomic_write(directory / "history.csv") as path, path.open("w", newline="") as file:
        writer = csv.DictWriter(file, history[0])
        writer.writeheader()
        writer.writerows(history)


def save_finished_run(directory: Path, model: PointCloudModel, history: History) -> None:
    """Write `history` and then `model`, whose file marks the run as finished."""
    _write_history(directory, history)
    plots.plot_history(history, directory / "history.png")
    zoo.save(model, directory)
    (directory / CHECKPOINT_FILE).unlink()
