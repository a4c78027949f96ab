"""`pointkan train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import keras_pointkan

from .. import options
from ..errors import EXIT_USAGE, exit_with_error
from ..formatters import tables
from ..session import Session

RESERVED_KEYS = (
    *("source", "dataset", "data_dir", "validation_data", "test_data", "config", "out", "resume"),
    *("callbacks", "augmentation", "tensorboard", "devices", "hosts", "progress"),
)
INTERRUPT_MESSAGE = "Stopped. Repeat the command with --resume to continue from the last epoch."


def run_train(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Argument(metavar="ARCH|MODEL", help="An architecture, or a model to fine-tune."),
    ] = None,
    dataset: Annotated[str | None, options.DATASET_OPTION] = None,
    data_dir: options.DataDir = None,
    out: Annotated[
        Path | None, typer.Option(help="The run directory. By default, a new one under runs/.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(help="Repeat the run of this settings.json. Other options take precedence."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Passes over the data.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=2, help="Clouds per step.")] = None,
    points: options.Points = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The random seed. By default, 0.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A setting of the architecture or the recipe, such as degree=2 or recipe=paper. "
            "Repeat it for more.",
        ),
    ] = None,
    up: Annotated[
        str | None,
        typer.Option(
            metavar="|".join([*options.AXES, "any"]), help="For a directory: the up axis."
        ),
    ] = None,
    columns: options.Columns = None,
    units: options.Units = None,
    precision: Annotated[
        str | None,
        typer.Option(metavar="full|mixed", help="mixed multiplies wide layers in bfloat16."),
    ] = None,
    early_stopping: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="EPOCHS",
            help="Stop when validation has not improved for this long, and keep the best epoch.",
        ),
    ] = None,
    keep_best: Annotated[
        bool, typer.Option("--keep-best", help="Keep the epoch with the best validation score.")
    ] = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also write the history for TensorBoard.")
    ] = False,
    devices: Annotated[
        str, typer.Option(metavar="one|all", help="all splits each batch, under --backend jax.")
    ] = "one",
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For several hosts: host 0's address.")
    ] = None,
    hosts: Annotated[int | None, typer.Option(min=1, help="The number of hosts.")] = None,
    host_index: Annotated[
        int | None, typer.Option(min=0, help="This host's index, from 0.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    as_json: options.Json = False,
    backend: options.BackendOption = None,
) -> None:
    """Train an architecture or fine-tune a model, then score it."""
    shortcuts = {
        "epochs": epochs,
        "batch_size": batch_size,
        "points": points,
        "seed": seed,
        "up": up and up.lower(),
        "columns": columns,
        "units": units,
        "precision": precision,
        "early_stopping": early_stopping,
        "keep_best": keep_best or None,
    }
    if not (config or (source and dataset)):
        exit_with_error("Give ARCH|MODEL and --dataset, or --config.", EXIT_USAGE)
    overrides = _parse_overrides(shortcuts, assignments or [])
    if len({value is None for value in (coordinator, hosts, host_index)}) > 1:
        exit_with_error("--coordinator, --hosts and --host-index go together.", EXIT_USAGE)
    with Session(context, backend, INTERRUPT_MESSAGE, is_multi_host=bool(hosts)) as session:
        session.start_keras(announce=True)
        membership = None
        if hosts:
            membership = keras_pointkan.training.Hosts(coordinator or "", hosts, host_index or 0)
        run = keras_pointkan.train(
            source,
            dataset,
            data_dir,
            config=config,
            out=out,
            resume=resume,
            tensorboard=tensorboard,
            devices=devices.lower(),
            hosts=membership,
            progress=session.progress,
            **overrides,
        )
        session.progress.note(f"The model is in {run.folder / 'model.keras'}")
        tables.print_scores(run.scores.as_json() | {"run": str(run.folder)}, as_json)


def _parse_overrides(shortcuts: Mapping[str, object], assignments: list[str]) -> dict[str, Any]:
    """Merge the options that are short for `--set` with the `KEY=VALUE` strings of `--set`."""
    overrides = {name: str(value) for name, value in shortcuts.items() if value is not None}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        name = name.replace("-", "_")
        if not (name and equals and value):
            exit_with_error(f"--set takes KEY=VALUE, such as degree=2. Received: {assignment!r}.")
        if name in RESERVED_KEYS:
            exit_with_error(f"{name} is not a setting; see `pointkan train --help`.")
        if overrides.setdefault(name, value) != value:
            exit_with_error(f"{name} is given twice, as {overrides[name]} and as {value}.")
    return overrides
