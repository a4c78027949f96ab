"""The mapping from the class codes of files to the outputs of a model."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..transforms.batch import IGNORED_LABEL
from ..utils.errors import PointKANError

if TYPE_CHECKING:
    from ..zoo.model_card import ModelCard

MAX_CLASSES = 256
# The standard point classes of the ASPRS LAS specification.
ASPRS_NAMES = {
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road surface",
    13: "wire guard",
    14: "wire conductor",
    15: "transmission tower",
    16: "wire connector",
    17: "bridge deck",
    18: "high noise",
}
UNCLASSIFIED = 1
GROUND = 2
BUILDING = 6
_ENTRY = re.compile(r"(?:([^:]*[^:\s])\s*:\s*)?(\d{1,9}(?:\s*\+\s*\d{1,9})*)")


@dataclasses.dataclass(frozen=True)
class ClassMap:
    """The outputs of a model. Points with any other code are ignored.

    Attributes:
        names: The name of each output.
        sources: The codes that each output merges. The first is the one that it writes.
    """

    names: tuple[str, ...]
    sources: tuple[tuple[int, ...], ...]

    @property
    def codes(self) -> list[int]:
        """The code that each output writes."""
        return [codes[0] for codes in self.sources]

    @property
    def indices(self) -> dict[int, int]:
        """The output of each source code."""
        return {code: index for index, codes in enumerate(self.sources) for code in codes}

    def count(self, code_counts: Mapping[int, int]) -> list[int]:
        """Return the number of points of each output, given that of each code."""
        return [sum(code_counts.get(code, 0) for code in codes) for codes in self.sources]

    def format(self) -> str:
        """Return the classes in the syntax of `parse_classes`."""
        pairs = zip(self.names, self.sources, strict=True)
        return ",".join(f"{name}:{'+'.join(map(str, codes))}" for name, codes in pairs)

    def encode(self, codes: np.ndarray) -> np.ndarray:
        """Return the output index of each of `codes`, or `IGNORED_LABEL`."""
        known, indices = np.array(sorted(self.indices.items())).T
        positions = np.searchsorted(known, codes).clip(max=len(known) - 1)
        return np.where(known[positions] == codes, indices[positions], IGNORED_LABEL)


def get_class_map(card: "ModelCard") -> ClassMap:
    """Return the classes of the scene model of `card`.

    Raises:
        PointKANError: If the model is untrained.
    """
    if card.scene is None:
        raise PointKANError("This model's card has no `scene` section, which gives its classes.")
    codes = card.scene["class_codes"]
    sources = card.scene.get("source_codes") or [[code] for code in codes]
    return ClassMap(tuple(card.class_names or map(str, codes)), tuple(map(tuple, sources)))


def parse_classes(text: str) -> list[tuple[str | None, tuple[int, ...]]]:
    """Parse a list such as `ground:2,vegetation:5+3+4,6` into optional names and their codes.

    Raises:
        ValueError: If an entry is malformed, or a name or a code is repeated.
    """
    entries: list[tuple[str | None, tuple[int, ...]]] = []
    for entry in text.split(","):
        if not (match := _ENTRY.fullmatch(entry.strip())):
            raise ValueError(f"{entry!r} is not of the form CODE, NAME:CODE or NAME:CODE+CODE")
        entries.append((match[1], tuple(map(int, match[2].split("+")))))
    values = [value for name, codes in entries for value in (name, *codes) if value is not None]
    if repeated := [value for value in values if values.count(value) > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")
    return entries


def choose_classes(
    present: Collection[int],
    classes: str | None,
    ignore: Sequence[int],
    is_las: bool,
    base: ClassMap | None = None,
) -> ClassMap:
    """Return the classes to train on.

    Args:
        present: The codes of the labelled training points.
        classes: The classes, as for `parse_classes`. By default, each code of `present` is one.
        ignore: Codes to leave out.
        is_las: Whether the codes are those of LAS files, which have standard names.
        base: The classes of the model to fine-tune. They are kept if they cover the data.

    Raises:
        PointKANError: If fewer than two classes have points, or there are too many.
    """
    codes = sorted(set(present) - set(ignore))
    if classes is None and base and set(codes) <= set(base.indices):
        entries: list[tuple[str | None, tuple[int, ...]]] = [
            *zip(base.names, base.sources, strict=True)
        ]
    else:
        entries = parse_classes(classes) if classes else [(None, (code,)) for code in codes]
    entries = [
        (name, kept)
        for name, sources in entries
        if (kept := tuple(code for code in sources if code not in ignore))
    ]
    if len(entries) > MAX_CLASSES:
        raise PointKANError(
            f"The tiles have {len(entries):,} class codes, and the limit is {MAX_CLASSES}. "
            "Check that the label column holds classes, or list some in `classes`."
        )
    if sum(not set(sources).isdisjoint(present) for _, sources in entries) < 2:
        raise PointKANError(
            "Training needs points of at least two classes, after `classes` and `ignore`. "
            f"The training tiles have the codes {sorted(present)}; LAS class 0 is unlabelled."
        )
    standard_names = ASPRS_NAMES if is_las else {}
    names = (name or standard_names.get(s[0], f"class {s[0]}") for name, s in entries)
    return ClassMap(tuple(names), tuple(sources for _, sources in entries))
