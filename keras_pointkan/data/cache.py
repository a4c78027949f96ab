"""An on-disk cache of sampled files. An entry is invalidated when its file changes."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import io
from ..progress import Progress
from ..transforms.sampling import PointSample, sample_points
from ..utils.concurrency import map_ordered
from ..utils.errors import PointKANError
from ..utils.filesystem import atomic_write, get_cache_directory
from .duplicates import compute_signature

CACHE_VERSION = 2  # increment it when reading or sampling gives different points
MAX_POINTS = 65_536
MAX_REPORTED_ERRORS = 10  # invalid files listed in one message
DIGEST_LENGTH = 12
XYZ_FIELD = " xyz"  # column names are stripped, so none can collide with this


class SampledFile(NamedTuple):
    """A file's sample, a digest of its bytes, and the result of `compute_signature`."""

    sample: PointSample
    digest: str
    signature: np.ndarray


def find_labels_file(path: Path) -> Path | None:
    """Return the `.seg` file beside `path` or in ShapeNet's `../points_label`, or `None`."""
    name = path.with_suffix(io.LABELS_SUFFIX).name
    candidates = (path.with_name(name), path.parent.parent / "points_label" / name)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


@dataclasses.dataclass(frozen=True)
class CachedSampler:
    """Reads and samples files, and stores the samples in the cache directory.

    Attributes:
        points: The number of points per file.
        columns: As for `io.read`.
        method: The sampling function. Its name is part of the cache key.

    Raises:
        PointKANError: If `points` exceeds `MAX_POINTS`.
    """

    points: int
    columns: str | None = None
    method: Callable[[io.PointCloud, int], PointSample] = sample_points

    def __post_init__(self) -> None:
        if self.points > MAX_POINTS:
            raise PointKANError(
                f"`points` must be at most {MAX_POINTS:,} for a dataset of files. "
                f"Received: {self.points}."
            )

    def iter_samples(self, paths: Sequence[Path], progress: Progress) -> Iterator[SampledFile]:
        """Call `load_sample` for each file, in a thread pool.

        Args:
            paths: The files.
            progress: Receives one step per file.

        Yields:
            The results in the order of `paths`, up to the first invalid file.

        Raises:
            PointKANError: Listing the invalid files, after all the valid ones are cached.
        """
        messages = []
        progress.start("Reading", len(paths), "files")
        for future in map_ordered(self.load_sample, paths):
            if isinstance(error := future.exception(), PointKANError):
                messages.append(str(error))
            elif not messages or error:
                yield future.result()
            progress.advance(1)
        progress.stop()
        if len(messages) > 1:
            messages.insert(0, f"{len(messages):,} files are invalid. Correct or remove them:")
        if messages:
            raise PointKANError("\n".join(messages[: MAX_REPORTED_ERRORS + 1]))

    def load_sample(self, path: Path) -> SampledFile:
        """Read and sample `path`, from the cache if possible.

        Labels from a `.seg` file become the `label` column.

        Raises:
            PointKANError: If the file or its `.seg` file is invalid.
        """
        labels_path = find_labels_file(path)
        with io.attribute_errors(path):
            stats = [source.stat() for source in (path, labels_path) if source]
        version = repr(
            [CACHE_VERSION, *((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)]
        )
        key = repr((str(path.resolve()), self.points, self.columns, self.method.__name__))
        key_hash = hashlib.sha256(key.encode()).hexdigest()
        entry_path = get_cache_directory() / "samples" / key_hash[:2] / f"{key_hash[2:32]}.npz"
        if cached := _read_entry(entry_path, version):
            return cached
        sampled = self._sample_file(path, labels_path)
        with contextlib.suppress(OSError):  # the cache is full or read-only
            _write_entry(entry_path, version, sampled)
        return sampled

    def _sample_file(self, path: Path, labels_path: Path | None) -> SampledFile:
        cloud = io.read(path, self.columns)
        with io.attribute_errors(path), path.open("rb") as file:
            if labels_path:
                cloud.columns["label"] = labels = io.read_labels(labels_path)
                if len(labels) != len(cloud.xyz):
                    raise ValueError(
                        f"it has {len(cloud.xyz):,} points, "
                        f"but {labels_path} has {len(labels):,} labels"
                    )
            sample = self.method(cloud, self.points)
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
        # Text columns have the object dtype, which only a pickle could store.
        columns = {
            name: column.astype(str) if column.dtype == object else column
            for name, column in sample.columns.items()
        }
        sample = dataclasses.replace(sample, columns=columns)
        return SampledFile(sample, digest, compute_signature(cloud))


def _read_entry(path: Path, version: str) -> SampledFile | None:
    """Return the cached result, or `None` if the entry is absent, stale or corrupt."""
    try:
        with np.load(path) as entry:
            stored_version, digest, distinct_count, outlier_fraction = entry["metadata"].tolist()
            if stored_version != version:
                return None
            rows = entry["rows"]
            signature = entry["signature"]
        columns = {name: rows[name] for name in rows.dtype.names[1:]}
        sample = PointSample(rows[XYZ_FIELD], columns, int(distinct_count), float(outlier_fraction))
    except Exception:  # corrupt bytes can raise nearly any type in zipfile and NumPy
        return None
    return SampledFile(sample, digest, signature)


def _write_entry(path: Path, version: str, sampled: SampledFile) -> None:
    sample, digest, signature = sampled
    fields = [(name, column.dtype) for name, column in sample.columns.items()]
    dtype = np.dtype([(XYZ_FIELD, np.float64, 3), *fields])
    rows = np.rec.fromarrays([sample.xyz, *sample.columns.values()], dtype)
    metadata = [version, digest, str(sample.distinct_count), str(sample.outlier_fraction)]
    with atomic_write(path, durable=False) as temporary_path:
        np.savez(temporary_path, rows=rows, signature=signature, metadata=metadata)
