"""Every experiment, and the tables that they fill. The papers' scores are in percent."""

import dataclasses
import shlex
from typing import Any

from keras_pointkan import zoo
from keras_pointkan.tasks import TaskName
from keras_pointkan.zoo.architectures import get_architecture

from .copies import COPIES, find_training_copy, list_other_copies, list_shape_presets

ACCURACY = "overall_accuracy"
INSTANCE_MIOU = "instance_miou"
CLASSIFICATION_METRICS = (ACCURACY, "mean_class_accuracy")
MAIN_METRICS = (*CLASSIFICATION_METRICS, INSTANCE_MIOU, "class_miou")
POINT_COUNT_PREFIX = f"{ACCURACY}/"  # followed by the number of points kept
CATEGORY_PREFIX = "miou/"  # followed by the name of a category

ABLATION_OVERRIDES: dict[str, Any] = {"normals": "true", "epochs": 20, "all_points_share": 0.1}
SHORT_OVERRIDES: dict[str, Any] = {"points": 256, "epochs": 4}  # for the costlier networks
NEIGHBOR_OVERRIDES: dict[str, Any] = {
    **SHORT_OVERRIDES,
    "epochs": 3,
    "rotate": "none",
    "mirror_axis": "x",
}
SMALL_WIDTHS = "128,1024,128"
FIGURE_3_ACCURACIES = {"pointnet_kan_n4": 77.5, "pointnet_kan_n4_normals": 83.7}  # at 128 points
# The difference from a paper that trains with a random yaw, by the recipe's `rotate`.
ROTATION_DIFFERENCES = {
    "quarter": ("quarter turns, not random yaw",),
    "none": ("no rotation, not random yaw",),
}


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A training run or the evaluation of a preset.

    Attributes:
        name: Its name on the command line and in `results.csv`.
        model: The architecture to train, or without `trains`, the preset to evaluate.
        copy: The key of its data in `COPIES`.
        overrides: The `--set` values of the training run.
        paper: The paper's value of each metric that it reports.
        differences: Differences from the paper's protocol, other than the recipe and the data.
        is_expensive: Whether it is too slow for two cores, and so runs only on request.
        trains: Whether it trains a model.
    """

    name: str
    model: str
    copy: str
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)
    paper: dict[str, float] = dataclasses.field(default_factory=dict)
    differences: tuple[str, ...] = ()
    is_expensive: bool = False
    trains: bool = True

    @property
    def dataset(self) -> str:
        """The name of the dataset."""
        return COPIES[self.copy].dataset

    @property
    def command(self) -> str:
        """The equivalent `pointkan` command, with a placeholder for the data directory."""
        arguments = ["pointkan", "train" if self.trains else "evaluate", self.model]
        arguments += ["--dataset", self.dataset, "--data-dir", self.copy.upper()]
        for name, value in self.overrides.items():
            arguments += ["--set", f"{name}={value}"]
        if self.drops_points:
            arguments.append("--robustness")
        return shlex.join(arguments)

    @property
    def drops_points(self) -> bool:
        """Whether it also scores subsampled clouds: a ModelNet40 preset on its training copy."""
        if self.trains or self.dataset != "modelnet40":
            return False
        return self.copy == find_training_copy(zoo.card(self.model))


def get_main_metrics(section: Any) -> dict[str, float]:
    """Return the entries of `MAIN_METRICS` in the mapping `section`, which may be `None`."""
    return {metric: section[metric] for metric in MAIN_METRICS if metric in (section or {})}


def get_paper_recipe(architecture: str, task: TaskName) -> dict[str, Any]:
    """Return the values of the recipe `paper`, or none if `architecture` has no paper."""
    return get_architecture(architecture, task).recipes.get("paper", {})


def _describe_rotation(architecture: str, task: TaskName, rotate: str) -> tuple[str, ...]:
    has_random_yaw = get_paper_recipe(architecture, task).get("rotate") == "yaw"
    return ROTATION_DIFFERENCES.get(rotate, ()) if has_random_yaw else ()


def make_scorings(preset: str) -> list[Experiment]:
    """Return the evaluations of `preset`.

    The first is on its training copy, and is the only one with the paper's scores. The others are
    on the remaining copies of that dataset that have the same channels.
    """
    card = zoo.card(preset)
    own_copy = find_training_copy(card)
    paper = {key: round(100 * value, 1) for key, value in get_main_metrics(card.paper).items()}
    if preset in FIGURE_3_ACCURACIES:
        paper[f"{POINT_COUNT_PREFIX}128"] = FIGURE_3_ACCURACIES[preset]
    differences = _describe_rotation(card.architecture, card.task, (card.recipe or {})["rotate"])
    copies = [c for c in list_other_copies(own_copy) if COPIES[c].has_normals == card.has_normals]
    return [
        Experiment(f"{preset}-{own_copy}", preset, own_copy, {}, paper, differences, trains=False),
        *(Experiment(f"{preset}-{copy}", preset, copy, trains=False) for copy in copies),
    ]


def _make_classifier(
    name: str,
    paper: tuple[float, ...],
    model: str = "pointnet-kan",
    copy: str = "modelled",
    differences: tuple[str, ...] = (),
    is_expensive: bool = False,
    **overrides: Any,
) -> Experiment:
    scores = dict(zip(CLASSIFICATION_METRICS, paper, strict=False))
    return Experiment(name, model, copy, overrides, scores, differences, is_expensive)


def _make_ablation(name: str, *paper: float, **overrides: Any) -> Experiment:
    return _make_classifier(name, paper, copy="normals", **ABLATION_OVERRIDES | overrides)


def _make_segmenter(
    name: str,
    miou: float,
    model: str = "pointnet-kan",
    differences: tuple[str, ...] = (),
    **overrides: Any,
) -> Experiment:
    differences += ("256 points, not 2,048",)
    paper = {INSTANCE_MIOU: miou}
    return Experiment(name, model, "parts", SHORT_OVERRIDES | overrides, paper, differences)


def _make_part_ablation(name: str, miou: float, **overrides: Any) -> Experiment:
    differences = ("the small segmenter",)
    return _make_segmenter(name, miou, differences=differences, widths=SMALL_WIDTHS, **overrides)


SCORINGS = {
    scoring.name: scoring for preset in list_shape_presets() for scoring in make_scorings(preset)
}

PAPER_CATEGORY_MIOUS = {  # PointNet-KAN's Table 2
    **{"Airplane": 81.0, "Bag": 76.8, "Cap": 79.8, "Car": 74.6, "Chair": 88.7, "Earphone": 65.4},
    **{"Guitar": 90.9, "Knife": 85.3, "Lamp": 79.9, "Laptop": 95.0, "Motorbike": 65.3},
    **{"Mug": 93.0, "Pistol": 83.0, "Rocket": 54.3, "Skateboard": 71.9, "Table": 81.6},
}
FULL_SEGMENTER = Experiment(
    "parts-full",
    "pointnet-kan",
    "parts",
    paper={INSTANCE_MIOU: 83.3}
    | {CATEGORY_PREFIX + name: miou for name, miou in PAPER_CATEGORY_MIOUS.items()},
    is_expensive=True,
)

# By degree: Table 3's two accuracies, and Table 5's mIoU.
_BY_DEGREE = {
    2: (89.9, 86.7, 82.8),
    3: (90.4, 87.0, 81.8),
    4: (90.5, 87.2, 82.4),
    5: (89.9, 86.8, 80.7),
    6: (89.9, 86.1, 82.2),
}
# By name: alpha, beta, Table 4's two accuracies, and Table 6's mIoU.
_BY_FAMILY = {
    "legendre": (0, 0, 89.5, 85.6, 83.1),
    "chebyshev-1": (-0.5, -0.5, 89.9, 86.0, 83.3),
    "chebyshev-2": (0.5, 0.5, 90.1, 86.7, 81.7),
    "jacobi-1-1": (1, 1, 89.9, 86.7, 82.8),
    "jacobi-1-2": (1, 2, 89.4, 85.4, 82.6),
    "jacobi-2-1": (2, 1, 89.8, 86.2, 82.5),
}
# DFT-Net's Table 2.
_BY_K = {
    **{10: (89.2, 87.5), 15: (91.5, 89.2), 20: (92.9, 90.1), 25: (91.2, 88.2)},
    **{30: (91.2, 88.6), 35: (89.2, 80.3), 40: (85.2, 80.0)},
}

_SEEDS = {seed: _make_classifier(f"seed-{seed}", (87.5, 82.7), seed=seed) for seed in range(3)}
# For each distilled preset, the same architecture without a teacher.
UNDISTILLED = {
    "pointnet_kan_n4": _SEEDS[0],
    "pointnet": _make_classifier(
        "pointnet-undistilled",
        (89.2, 86.2),
        "pointnet",
        "aligned",
        ROTATION_DIFFERENCES["quarter"],
        precision="mixed",
    ),
}
_DEGREES = {
    f"degree {n}": _make_ablation(f"degree-{n}", *scores[:2], degree=n)
    for n, scores in _BY_DEGREE.items()
}
_PART_DEGREES = {
    f"degree {n}": _make_part_ablation(f"parts-degree-{n}", scores[2], degree=n, alpha=1, beta=1)
    for n, scores in _BY_DEGREE.items()
}
_FAMILIES = {
    f"alpha {a}, beta {b}": _make_ablation(
        f"family-{name}", overall, mean, degree=2, alpha=a, beta=b
    )
    for name, (a, b, overall, mean, _) in _BY_FAMILY.items()
}
_PART_FAMILIES = {
    f"alpha {a}, beta {b}": _make_part_ablation(f"parts-family-{name}", miou, alpha=a, beta=b)
    for name, (a, b, _, _, miou) in _BY_FAMILY.items()
}
_FEWER_POINTS = ("256 points, not 1,024",)
_NEIGHBOR_DIFFERENCES = ROTATION_DIFFERENCES["none"] + _FEWER_POINTS
_NEIGHBORS = {
    f"k = {k}": _make_classifier(
        f"dft-net-k-{k}",
        paper,
        "dft-net",
        "aligned",
        _NEIGHBOR_DIFFERENCES,
        **NEIGHBOR_OVERRIDES,
        k=k,
    )
    for k, paper in _BY_K.items()
}


# A row that two tables share is one experiment.
TABLES: dict[str, dict[str, Experiment]] = {
    "table-1": {
        **{f"PointNet-KAN, seed {seed}": experiment for seed, experiment in _SEEDS.items()},
        "PointNet-KAN, distilled": SCORINGS["pointnet_kan_n4-modelled"],
        "PointNet-KAN with normals": SCORINGS["pointnet_kan_n4_normals-normals"],
        "PointNet": UNDISTILLED["pointnet"],
        "PointNet, distilled": SCORINGS["pointnet-aligned"],
        "DGCNN": _make_classifier(
            "dgcnn",
            (93.5, 90.7),
            "dgcnn",
            "aligned",
            ("1,024 points, not 2,048",),
            is_expensive=True,
        ),
    },
    "table-3": _DEGREES,
    "table-4": _FAMILIES | {"alpha 1, beta 1": _DEGREES["degree 2"]},
    "widths": {
        "width 1,024": _make_ablation("width-1024", 89.7, width=1024),
        "width 2,048": _make_ablation("width-2048", 90.3, width=2048),
        "width 3,072": _DEGREES["degree 4"],
    },
    "part-widths": {
        "widths 128, 1,024, 128": _make_segmenter(
            "parts-width-128", 82.6, widths=SMALL_WIDTHS, alpha=-0.5, beta=-0.5
        ),
        "widths 384, 3,072, 384": _make_segmenter("parts-width-384", 82.2, widths="384,3072,384"),
    },
    "table-5": _PART_DEGREES,
    "table-6": _PART_FAMILIES | {"alpha 1, beta 1": _PART_DEGREES["degree 2"]},
    "deep": {
        "classes": _make_classifier(
            "deep", (88.9,), "pointnet", differences=_FEWER_POINTS, **SHORT_OVERRIDES, kan="true"
        ),
        "parts": _make_segmenter("parts-deep", 82.1, "pointnet", epochs=1, kan="true"),
    },
    "neighbours": _NEIGHBORS,
    "dft-net": {
        "Table 1: classes": SCORINGS["dft_net-aligned"],
        "Table 3: parts": SCORINGS["dft_net_parts-parts"],
    },
}

EXPERIMENTS = {
    **SCORINGS,
    **{row.name: row for table in TABLES.values() for row in table.values()},
    FULL_SEGMENTER.name: FULL_SEGMENTER,
}
