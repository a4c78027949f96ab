"""Running models on users' files: classes, parts and embeddings. It needs no Keras for ONNX."""

from .classification import Prediction, predict
from .embedding import Embeddings, embed
from .inspection import inspect
from .loading import Model, load_predictor
from .predictor import Outputs, Predictor
from .preprocessing import prepare
from .results import SceneSegmentation, Segmentation
from .segmentation import segment

__all__ = [
    "Embeddings",
    "Model",
    "Outputs",
    "Prediction",
    "Predictor",
    "SceneSegmentation",
    "Segmentation",
    "embed",
    "inspect",
    "load_predictor",
    "predict",
    "prepare",
    "segment",
]
