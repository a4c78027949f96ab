"""Write the example files: `python examples/make.py`."""

import datetime
from pathlib import Path
from typing import cast

import laspy
import numpy as np
import pyproj
import trimesh
from trimesh import creation

OUTPUT_DIRECTORY = Path(__file__).parent
VILLAGE_SIZE = (100, 60)  # metres
VILLAGE_ORIGIN = (665_100, 5_648_300, 240)  # in UTM zone 32N
PULSES_PER_SQUARE_METRE = 7
OTHER, GROUND, VEGETATION, BUILDING = 1, 2, 5, 6
# The centre, length, width, height of the eaves, slope of the roof, yaw and class.
SOLIDS = (
    (16, 30, 13, 9, 4.5, 0.8, 0.2, BUILDING),
    (40, 31, 15, 10, 5.5, 0.7, -0.1, BUILDING),
    (74, 30, 24, 14, 6.0, 0.0, 0.1, BUILDING),
    (30, 10, 11, 8, 3.5, 0.9, 1.4, BUILDING),
    (58, 50, 12, 8, 4.0, 0.8, 0.5, BUILDING),
    (48, 19, 4.4, 1.8, 1.3, 0.2, 0.0, OTHER),
    (66, 17, 4.4, 1.8, 1.3, 0.2, 0.1, OTHER),
)
# The centre, the radius of the crown and the height.
TREES = (
    *((5, 50, 4, 13), (13, 52, 5, 16), (23, 49, 4.5, 14), (33, 53, 4, 12), (28, 30, 3, 9)),
    *((55, 30, 4, 13), (8, 9, 4, 11), (62, 7, 3, 8), (82, 7, 5, 15), (92, 11, 4, 12)),
    *((94, 31, 3.5, 14), (80, 51, 5, 17), (91, 50, 4, 13)),
)


def make_box_mesh(*boxes: tuple[tuple[float, ...], tuple[float, ...]]) -> trimesh.Trimesh:
    """Return one mesh of `boxes`, each a pair of a centre and a size."""
    meshes = [creation.box(size).apply_translation(centre) for centre, size in boxes]
    return cast(trimesh.Trimesh, trimesh.util.concatenate(meshes))


def compute_terrain(x: np.ndarray | float, y: np.ndarray | float) -> np.ndarray:
    """Return the height of the village's ground."""
    return 0.04 * x + 0.03 * y + 0.8 * np.sin(x / 17) * np.cos(y / 13)


def make_village() -> tuple[laspy.LasData, np.ndarray]:
    """Simulate an airborne scan of houses, trees and cars.

    Returns:
        The unclassified points, and the true class of each.
    """
    rng = np.random.default_rng(0)
    count = PULSES_PER_SQUARE_METRE * VILLAGE_SIZE[0] * VILLAGE_SIZE[1]
    xy = rng.random((count, 2)) * VILLAGE_SIZE
    x, y = xy[np.lexsort((xy[:, 1], xy[:, 0] // 0.4))].T  # in scan lines
    surface = compute_terrain(x, y)
    surface_classes = np.full(count, GROUND)
    for centre_x, centre_y, length, width, eaves, slope, yaw, code in SOLIDS:
        local = (x - centre_x + 1j * (y - centre_y)) * np.exp(-1j * yaw)
        is_hit = (np.abs(local.real) < length / 2) & (np.abs(local.imag) < width / 2)
        roof = eaves + slope * (width / 2 - np.abs(local.imag[is_hit]))
        surface[is_hit] = compute_terrain(centre_x, centre_y) + roof
        surface_classes[is_hit] = code
    # A pulse has up to two returns in a crown, and then one on the surface. NaN marks no return.
    heights = np.full((count, 3), np.nan)
    heights[:, 2] = surface + rng.normal(0, 0.02, count)
    for centre_x, centre_y, radius, height in TREES:
        squared = np.hypot(x - centre_x, y - centre_y) ** 2 / radius**2
        pulses = np.flatnonzero(squared < rng.uniform(0.6, 1.1, count))
        crown = 0.6 + 0.4 * np.sqrt(np.maximum(1 - squared[pulses], 0))
        depths = rng.exponential((0.06, 0.15), (len(pulses), 2)).cumsum(axis=1)
        fractions = crown[:, None] - depths
        fractions[fractions < 0.25] = np.nan
        heights[pulses, :2] = compute_terrain(centre_x, centre_y) + height * fractions
        heights[pulses[rng.random(len(pulses)) < 0.5], 2] = np.nan
    is_return = np.isfinite(heights)
    pulses, slots = np.nonzero(is_return)

    header = laspy.LasHeader(version="1.4", point_format=6)
    header.creation_date = datetime.date(2027, 1, 1)  # so that the file is reproducible
    header.offsets = np.array(VILLAGE_ORIGIN, float)
    header.add_crs(pyproj.CRS.from_epsg(25832))
    village = laspy.LasData(header)
    village.xyz = np.column_stack([x[pulses], y[pulses], heights[is_return]]) + VILLAGE_ORIGIN
    village.return_number = is_return.cumsum(axis=1)[is_return]
    village.number_of_returns = is_return.sum(axis=1)[pulses]
    return village, np.where(slots < 2, VEGETATION, surface_classes[pulses])


def main() -> None:
    """Write `chair.ply`, `table.stl`, `lamp.csv` and `village.laz` beside this script."""
    legs = [((x, 0.22, z), (0.04, 0.44, 0.04)) for x in (-0.2, 0.2) for z in (-0.2, 0.2)]
    posts = [((x, 0.7, -0.2), (0.04, 0.44, 0.04)) for x in (-0.2, 0.2)]
    rails = [((0, y, -0.2), (0.36, 0.09, 0.02)) for y in (0.66, 0.86)]
    chair = make_box_mesh(((0, 0.46, 0), (0.46, 0.04, 0.46)), *legs, *posts, *rails)
    points = trimesh.sample.sample_surface(chair, 4000, seed=0)[0]
    trimesh.PointCloud(points).export(OUTPUT_DIRECTORY / "chair.ply")  # metres, y up

    legs = [((x, y, 360), (60, 60, 720)) for x in (-720, 720) for y in (-380, 380)]
    table = make_box_mesh(((0, 0, 740), (1600, 900, 40)), *legs)
    table.export(OUTPUT_DIRECTORY / "table.stl")  # millimetres, z up

    profile = [(0, 0), (9, 0), (9, 2), (1, 3), (1, 30), (15, 27), (8, 45), (0, 45)]
    points = trimesh.sample.sample_surface(creation.revolve(profile), 1500, seed=0)[0]
    georeferenced = points / 100 + (665_187, 5_648_349, 241)  # projected coordinates, z up
    np.savetxt(
        OUTPUT_DIRECTORY / "lamp.csv", georeferenced, "%.4f", ",", header="X,Y,Z", comments=""
    )

    make_village()[0].write(OUTPUT_DIRECTORY / "village.laz")


if __name__ == "__main__":
    main()
