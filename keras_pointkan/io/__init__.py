"""Readers and writers of point cloud and mesh files. This package does not import Keras."""

from .discovery import find_files
from .point_cloud import PointCloud
from .reading import (
    LABELS_SUFFIX,
    SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    attribute_errors,
    read,
    read_labels,
)
from .sources import Source, as_array

__all__ = [
    "LABELS_SUFFIX",
    "SUFFIXES",
    "UNSUPPORTED_SUFFIXES",
    "PointCloud",
    "Source",
    "as_array",
    "attribute_errors",
    "find_files",
    "read",
    "read_labels",
]
