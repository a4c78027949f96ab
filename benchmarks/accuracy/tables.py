"""The tables of the README and the results page, from `results.csv` and the model cards."""

from collections.abc import Sequence

from keras_pointkan import zoo
from keras_pointkan.training.resolution import make_config
from keras_pointkan.zoo.card_sections import TrainingSection
from keras_pointkan.zoo.recipes import RECIPE_KEYS
from keras_pointkan.zoo.registry import DEFAULT_CLASSIFIER, DEFAULT_SEGMENTER

from ..markdown import format_table
from .copies import COPIES, find_training_copy, list_shape_presets
from .experiments import (
    ACCURACY,
    CATEGORY_PREFIX,
    FULL_SEGMENTER,
    INSTANCE_MIOU,
    MAIN_METRICS,
    PAPER_CATEGORY_MIOUS,
    TABLES,
    UNDISTILLED,
    Experiment,
    get_main_metrics,
)
from .results import Results, Row

PAGES = ("README.md", "docs/results.md")
# The orientations that a preset supports, by its recipe's `rotate`.
ORIENTATIONS = {
    "none": "as in the data",
    "quarter": "quarter turns",
    "yaw": "any yaw",
    "axes": "any",
}


def _format_values(rows: list[Row], column: str, metrics: Sequence[str] = MAIN_METRICS) -> str:
    values = (getattr(row, column) for row in rows if row.metric in metrics)
    return ", ".join(f"{float(value):.1f}" for value in values if value)


def _get_training(name: str) -> TrainingSection:
    training = zoo.card(name).training
    assert training is not None
    return training


def _format_name(results: Results, preset: str) -> str:
    """Return the name `preset` as code, and if it is distilled, its score without a teacher."""
    if not (zoo.card(preset).recipe or {}).get("teacher"):
        return f"`{preset}`"
    rows = results[UNDISTILLED[preset].name]
    score = _format_values(rows, "measured", (ACCURACY, INSTANCE_MIOU))
    return f"`{preset}`, distilled ({score} without)"


def _format_zoo(results: Results) -> str:
    def make_cells(name: str) -> list[str]:
        card = zoo.card(name)
        is_classifier = card.task == "classification"
        metric = ACCURACY if is_classifier else INSTANCE_MIOU
        unit = "%" if is_classifier else " mIoU"
        scores = map(get_main_metrics, (card.scores, card.paper))
        is_default = name in (DEFAULT_CLASSIFIER, DEFAULT_SEGMENTER)
        return [
            _format_name(results, name) + (", a default" if is_default else ""),
            COPIES[find_training_copy(card)].title,
            ORIENTATIONS[(card.recipe or {})["rotate"]],
            f"{card.parameters / 1e6:.1f} M",
            *(f"{100 * values[metric]:.1f}{unit}" if values else "" for values in scores),
        ]

    header = "preset", "trained on", "orientations", "parameters", "score", "paper"
    return format_table(header, "lllrrr", map(make_cells, list_shape_presets()))


def _format_headlines(results: Results) -> str:
    def make_cells(name: str) -> list[str]:
        card = zoo.card(name)
        assert card.paper is not None
        rows = results[f"{name}-{find_training_copy(card)}"]
        scores = (_format_values(rows, column) for column in ("measured", "paper"))
        title = COPIES[find_training_copy(card)].title
        return [_format_name(results, name), card.paper["source"], title, *scores]

    names = (name for name in list_shape_presets() if zoo.card(name).paper)
    return format_table(
        ("preset", "source", "data", "ours", "paper"), "lllrr", map(make_cells, names)
    )


def _describe_training(training: TrainingSection) -> str:
    core_count = training.get("cpu_cores")
    cores = "1 core" if core_count == 1 else f"{core_count} cores"
    hardware = training.get("accelerator") or cores
    return f"{training['epochs']} epochs, {training['seconds'] / 60:.0f} min on {hardware}"


def _format_presets(results: Results, dataset: str) -> str:
    training_copies = {name: find_training_copy(zoo.card(name)) for name in list_shape_presets()}
    copies = [
        name
        for name, copy in COPIES.items()
        if copy.dataset == dataset and name in training_copies.values()
    ]

    def make_cells(name: str) -> list[str]:
        own_copy = training_copies[name]
        scores = {c: _format_values(results.get(f"{name}-{c}", []), "measured") for c in copies}
        if len(copies) > 1:
            scores[own_copy] = f"**{scores[own_copy]}**"
        paper = _format_values(results.get(f"{name}-{own_copy}", []), "paper")
        training = _describe_training(_get_training(name))
        return [_format_name(results, name), *scores.values(), paper, training]

    names = [name for name, copy in training_copies.items() if copy in copies]
    header = "preset", *(COPIES[copy].title for copy in copies), "paper", "training"
    return format_table(header, "l" + "r" * (len(copies) + 1) + "l", map(make_cells, names))


def _format_commands() -> str:
    def format_command(name: str) -> str:
        placeholder = find_training_copy(zoo.card(name)).upper()
        command = _get_training(name)["command"].replace("DIR", placeholder)
        return f"{command} --out runs/{name}\n".replace(" && ", "\n")

    return f"```sh\n{''.join(map(format_command, list_shape_presets()))}```\n"


def _format_recipes() -> str:
    """Tabulate the keys in which the default recipes differ from the two papers' recipes."""

    def find_differences(architecture: str, dataset: str) -> dict[str, str]:
        default = make_config(architecture, dataset, {}).recipe.model_dump()
        paper = make_config(architecture, dataset, {"recipe": "paper"}).recipe.model_dump()
        paper["all_points_share"] = 1  # it has no `train_points`, so every epoch uses all points
        keys = (key for key in default if default[key] != paper[key])
        return {key: f"{default[key]} / {paper[key]}".lower() for key in keys}

    datasets = {"classes": "modelnet40", "parts": "shapenet-part"}
    columns = {
        f"`{architecture}`, {name}": find_differences(architecture, dataset)
        for architecture in ("pointnet-kan", "dft-net")
        for name, dataset in datasets.items()
    }
    keys = [key for key in RECIPE_KEYS if any(key in column for column in columns.values())]
    rows = ([f"`{key}`", *(column.get(key, "") for column in columns.values())] for key in keys)
    return format_table(("default / paper", *columns), "l" * (len(columns) + 1), rows)


def _format_categories(results: Results) -> str:
    names = [name for name in list_shape_presets() if zoo.card(name).task == "segmentation"]
    columns = [(results.get(f"{name}-parts", []), "measured") for name in names]
    columns.append((results[FULL_SEGMENTER.name], "paper"))
    metrics = {name: CATEGORY_PREFIX + name for name in PAPER_CATEGORY_MIOUS}
    metrics["all shapes"] = INSTANCE_MIOU
    rows = (
        [label, *(_format_values(*column, [metric]) for column in columns)]
        for label, metric in metrics.items()
    )
    header = "category", *(f"`{name}`" for name in names), "PointNet-KAN's paper, full size"
    return format_table(header, "l" + "r" * len(columns), rows)


def _format_experiments(results: Results, table: dict[str, Experiment]) -> str:
    """Tabulate `table`, below the differences from the paper that all of its rows share."""
    differences = [results[row.name][0].differences.split("; ") for row in table.values()]
    shared = [item for item in differences[0] if all(item in other for other in differences)]
    remarks = ["; ".join(item for item in own if item not in shared) for own in differences]
    column_count = 5 if any(remarks) else 4

    def make_cells(label: str, experiment: Experiment, remark: str) -> list[str]:
        rows = results[experiment.name]
        measured = _format_values(rows, "measured") or rows[0].status
        paper = _format_values(rows, "paper")
        return [label, measured, paper, f"`{experiment.name}`", remark][:column_count]

    header = ("row", "measured", "paper", "experiment", "other differences")[:column_count]
    cells = map(make_cells, table, table.values(), remarks)
    protocol = f"Differences from the paper: {'; '.join(shared)}.\n\n" if shared else ""
    return protocol + format_table(header, "lrrll"[:column_count], cells)


def format_sections(results: Results) -> dict[str, str]:
    """Return the text of each generated section of `PAGES`, by its name."""
    return {name: _format_experiments(results, table) for name, table in TABLES.items()} | {
        "zoo": _format_zoo(results),
        "headlines": _format_headlines(results),
        "classifiers": _format_presets(results, "modelnet40"),
        "segmenters": _format_presets(results, "shapenet-part"),
        "commands": _format_commands(),
        "recipes": _format_recipes(),
        "categories": _format_categories(results),
    }
