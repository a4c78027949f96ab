"""Labelling one scene in bounded memory."""

import bisect
import dataclasses
import functools
import math
import threading
from collections.abc import Hashable, Iterator
from pathlib import Path

import numpy as np

from ... import scenes
from ...io.point_cloud import PointLabels
from ...progress import Progress
from ...scenes.labelling import get_model_input_specs
from ...utils.concurrency import get_cpu_count, map_ordered
from ...utils.errors import PointKANError
from ..predictor import Predictor
from .chunks import Chunk, estimate_load, plan_chunks
from .source import SceneSource
from .spool import POINT, PointSpool
from .survey import RANK_COUNT, Survey, survey_scene

CHUNK_BYTES = 500e6
DEFAULT_THREAD_COUNT = 2  # so many chunks fit in 1.5 GB
# The runtime keeps the memory of each concurrent run, and fragments it further with every chunk. In
# a scene of more chunks, half of the threads run the network while the others build pyramids.
MAX_UNSTAGGERED_CHUNKS = 12
LOAD_TOLERANCE = 1.1  # a plan from a sample may exceed the budget a little
MAX_ROW_COUNT = np.iinfo(POINT["row"]).max


@dataclasses.dataclass(frozen=True)
class SceneLabels:
    """The `labels` of a scene's rows, the `counts` of each class, and its `survey`."""

    labels: PointLabels
    counts: list[int]
    survey: Survey


class SceneSegmenter:
    """Labels scenes chunk by chunk, with one chunk per thread.

    Args:
        predictor: A scene model.
        threads: The number of chunks in progress. By default, as many as fit in 1.5 GB.

    Raises:
        PointKANError: If the model is untrained.
    """

    def __init__(self, predictor: Predictor, threads: int | None = None) -> None:
        card = predictor.card
        self.predictor = predictor
        self.halo = scenes.get_halo(card)
        assert card.scene
        self.codes = card.scene["class_codes"]
        self.names = dict(zip(self.codes, card.class_names or map(str, self.codes), strict=True))
        self.width = card.settings["widths"][0]
        default_count = min(DEFAULT_THREAD_COUNT, get_cpu_count()) if predictor.is_serial else 1
        self.thread_count = threads or default_count
        # A padded input has up to twice the size.
        self.budget = CHUNK_BYTES / 2 if predictor.pads_batches else CHUNK_BYTES

    def segment(
        self, source: SceneSource, directory: Path, confidence: bool, title: str, progress: Progress
    ) -> SceneLabels:
        """Label the rows of `source`.

        Args:
            source: The scene.
            directory: Holds the temporary points of a large scene.
            confidence: Whether to keep the probability of each label.
            title: The prefix of the titles of the jobs.
            progress: Receives the jobs.

        Raises:
            PointKANError: If `source` is malformed, or the model's output is NaN.
            OSError: If the disk is full.
        """
        row_count = source.row_count
        if row_count > MAX_ROW_COUNT:
            raise PointKANError(
                f"Cannot use {source.source}: it declares {row_count:,} points, and the limit is "
                f"{MAX_ROW_COUNT:,}."
            )
        with PointSpool(directory, row_count) as chunks:
            with PointSpool(directory, row_count) as blocks:
                progress.start(f"{title}Reading", row_count, "points")
                survey = survey_scene(source, self.predictor.card, blocks, progress)
                root = plan_chunks(survey.make_load_sample(self.width), self.halo, self.budget)
                rank_limits = {leaf: self._get_rank_limit(leaf) for leaf in root.iter_leaves()}
                route = functools.partial(self._route, root, rank_limits)
                for routed in map_ordered(route, blocks.iter_arrays(None), self.thread_count):
                    for key, points in routed.result().items():
                        chunks.append(key, points)
                progress.stop()
            labels = PointLabels(
                np.full(row_count, -1, np.min_scalar_type(-1 - max(self.codes))),
                dict(sorted(self.names.items())),
                np.zeros(row_count, np.float16) if confidence else None,
            )
            progress.start(f"{title}Labelling", row_count, "points")
            counts = np.zeros(len(self.codes), np.int64)
            is_staggered = len(rank_limits) > MAX_UNSTAGGERED_CHUNKS
            slot_count = math.ceil(self.thread_count / 2) if is_staggered else self.thread_count
            self._network_slots = threading.Semaphore(slot_count)
            label = functools.partial(self._label_chunk, chunks, labels)
            for future in map_ordered(label, rank_limits, self.thread_count):
                counts += future.result()
                progress.advance(int(future.result().sum()))
            progress.stop()
        return SceneLabels(labels, counts.tolist(), survey)

    def _get_rank_limit(self, chunk: Chunk) -> int:
        """Return the rank below which the network sees a point. It thins a dense chunk."""
        if chunk.load <= LOAD_TOLERANCE * self.budget:
            return RANK_COUNT
        point_count, core_count, voxel_count = chunk.count_elements()

        def estimate_thinned_load(rank_limit: int) -> float:
            fraction = rank_limit / RANK_COUNT
            kept_count = fraction * point_count
            return estimate_load(kept_count, fraction * core_count, min(voxel_count, kept_count))

        return bisect.bisect(range(1, RANK_COUNT), self.budget, key=estimate_thinned_load) + 1

    def _route(
        self, root: Chunk, rank_limits: dict[Chunk, int], points: np.ndarray
    ) -> dict[Hashable, np.ndarray]:
        """Return the `points` of each chunk by spool key: those the network sees, and the rest."""
        routed: dict[Hashable, np.ndarray] = {}
        xy = points["xyz"][:, :2].T.copy()
        ranks = points["rank"].copy()
        for chunk, indices in root.route(xy):
            if chunk.outer_fraction < 1:
                is_kept = ranks.take(indices) < chunk.outer_fraction * rank_limits[chunk]
                indices = indices.compress(is_kept | chunk.is_near(*xy.take(indices, axis=1)))
            members = points.take(indices)
            if (is_hidden := members["rank"] >= rank_limits[chunk]).any():
                is_core = chunk.contains(*members["xyz"].T[:2])
                routed[chunk, "hidden"] = members.compress(is_hidden & is_core)
                members = members.compress(~is_hidden)
            routed[chunk] = members
        return routed

    def _label_chunk(self, spool: PointSpool, labels: PointLabels, chunk: Chunk) -> np.ndarray:
        """Fill the rows of `labels` in the core of `chunk`, and return the count of each class."""
        counts = np.zeros(len(self.codes), np.int64)
        for rows, probabilities in self._iter_probabilities(spool, chunk):
            indices = probabilities.argmax(axis=1)
            labels.values[rows] = np.array(self.codes, labels.values.dtype).take(indices)
            if labels.confidence is not None:
                labels.confidence[rows] = np.take_along_axis(probabilities, indices[:, None], 1)[
                    :, 0
                ]
            counts += np.bincount(indices, minlength=len(counts))
        return counts

    def _iter_probabilities(
        self, spool: PointSpool, chunk: Chunk
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield rows of the file with their probabilities. A hidden point has its nearest one's."""
        points = np.concatenate([np.empty(0, POINT), *spool.iter_arrays(chunk)])
        core = np.flatnonzero(chunk.contains(*points["xyz"].T[:2]))
        probabilities = self._compute_probabilities(points, core)
        points = points.take(core)
        yield points["row"], probabilities
        tree = None
        for hidden in spool.iter_arrays((chunk, "hidden")):
            if not len(points):  # all are withheld
                yield hidden["row"], self._compute_probabilities(hidden, np.arange(len(hidden)))
                continue
            from scipy.spatial import KDTree

            tree = tree or KDTree(points["xyz"], balanced_tree=False)
            yield hidden["row"], probabilities[tree.query(hidden["xyz"])[1]]

    def _compute_probabilities(self, points: np.ndarray, core: np.ndarray) -> np.ndarray:
        """Return the probabilities of the `points` with the indices `core`."""
        card = self.predictor.card
        specs = get_model_input_specs(card)
        pad = self.predictor.pads_batches

        def run(inputs: dict[str, np.ndarray]) -> np.ndarray:
            if not pad:  # the halo's points act only through their voxels
                for name in (name for name, spec in specs.items() if spec.axis == 0):
                    inputs[name] = inputs[name].take(core, axis=1)
            with self._network_slots:
                return self.predictor.run_batch(inputs).probabilities

        points = points if len(core) else points[:0]
        probabilities = scenes.compute_probabilities(
            run, card, points["xyz"], points["returns"], pad=pad
        )
        return probabilities[core] if pad else probabilities
