"""Measure how often `predict` is wrong, and does not say so, on sparse ModelNet40 test shapes."""

import argparse

import numpy as np

from keras_pointkan import configure_allocator, data, predict, zoo

from .markdown import format_table

POINT_COUNTS = (128, 256, 512)


def measure_preset(name: str, dataset: data.ArrayDataset, up: str) -> list[str]:
    """Return the table row of the preset `name`: the unflagged errors, then the unsure shapes."""
    row = [f"`{name}`"]
    expected = np.take(dataset.class_names, dataset.labels)
    for count in POINT_COUNTS:
        results = predict(list(dataset.points[:, :count]), name, up=up)
        is_unsure = np.array([result.unsure for result in results])
        is_wrong = expected != [result.label for result in results]
        row.append(f"{100 * (is_wrong & ~is_unsure).mean():.1f}, {100 * is_unsure.mean():.1f}")
    return row


def main() -> None:
    """Print a Markdown table with a row per ModelNet40 preset whose channels the data has."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modelnet", help="a copy of ModelNet40, with points in random order")
    parser.add_argument("presets", nargs="*", help="by default, all that take x, y and z alone")
    parser.add_argument("--stride", type=int, default=1, help="take every n-th test shape")
    parser.add_argument("--up", default="auto")
    arguments = parser.parse_args()
    configure_allocator()
    cards = {name: zoo.card(name) for name in arguments.presets or zoo.list_presets()}
    rows = []
    for name, card in cards.items():
        if card.dataset_name == "modelnet40" and (arguments.presets or not card.has_normals):
            dataset = data.load("modelnet40", "test", arguments.modelnet, normals=card.has_normals)
            subset = dataset.take(np.arange(0, len(dataset), arguments.stride))
            rows.append(measure_preset(name, subset, arguments.up))
    header = ["preset", *(f"{count} points" for count in POINT_COUNTS)]
    print(format_table(header, "lrrr", rows))


if __name__ == "__main__":
    main()
