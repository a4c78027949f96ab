"""The `train` workflow: load the data, train with checkpoints, score once, and save."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import keras

from ..data.arrays import InMemoryData
from ..inference import Predictor
from ..models import PointCloudModel
from ..models.wrapping import attach_wrapper
from ..ops import device
from ..progress import SILENT, Progress
from ..tasks import Scores
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike, write_json
from ..zoo.card_sections import ScoresSection
from ..zoo.registry import CATEGORIES_DIRECTORY, CHECKPOINT_FILE, DEFAULT_CLASSIFIER, MODEL_FILE
from . import callbacks as run_callbacks
from . import extensions, run_directory
from .calibration import calibrate_logits
from .config import TrainingConfig, check_resumable
from .datasets import DatasetSplits, Splits, load_splits
from .distribution import Hosts, initialize_distribution
from .embedding import fit_embedding
from .initialization import initialize_model, restore_model
from .inputs import resolve_inputs
from .model_card import describe_training
from .resolution import make_config, repeat_arguments, scale_batch_size
from .run_directory import RunState
from .trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        folder: The run directory.
        model: The trained model.
        scores: Its scores on the test split, or on the validation split if there is no other.
    """

    folder: Path
    model: PointCloudModel
    scores: Scores


def train(
    source: PathLike | keras.Model | None = None,
    dataset: PathLike | InMemoryData | None = None,
    data_dir: PathLike | None = None,
    *,
    validation_data: InMemoryData | None = None,
    test_data: InMemoryData | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    augmentation: Sequence[keras.Layer] = (),
    tensorboard: bool = False,
    devices: str = "one",
    hosts: Hosts | None = None,
    progress: Progress = SILENT,
    **overrides: Any,
) -> Run:
    """Train an architecture or a Keras model, or fine-tune a saved one, and score the result.

    This seeds the global generators of Python, NumPy and the backend, and calls
    `configure_allocator`.

    Args:
        source: An architecture, a name for `zoo.load`, or a Keras model to train in place.
        dataset: The name of a dataset, a directory of your own files, a single tile, a dataset from
            `data.load`, or a pair `(points, labels)`.
        data_dir: A local copy of the named dataset, in place of a download.
        validation_data, test_data: For an in-memory `dataset`: the data to score after each epoch,
            and at the end. Without either, a tenth of `dataset` is held out for validation.
        config: The `settings.json` of a run to repeat. The other arguments take precedence.
        out: The run directory, new or empty. By default, a new one under `runs/`.
        resume: Continue the run in `out` from its checkpoint.
        callbacks: Keras callbacks. An epoch's logs include the validation metrics, as `val_NAME`.
        augmentation: `layers.Augmentation` layers, to apply after those of the recipe.
        tensorboard: Also write the history to `tensorboard` in the run directory.
        devices: Under JAX, `"all"` splits each batch over every device.
        hosts: Join other processes, each with all its devices. Only host 0 writes the run.
        progress: Receives progress and notes.
        **overrides: `seed`, `recipe`, `task`, recipe fields, the architecture's settings, and for
            a directory, `up`, `channels`, `columns` and `units`.

    Returns:
        The finished `Run`.

    Raises:
        PointKANError: If an argument or the data is invalid, `out` is in use, or training diverges.
    """
    device.configure_allocator()
    context = initialize_distribution(devices, hosts, progress)
    try:
        extensions.check_extensions(callbacks, augmentation, tensorboard)
        repeated = run_directory.read_config(Path(config).expanduser()) if config else None
        if repeated:
            source, dataset, data_dir = repeat_arguments(repeated, source, dataset, data_dir)
        inputs = resolve_inputs(source, dataset, validation_data, test_data, overrides)
        given_model = inputs.source if isinstance(inputs.source, PointCloudModel) else None
        if resume and out and (Path(out).expanduser() / run_directory.SETTINGS_FILE).is_file():
            # The task that a directory implies depends on the release that started the run.
            stored = run_directory.read_config(Path(out).expanduser())
            if stored.directory_options and not stored.base and given_model is None:
                overrides = {"task": stored.task, **overrides}
        settings = make_config(
            inputs.source, inputs.dataset, overrides, data_dir, progress, repeated
        )
        described = {
            "augmentation": extensions.describe_augmentation(augmentation),
            "layer_classes": extensions.list_layer_classes(given_model),
        }
        settings = settings.model_copy(update=described)
        if repeated and repeated.augmentation and not augmentation:
            raise PointKANError(
                f"The run of `config` had `augmentation`: {', '.join(repeated.augmentation)}. "
                "Pass it to keras_pointkan.train again."
            )
        extensions.check_normals(augmentation, settings.settings.get("normals", False))
        stem = Path(settings.base or settings.architecture).stem
        name = f"{stem}-{Path(settings.dataset).name}"
        directory = run_directory.choose_run_directory(out, name, resume)
        if resume:
            stored = run_directory.read_config(directory)
            check_resumable(settings, stored)
            settings = stored
        if data_dir is not None:
            absolute = str(Path(data_dir).expanduser().absolute())
            settings = settings.model_copy(update={"data_dir": absolute})
        settings, splits = load_splits(settings, inputs, progress)
        if isinstance(splits, DatasetSplits) and not (resume or repeated):
            settings = scale_batch_size(settings, len(splits.train), progress)
        if repeated and repeated.fingerprint != settings.fingerprint:
            progress.note(f"The training data differs from that of the run in {config}.")
        candidates = (directory / MODEL_FILE, directory / CHECKPOINT_FILE)
        saved = next((path for path in candidates if resume and path.exists()), None)
        # Built before the directory is created, so that an error leaves nothing behind.
        if saved:
            model = restore_model(saved, given_model)
        else:
            model = initialize_model(settings, splits, given_model, progress)
    except Exception:
        context.synchronize(None)
        raise
    context.synchronize(
        {
            "settings": settings.model_dump_json(include={"seed", "recipe", "settings"}).encode(),
            "data": str(settings.fingerprint).encode(),
            "initial weights": b"".join(array.tobytes() for array in model.get_weights()),
        }
    )
    if given_model is not None:
        attach_wrapper(source, given_model)
    predictor = model.build_predictor()
    if saved == directory / MODEL_FILE:
        progress.note(f"The run in {directory} has already finished.")
        return Run(directory, model, _score_model(predictor, splits, progress))

    recipe = settings.recipe
    trainer = Trainer(
        model,
        recipe,
        splits.make_batches(settings),
        splits.count_classes(),
        splits.make_augmentation(settings, augmentation),
        context,
    )
    state = RunState(trainer.get_state_variables())
    lock = run_directory.lock_run_directory(directory, None if resume else settings)
    with lock if context.is_primary else contextlib.nullcontext():
        if splits.files and context.is_primary:
            write_json(directory / run_directory.SPLIT_FILE, splits.files)
        if saved:
            run_directory.restore_checkpoint(directory, state)
        purpose = f" for {settings.task}" if settings.directory_options else ""
        position = f", after epoch {len(state.history)}" if state.history else ""
        progress.note(
            f"{'Resuming' if resume else 'Training'} {settings.architecture} "
            f"({model.card.parameters:,} weights){purpose} on "
            f"{settings.dataset if settings.has_arrays else dataset} "
            f"({splits.describe_size()}) in {directory}{position}"
        )
        own_callbacks = _make_callbacks(trainer, state, predictor, splits, directory, tensorboard)
        own_callbacks.append(run_callbacks.ProgressReporter(trainer, state, progress))
        _run_epochs(trainer, state, [*own_callbacks, *callbacks], directory, progress)
        training = describe_training(settings, state.history, context)
        if state.best_weights:
            model.set_weights(state.best_weights)
            training["best_epoch"] = run_callbacks.find_best_epoch(state.history)
            progress.note(f"Keeping epoch {training['best_epoch']}, the best on validation.")
        calibrate_logits(model, recipe)
        model.card.embedding = fit_embedding(predictor, settings, splits, progress)
        if model.card.auxiliary_classifier == CATEGORIES_DIRECTORY and context.is_primary:
            _train_category_classifier(settings, directory / CATEGORIES_DIRECTORY, progress)
        scores = _score_model(predictor, splits, progress)
        model.card.scores = cast(ScoresSection, scores.summarize())
        model.card.training = training
        if context.is_primary:
            run_directory.save_finished_run(directory, model, state.history)
    context.synchronize({})  # the other hosts must not exit while host 0 is writing
    return Run(directory, model, scores)


def _make_callbacks(
    trainer: Trainer,
    state: RunState,
    predictor: Predictor,
    splits: Splits,
    directory: Path,
    tensorboard: bool,
) -> list[keras.callbacks.Callback]:
    callbacks = [run_callbacks.DivergenceCheck(trainer), run_callbacks.EpochTimer(trainer)]
    validation: Any = splits.validation
    if validation is not None:
        callbacks.append(
            run_callbacks.Validation(lambda: splits.score_split(predictor, validation).metrics)
        )
    callbacks.append(run_callbacks.HistoryRecorder(state))
    if trainer.recipe.selects_best_epoch:
        callbacks.append(run_callbacks.BestEpochTracker(trainer, state))
    if trainer.context.is_primary:
        callbacks.append(run_callbacks.CheckpointSaver(trainer, state, directory))
        if tensorboard:
            log_directory = directory / run_directory.TENSORBOARD_DIRECTORY
            callbacks.append(run_callbacks.TensorBoardLogger(state, log_directory))
    return callbacks


def _run_epochs(
    trainer: Trainer,
    state: RunState,
    callbacks: Sequence[keras.callbacks.Callback],
    directory: Path,
    progress: Progress,
) -> None:
    try:
        if not run_callbacks.should_stop_early(state.history, trainer.recipe.early_stopping):
            trainer.fit(callbacks, finished_epochs=len(state.history))
    except run_callbacks.DivergenceError as error:
        kept = f"Epoch {state.saved_epochs} is kept in {directory / CHECKPOINT_FILE}."
        message = f"{error} {kept if state.saved_epochs else 'No epoch had finished.'}"
        raise run_callbacks.DivergenceError(message) from None
    finally:
        progress.stop()


def _train_category_classifier(config: TrainingConfig, out: Path, progress: Progress) -> None:
    """Train the auxiliary classifier with which `segment` infers a file's category."""
    progress.note("Training a classifier of the categories.")
    overrides: dict[str, Any] = {"up": config.up, "seed": config.seed}
    inherited = "columns", "least_steps", "size"
    overrides |= {k: v for k, v in config.overrides.items() if k in inherited}
    resume = (out / run_directory.SETTINGS_FILE).exists()
    dataset = Path(config.dataset)
    train(DEFAULT_CLASSIFIER, dataset, out=out, resume=resume, progress=progress, **overrides)


def _score_model(predictor: Predictor, splits: Splits, progress: Progress) -> Scores:
    split, dataset = splits.get_scored_split()
    scores = splits.score_split(predictor, cast(Any, dataset), progress)
    return dataclasses.replace(scores, split=split, excluded_files=splits.excluded_count)
