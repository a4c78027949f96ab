"""Recompute the scores on each preset's model card."""

from pathlib import Path

import keras_pointkan
from keras_pointkan import zoo

from .copies import COPIES, find_training_copy, list_shape_presets
from .experiments import get_main_metrics

TOLERANCE = 0.002  # rounding differs between processors, which can change a few predictions


def check_cards(directories: dict[str, Path]) -> bool:
    """Evaluate each preset whose data is given, and print its scores beside its card's.

    Args:
        directories: The data directories by copy name.

    Returns:
        Whether at least one preset was evaluated, and all are within `TOLERANCE` of their cards.
    """
    outcomes = []
    for name in list_shape_presets():
        card = zoo.card(name)
        if (copy := find_training_copy(card)) not in directories:
            print(f"{name}: skipped, because --{copy} is not given")
            continue
        scores = keras_pointkan.evaluate(name, COPIES[copy].dataset, directories[copy])
        actual = scores.metrics
        expected = get_main_metrics(card.scores)
        matches = all(abs(actual[key] - value) <= TOLERANCE for key, value in expected.items())
        details = [f"{key} {actual[key]:.2%}, card {value:.2%}" for key, value in expected.items()]
        if not scores.same_data_as_card:
            details.append("the data differs from the card's")
        print(f"{name}: {'matches' if matches else 'DIFFERS'}: {'; '.join(details)}", flush=True)
        outcomes.append(matches)
    return bool(outcomes) and all(outcomes)
