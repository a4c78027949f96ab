"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from .backend import Backend

AXES = ("auto", "x", "y", "z", "-x", "-y", "-z")

MODEL_HELP = "A preset's name, a run directory, a .keras file, hf://OWNER/REPO or URL#sha256=HEX."
INFERENCE_MODEL_HELP = f"{MODEL_HELP} Or an ONNX export."
MULTIPLE_OUTPUTS_HELP = "For several files: a directory, or a path with {name} in it."

Model = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
InferenceModel = Annotated[str, typer.Argument(metavar="MODEL", help=INFERENCE_MODEL_HELP)]
DATASET_OPTION = typer.Option(
    metavar="NAME|DIRECTORY", help="A dataset from `pointkan list`, or a directory of your files."
)
Dataset = Annotated[str, DATASET_OPTION]
DataDir = Annotated[
    Path | None, typer.Option(help="A directory with a copy of the dataset, instead of a download.")
]
Points = Annotated[int | None, typer.Option(min=1, help="Points per cloud.")]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace existing files in an output directory or pattern."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one line of JSON.")]
BackendOption = Annotated[
    Backend | None,
    typer.Option(
        help="Run in Keras on this backend. By default, the default presets run in ONNX Runtime, "
        "and other models on KERAS_BACKEND, or else on the backend in Keras' own settings."
    ),
]
Paths = Annotated[
    list[Path], typer.Argument(metavar="PATH...", help="Files, or directories of them.")
]
ModelOption = Annotated[str, typer.Option("--model", metavar="MODEL", help=INFERENCE_MODEL_HELP)]
Up = Annotated[
    str,
    typer.Option(
        metavar="|".join([*AXES, "X,Y,Z"]),
        help="The axis that is up in the files, or a vector that points against gravity.",
    ),
]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="NAMES",
        help="Names for all columns of a table or array, such as id,x,y,z,label. _ skips one.",
    ),
]
UnusedBackendOption = Annotated[Backend | None, typer.Option(hidden=True)]  # any command takes it
Units = Annotated[
    str | None,
    typer.Option(
        metavar="UNIT[,UNIT]",
        help="A scene's unit, such as m, ft or us-ft, or its horizontal and vertical units. "
        "By default, those of its CRS, or else metres.",
    ),
]
