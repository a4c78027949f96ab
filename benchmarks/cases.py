"""The networks, runners and export formats of the speed benchmark."""

import dataclasses
from typing import Any

PART_COUNTS = (4, 2, 2, 4, 4, 3, 3, 2, 4, 2, 6, 2, 3, 3, 3, 3)  # ShapeNet part's

# The reference network under `torch.compile`, in eager mode, and on PyTorch Geometric's layer.
REFERENCE_RUNNERS = ("compile", "eager", "geometric")
RUNNERS = (*REFERENCE_RUNNERS, "tensorflow", "jax", "torch")
EXPORT_FORMATS = {"savedmodel": "SavedModel", "onnx": "ONNX", "litert": "LiteRT"}


@dataclasses.dataclass(frozen=True)
class Case:
    """A network and the input shape that it is timed on.

    Attributes:
        architecture: The name for `models.build`.
        reference: The function of `reference_models` that builds its baseline, if there is one.
        batch_size: The number of clouds per step.
        point_count: The number of points per cloud.
        class_count: The number of classes, or of parts in all categories.
        settings: Keyword arguments for both the Keras model and the reference.
    """

    architecture: str
    reference: str | None
    batch_size: int
    point_count: int = 1024
    class_count: int = 40
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def is_segmenter(self) -> bool:
        """Whether the network labels each point."""
        return "part_counts" in self.settings


def _make_classifier(
    architecture: str, reference: str | None, batch_size: int, **settings: Any
) -> Case:
    return Case(architecture, reference, batch_size, settings=settings)


def _make_segmenter(
    architecture: str, reference: str | None, batch_size: int, **settings: Any
) -> Case:
    settings["part_counts"] = PART_COUNTS
    return Case(architecture, reference, batch_size, 2048, sum(PART_COUNTS), settings)


# Each batch size is the largest at which a step of the reference takes a few seconds.
CASES = {
    "edge-kan": _make_classifier("edge-kan", None, 32, widths=(96, 160)),  # as in `edge_kan`
    "pointnet-kan": _make_classifier("pointnet-kan", "pointnet_kan", 64),
    "dft-net": _make_classifier("dft-net", "dft_net", 8),
    "pointnet": _make_classifier("pointnet", "pointnet", 32, width=1024, dropout=0.3),
    "dgcnn": _make_classifier("dgcnn", "dgcnn", 8, k=20, width=1024, dropout=0.5),
    "edge-kan parts": _make_segmenter("edge-kan", None, 16),
    "pointnet-kan parts": _make_segmenter(
        "pointnet-kan", "pointnet_kan_parts", 2, widths=(640, 5120, 640)
    ),
    "dft-net parts": _make_segmenter("dft-net", "dft_net_parts", 2),
    "pointnet parts": _make_segmenter("pointnet", "pointnet_parts", 4, width=2048, dropout=0.2),
    "dgcnn parts": _make_segmenter("dgcnn", "dgcnn_parts", 2, k=40, width=1024, dropout=0.5),
}
