"""Conversion of a sample's columns to model input channels or to part labels."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ..io.columns import format_columns_hint
from ..io.point_cloud import CHANNEL_GROUPS, COLOURS, LABEL_COLUMNS, NORMALS, XYZ
from .sampling import PointSample

MAX_COORDINATE = 1e15  # from the centroid, so that sums of squares fit in float32
UNNAMED_COLUMN = re.compile(r"column\d+")
POSITIONAL_CHANNEL = re.compile(r"extra(\d+)")


def expand_channel_names(names: Iterable[str]) -> list[str]:
    """Expand channel groups to their columns.

    Args:
        names: Names of columns or of groups such as `"normals"` and `"colours"`, in any case.

    Returns:
        Distinct column names without x, y and z. Normals come first.
    """
    columns: list[str] = []
    for name in names:
        name = name.strip().lower().replace("color", "colour")
        columns += CHANNEL_GROUPS.get(name) or CHANNEL_GROUPS.get(f"{name}s") or [name]
    distinct = [name for name in dict.fromkeys(columns) if name not in XYZ]
    return sorted(distinct, key=lambda name: name not in NORMALS)


def _make_missing_column_error(requirement: str, sample: PointSample, example: str) -> ValueError:
    message = f"{requirement}, and it has only {', '.join([*XYZ, *sample.columns])}"
    if any(map(UNNAMED_COLUMN.fullmatch, sample.columns)):
        message += f". Its unnamed columns are ambiguous. {format_columns_hint(f'x,y,z,{example}')}"
    return ValueError(message)


def resolve_channels(
    sample: PointSample, channels: Sequence[str], label_column: str | None = None
) -> list[str]:
    """Replace `extra0`, `extra1` and so on by the columns of `sample` at those positions.

    Normals, labels and alpha are not counted. See `build_model_input` for the arguments.

    Raises:
        ValueError: If the positions select only part of the colours.
    """
    excluded = (*NORMALS, *LABEL_COLUMNS, label_column, "alpha")
    available = [name for name in sample.columns if name not in excluded]
    by_position = {
        name: available[int(match[1])]
        for name in channels
        if (match := POSITIONAL_CHANNEL.fullmatch(name)) and int(match[1]) < len(available)
    }
    if 0 < len(set(COLOURS) & set(by_position.values())) < len(set(COLOURS) & set(available)):
        raise ValueError(
            f"the model takes {len(by_position)} extra channels by position, and here those would "
            f"be {', '.join(by_position.values())}, which is part of a colour"
        )
    return [by_position.get(name, name) for name in channels]


def build_model_input(
    sample: PointSample, channels: Sequence[str], normalize: bool, label_column: str | None = None
) -> np.ndarray:
    """Stack the channels that a model takes.

    The coordinates are centred before the cast, because float32 would round georeferenced values.
    A non-finite value becomes 0 in a normal, and the column's mean in any other channel.

    Args:
        sample: The sampled points.
        channels: Column names, starting with x, y, z. `extra0`, `extra1` and so on select columns
            by position, not counting normals, labels and alpha.
        normalize: Whether to scale the centred coordinates into [-1, 1].
        label_column: A column that holds labels although its name is not in `LABEL_COLUMNS`.

    Returns:
        float32 of shape `(points, len(channels))`.

    Raises:
        ValueError: If a channel is missing, not numeric or has no finite value, or without
            `normalize`, if a centred coordinate exceeds `MAX_COORDINATE`.
    """
    xyz = sample.xyz - sample.xyz.mean(axis=0)
    extent = np.abs(xyz).max()
    if extent > MAX_COORDINATE and not normalize:
        raise ValueError(
            f"it extends {extent:.3g} units from its centroid, and a model that takes size "
            f"accepts at most {MAX_COORDINATE:g}"
        )
    columns = list((xyz / (extent or 1) if normalize else xyz).T)
    for name in resolve_channels(sample, channels, label_column)[3:]:
        if name == label_column:
            raise ValueError(f"its {name} column holds the labels, so it cannot be an input too")
        if name not in sample.columns or sample.columns[name].dtype.kind not in "fiub":
            required = ",".join(channels[3:])
            raise _make_missing_column_error(
                f"the model needs the channels {required}", sample, required
            )
        column = sample.columns[name].astype(np.float64)
        if not (finite := np.isfinite(column)).any():
            raise ValueError(f"its {name} column has no finite values")
        columns.append(np.where(finite, column, 0 if name in NORMALS else column[finite].mean()))
    return np.stack(columns, axis=1).astype(np.float32)


def find_label_column(sample: PointSample) -> str:
    """Return the first of `LABEL_COLUMNS` in `sample`, or else its only discrete unnamed column.

    Raises:
        ValueError: If there is no such column.
    """
    if named := [name for name in LABEL_COLUMNS if name in sample.columns]:
        return named[0]
    unnamed = [name for name in sample.columns if UNNAMED_COLUMN.fullmatch(name)]
    if len(candidates := [name for name in unnamed if _is_discrete(sample.columns[name])]) == 1:
        return candidates[0]
    raise _make_missing_column_error(
        "part segmentation needs a 'label' column or a .seg file", sample, "_,label"
    )


def _is_discrete(column: np.ndarray) -> bool:
    return column.dtype.kind != "f" or bool((np.isfinite(column) & (column % 1 == 0)).all())


def encode_labels(sample: PointSample) -> tuple[list[str], np.ndarray]:
    """Encode the label column of `sample` as integers.

    Returns:
        The distinct labels as strings, and indices into them of shape `(points,)`.

    Raises:
        ValueError: If there is no label column, or it has fractional or non-finite values.
    """
    name = find_label_column(sample)
    column = sample.columns[name]
    if not _is_discrete(column):
        raise ValueError(f"its {name} column must have an integer or a string for every point")
    values, codes = np.unique(column, return_inverse=True)
    return [str(value if column.dtype.kind in "OU" else int(value)) for value in values], codes
