"""The section of a model card that describes a scene model."""

from typing import Annotated, NotRequired

import pydantic
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12


@pydantic.with_config(pydantic.ConfigDict(extra="allow", allow_inf_nan=False))
class SceneSection(TypedDict):
    """What a scene model needs besides its weights. It is a plain dictionary at run time.

    Attributes:
        voxel_size: The edge of the finest voxels, in metres.
        class_codes: The code that each output has in a file, such as its LAS class.
        density_range: The lowest and highest points per square metre in training.
        source_codes: For each output, the codes of the training files that were merged into it.
    """

    voxel_size: pydantic.PositiveFloat
    class_codes: list[int]
    density_range: Annotated[list[float], pydantic.Field(min_length=2, max_length=2)]
    source_codes: NotRequired[list[list[int]]]
