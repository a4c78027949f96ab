"""Scenes without Keras: the voxel pyramid, labelling in memory, and training data from tiles."""

from .density import estimate_density
from .labelling import compute_probabilities, get_halo, make_inputs

__all__ = ["compute_probabilities", "estimate_density", "get_halo", "make_inputs"]
