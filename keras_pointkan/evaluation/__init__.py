"""Scoring a predictor on a dataset."""

from .workflow import evaluate

__all__ = ["evaluate"]
