"""Generated scenes with exact labels."""

import laspy
import numpy as np

from keras_pointkan.io.scene import Scene, iter_scene_blocks
from keras_pointkan.scenes.store import PointStore, write_tile
from tests.support import SURVEY_OFFSET

SMALL_NETWORK = {"widths": (8, 12), "k": 4}


def make_village(seed=0, side=60, density=2.0):
    """Return a gentle slope (class 2) with flat roofs (6) and tree crowns (5) on a 30 m lattice."""
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(0, side, (round(density * side**2), 3))
    xyz[:, 2] = 0.03 * xyz[:, 0] + rng.normal(0, 0.02, len(xyz))
    is_roof = (np.abs(xyz[:, :2] % 30 - 9) < 6).all(axis=1)
    is_crown = (np.hypot(*(xyz[:, :2] % 30 - 22).T) < 5) & (rng.random(len(xyz)) < 0.8)
    xyz[:, 2] += 6 * is_roof + is_crown * rng.uniform(4, 12, len(xyz))
    returns = np.stack([np.ones(len(xyz)), 1 + is_crown], axis=1).astype(np.uint8)
    classes = np.select([is_roof, is_crown], [6, 5], 2).astype(np.int32)
    return Scene(xyz.round(3) + SURVEY_OFFSET, returns, classes)


def write_las(path, scene):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = laspy.LasHeader(point_format=6)
    header.offsets = SURVEY_OFFSET
    header.scales = [0.001] * 3
    las = laspy.LasData(header)
    las.xyz = scene.xyz
    las.return_number, las.number_of_returns = scene.returns.T
    las.classification = scene.classes.clip(0)
    las.write(path)
    return path


def load_tile(path, scene, block_size=2000):
    write_las(path, scene)
    return write_tile(PointStore(), path, iter_scene_blocks(path, block_size=block_size))
