"""Write the input files of the whole-command benchmark: `input_files DIRECTORY NAME...`."""

import functools
import sys
from pathlib import Path

import laspy
import numpy as np
import pyarrow.csv
import trimesh

from . import ROOT

FILE_COUNTS = {"many": 1000, "classes": 80}
SUFFIXES = ("ply", "obj", "stl", "off", "xyz")


def _load_table() -> trimesh.Trimesh:
    return trimesh.load_mesh(ROOT / "examples/table.stl")


@functools.cache
def _sample_table(point_count: int) -> np.ndarray:
    return trimesh.sample.sample_surface(_load_table(), point_count, seed=0)[0]


def write_large_cloud(path: Path) -> None:
    """Write a cloud in the format of the suffix of `path`. A stem of `10M` is 10 million points."""
    points = _sample_table(int(path.stem.removesuffix("M")) * 1_000_000)
    colors = np.random.default_rng(0).integers(256, size=points.shape, dtype=np.uint8)
    if path.suffix == ".csv":
        columns = dict(zip("xyzrgb", [*points.round(3).T, *colors.T], strict=True))
        pyarrow.csv.write_csv(pyarrow.table(columns), path)
    elif path.suffix == ".laz":
        las = laspy.create(point_format=2)
        las.x, las.y, las.z = points.T
        las.write(path)
    else:
        trimesh.PointCloud(points, colors).export(path)


def write_small_files(directory: Path, file_count: int) -> None:
    """Write `file_count` shapes in the formats of `SUFFIXES`, with a subdirectory per class."""
    rng = np.random.default_rng(0)
    creation = trimesh.creation
    solids = [_load_table(), creation.cone(1, 2), creation.torus(2, 1), creation.box()]
    for index in range(file_count):
        label = index % len(solids)
        suffix = SUFFIXES[index % len(SUFFIXES)]
        mesh = solids[label].copy().apply_scale(rng.uniform(0.7, 1.3, 3))
        points = trimesh.sample.sample_surface(mesh, 2000, seed=index)[0]
        path = directory / str(label) / f"{index}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == "xyz":
            np.savetxt(path, points, "%.6f")
        else:
            (trimesh.PointCloud(points) if suffix == "ply" else mesh).export(path)


def main() -> None:
    """Write each named input: a key of `FILE_COUNTS`, or a name for `write_large_cloud`."""
    directory, *names = sys.argv[1:]
    for name in names:
        if name in FILE_COUNTS:
            write_small_files(Path(directory, name), FILE_COUNTS[name])
        else:
            write_large_cloud(Path(directory, name))


if __name__ == "__main__":
    main()
