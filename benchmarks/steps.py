"""The calls that are timed: the Keras model's through each interface, and the reference's."""

import importlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import keras_pointkan

from .cases import Case

Step = Callable[[], Any]
MIN_BATCHES_PER_CALL = 4


def make_batch(
    case: Case, cloud_count: int, point_count: int
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return random inputs for `case` by name, and their labels."""
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (cloud_count, point_count, 3)).astype(np.float32)
    if not case.is_segmenter:
        return {"points": points}, rng.integers(case.class_count, size=cloud_count, dtype=np.int32)
    parts = rng.integers(case.settings["part_counts"][0], size=points.shape[:2], dtype=np.int32)
    return {"points": points, "category": np.zeros(cloud_count, np.int32)}, parts


class ReferenceSteps:
    """The steps of a PyTorch network of `reference_models`.

    Args:
        case: A case that has a `reference`.
        runner: One of `REFERENCE_RUNNERS`.
    """

    def __init__(self, case: Case, runner: str) -> None:
        import torch

        from . import reference_models

        self.case = case
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        if self.device == "cuda":
            torch.set_float32_matmul_precision("high")  # TF32, as under JAX and TensorFlow
        build_model = getattr(reference_models, str(case.reference))
        self.model = build_model(case.class_count, **case.settings)
        if runner == "geometric":
            from .geometric import replace_edge_layers

            replace_edge_layers(self.model)
        self.model.to(self.device)
        self.forward = torch.compile(self.model) if runner == "compile" else self.model
        self.optimizer = torch.optim.Adam(self.model.parameters())

    def make_step(self, mode: str, batch_size: int, point_count: int) -> tuple[Step, int]:
        """Return the call for `mode`, `train` or `infer`, and the number of clouds it processes."""
        import torch

        from .reference_models import get_orthogonality_loss

        inputs, labels = make_batch(self.case, batch_size, point_count)

        def compute_logits() -> Any:
            return self.forward(*(torch.from_numpy(x).to(self.device) for x in inputs.values()))

        def train() -> float:
            self.optimizer.zero_grad()
            targets = torch.from_numpy(labels).to(self.device).flatten().long()
            loss = torch.nn.functional.cross_entropy(compute_logits().flatten(0, -2), targets)
            (loss + get_orthogonality_loss(self.model)).backward()
            self.optimizer.step()
            return loss.item()

        @torch.no_grad()
        def infer() -> Any:
            return compute_logits().softmax(-1).cpu()

        self.model.train(mode == "train")
        return train if mode == "train" else infer, batch_size


class KerasSteps:
    """The steps of the Keras model of `case`, through the public API."""

    def __init__(self, case: Case) -> None:
        keras_pointkan.configure_allocator()
        self.case = case
        self.export_directory = tempfile.TemporaryDirectory()
        self.model = keras_pointkan.models.build(
            case.architecture,
            case.class_count,
            "segmentation" if case.is_segmenter else "classification",
            **case.settings,
        )
        self.model.compile("adam", "sparse_categorical_crossentropy")

    def make_step(self, mode: str, batch_size: int, point_count: int) -> tuple[Step, int]:
        """Return the call for `mode`, and the number of clouds it processes.

        `train` and `infer` run one batch. `fit`, `predict` and the export formats run several.
        """
        from keras_pointkan.exporting.job import ExportJob

        cloud_count = batch_size
        if mode not in ("train", "infer"):
            # The networks with large batches are fast, and need more to amortize `fit`'s setup.
            cloud_count *= max(MIN_BATCHES_PER_CALL, batch_size // 2)
        model = self.model
        arrays, labels = make_batch(self.case, cloud_count, point_count)
        points = arrays["points"]
        categories = arrays.get("category")
        inputs = model.pack_inputs(points, categories)
        steps: dict[str, Step] = {
            "train": lambda: model.train_on_batch(inputs, labels),
            "infer": lambda: model.predict_on_batch(inputs),
            "fit": lambda: model.fit(inputs, labels, batch_size=batch_size, verbose=0),
            "predict": lambda: model.predict(inputs, batch_size=batch_size, verbose=0),
        }
        if mode in steps:
            return steps[mode], cloud_count
        exporter = importlib.import_module(f"keras_pointkan.exporting.{mode}")
        path = Path(self.export_directory.name, mode)
        exporter.write_model(ExportJob(model, point_count if mode == "litert" else None), path)
        predictor: keras_pointkan.Predictor = exporter.load_export(path, model.card)
        return lambda: predictor.predict(points, categories, batch_size), cloud_count


def make_matmul_steps(size: int) -> list[Step]:
    """Return products of `(size, size)` matrices by XLA and by NumPy: either can be the faster."""
    import jax

    matrix = np.ones((size, size), np.float32)
    product = np.empty_like(matrix)
    square = jax.jit(lambda x: jax.numpy.matmul(x, x, precision="highest"))
    device_matrix = jax.device_put(matrix)
    return [
        lambda: square(device_matrix).block_until_ready(),
        lambda: np.matmul(matrix, matrix, out=product),
    ]
