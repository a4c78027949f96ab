"""The metrics, against values that are computed by hand."""

from pathlib import Path

import numpy as np
import pytest

from keras_pointkan import plots
from keras_pointkan.data import ArrayDataset
from keras_pointkan.evaluation.metrics import compute_retrieval_metrics
from keras_pointkan.tasks import CLASSIFICATION, SEGMENTATION


def make_dataset(labels, class_names, **fields):
    points = np.zeros((len(labels), 4, 3))
    return ArrayDataset(points=points, labels=np.array(labels), class_names=class_names, **fields)


def test_classification_metrics_match_definitions():
    probabilities = np.array([[0.9, 0.1, 0], [0.5, 0.3, 0.2], [0.1, 0.9, 0], [0, 0, 1]])
    dataset = make_dataset([0, 0, 0, 2], ("a", "b", "c"))
    scores = CLASSIFICATION.compute_scores(dataset, probabilities)
    # Two at 0.9, of which one is correct; one correct at 0.5; one correct at 1.
    calibration = (2 * 0.4 + 0.5 + 0) / 4
    assert scores.metrics == pytest.approx(
        {"overall_accuracy": 3 / 4, "mean_class_accuracy": 5 / 6, "calibration_error": calibration}
    )
    assert [row["name"] for row in scores.by_class] == ["a", "c"]
    assert scores.confusion.tolist() == [[2, 1, 0], [0, 0, 0], [0, 0, 1]]


def test_segmentation_metrics_match_definitions():
    targets = np.array([[0, 0, 1, 1], [0, 0, 0, 0], [3, 3, 4, 4]])
    predicted = np.array([[0, 1, 1, 1], [0, 0, 0, 2], [3, 3, 4, 4]])
    part_names = (("a", "b", "c"), ("d", "e"))
    dataset = make_dataset([0, 0, 1], ("x", "y"), parts=targets, part_names=part_names)
    first = (1 / 2 + 2 / 3 + 1) / 3  # c is in neither, and scores 1
    second = (3 / 4 + 1 + 0) / 3  # c is only predicted, and scores 0
    assert SEGMENTATION.compute_scores(dataset, predicted).metrics == pytest.approx(
        {"instance_miou": (first + second + 1) / 3, "class_miou": ((first + second) / 2 + 1) / 2}
    )


def test_retrieval_metrics_match_definitions():
    angles = np.radians([0, 10, 25, 90])
    vectors = np.c_[np.cos(angles), np.sin(angles)]
    metrics = compute_retrieval_metrics(np.array([0, 1, 0, 2]), vectors)
    assert list(metrics.values()) == pytest.approx([0, 1 / 3, 1 / 2])


def test_confusion_matrix_plots_class_names_literally():
    dataset = make_dataset([0, 1], (r"$\oops{$", "<b>"))
    plots.confusion_matrix(CLASSIFICATION.compute_scores(dataset, np.eye(2)[[0, 0]]), "matrix.svg")
    assert r"$\oops{$" in Path("matrix.svg").read_text()
