"""The copies of the datasets that the published results were measured on."""

import dataclasses
from pathlib import Path

from keras_pointkan import PointKANError, data, zoo
from keras_pointkan.zoo import ModelCard


@dataclasses.dataclass(frozen=True)
class DataCopy:
    """One preparation of a dataset.

    Attributes:
        dataset: The name of the dataset.
        title: Its label in the tables.
        fingerprints: The fingerprints of its test split, for each set of channels and targets,
            and last, at the 256 points of the short experiments.
        caveats: Its differences from the papers' data.
        has_normals: Whether it is for models that take normals.
        aliases: Other names of its command-line option.
    """

    dataset: str
    title: str
    fingerprints: tuple[str, ...]
    caveats: tuple[str, ...]
    has_normals: bool = False
    aliases: tuple[str, ...] = ()


COPIES = {
    "modelled": DataCopy(
        "modelnet40",
        "ModelNet40 as modelled",
        ("b6ad9b7038cc7022", "e7d1474411594f20"),
        ("10 bits",),
    ),
    "aligned": DataCopy(
        "modelnet40",
        "aligned ModelNet40",
        ("3d0071e1360d014d", "6d378a6d6e47031b"),
        ("10 bits", "random sampling", "91 test clouds in train"),
    ),
    "normals": DataCopy(
        "modelnet40",
        "ModelNet40 with normals",
        ("8eeee9b3dd027cad", "14695095dd056651"),  # with and without the normals
        ("10 bits", "estimated normals for 82 test shapes"),
        has_normals=True,
        aliases=("meshes",),
    ),
    "parts": DataCopy(
        "shapenet-part",
        "ShapeNet part",
        # With and without the part labels.
        ("b216f970d3bca86f", "aff6679db1e77ac3", "36c38150bb61a299"),
        ("10 bits", "26 test shapes in train"),
    ),
}


def find_training_copy(card: ModelCard) -> str:
    """Return the name of the copy that the preset of `card` was trained on.

    Raises:
        PointKANError: If no entry of `COPIES` has the card's fingerprint.
    """
    fingerprint = card.data.get("scored_fingerprint") if card.data else None
    for name, copy in COPIES.items():
        if fingerprint in copy.fingerprints:
            return name
    raise PointKANError(
        f"A preset of {card.architecture} has scored_fingerprint={fingerprint}, which is not in "
        f"`COPIES`. Add its data to {__file__}."
    )


def list_other_copies(name: str) -> list[str]:
    """Return the names of the other copies of the dataset of the copy `name`."""
    dataset = COPIES[name].dataset
    return [other for other, copy in COPIES.items() if copy.dataset == dataset and other != name]


def check_copy_directory(name: str, directory: Path) -> None:
    """Raise `PointKANError` if `directory`, given for the copy `name`, holds another known copy."""
    if others := list_other_copies(name):
        fingerprint = data.load(COPIES[name].dataset, "test", directory).compute_fingerprint()
        for other in others:
            if fingerprint in COPIES[other].fingerprints:
                raise PointKANError(
                    f"{directory} holds {COPIES[other].title}: give it as --{other}, not --{name}."
                )


def list_shape_presets() -> list[str]:
    """Return the presets that are trained on these datasets, which leaves out scene models."""
    return [name for name in zoo.list_presets() if not zoo.card(name).get_task().is_scene]
