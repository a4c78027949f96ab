"""The settings of each architecture, with their defaults. `docs/models.md` describes them."""

import abc
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from ..io.point_cloud import get_channel_names
from ..transforms.size import SIZE_NAMES

MAX_DEGREE = 32


def _split_commas(value: Any) -> Any:
    return value.strip("[]() ").split(",") if isinstance(value, str) else value


Widths = Annotated[tuple[PositiveInt, ...], BeforeValidator(_split_commas), Field(min_length=1)]
LevelWidths = Annotated[Widths, Field(max_length=4)]
Radii = Annotated[tuple[PositiveFloat, ...], BeforeValidator(_split_commas), Field(min_length=1)]
Floats = Annotated[tuple[float, ...], BeforeValidator(_split_commas)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Degree = Annotated[int, Field(ge=1, le=MAX_DEGREE)]
Exponent = Annotated[float, Field(gt=-1)]


class BaseSettings(pydantic.BaseModel):
    """The settings of one architecture on one task."""

    # Deferred, because a command needs at most a few of the subclasses' validators.
    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )

    @property
    @abc.abstractmethod
    def channels(self) -> list[str]:
        """The names of the input channels."""


class Settings(BaseSettings):
    """The input settings that every model of shapes has."""

    normals: bool = False
    extra_channels: NonNegativeInt = 0
    extra_means: Floats = ()
    extra_scales: Floats = ()
    normalize: bool = True
    size: bool = False
    size_means: Floats = ()
    size_scales: Floats = ()

    @pydantic.model_validator(mode="after")
    def _check_standardization(self) -> Self:
        if {len(self.extra_means), len(self.extra_scales)} not in ({0}, {self.extra_channels}):
            raise ValueError("`extra_means` and `extra_scales` need a number per extra channel")
        if {len(self.size_means), len(self.size_scales)} not in ({0}, {len(SIZE_NAMES)}):
            raise ValueError(f"`size_means` and `size_scales` need {len(SIZE_NAMES)} numbers each")
        for key in ("extra_scales", "size_scales"):
            if not all(getattr(self, key)):
                raise ValueError(f"`{key}` cannot be 0")
        return self

    @property
    def channels(self) -> list[str]:
        """The names of the input channels."""
        return get_channel_names(self.normals, self.extra_channels)


def ignores_size(settings: Mapping[str, Any]) -> bool:
    """Return whether a model with these stored `settings` is invariant to a cloud's scale."""
    return bool(settings.get("normalize") and not settings.get("size"))


class KANSettings(Settings):
    """The Jacobi basis of an architecture's KAN layers."""

    degree: Degree = 4
    alpha: Exponent = 1.0
    beta: Exponent = 1.0

    @property
    def jacobi(self) -> dict[str, Any]:
        """The keyword arguments of `JacobiKAN`."""
        return {"degree": self.degree, "alpha": self.alpha, "beta": self.beta}


class TransformerSettings(Settings):
    """The settings of an architecture with spatial transformers."""

    damped_transformers: bool = False


class GraphSettings(TransformerSettings):
    """The settings of the DFT-Net and DGCNN classifiers."""

    k: PositiveInt = 20
    radius: PositiveFloat | None = None
    patch_transformer: bool = False
    width: PositiveInt = 1024
    dropout: Rate = 0.5


class DFTNetSegmenterSettings(GraphSettings):
    """The settings of the DFT-Net segmenter."""

    k: PositiveInt = 25


class DGCNNSegmenterSettings(GraphSettings):
    """The settings of the DGCNN segmenter."""

    k: PositiveInt = 40


class EdgeKANSettings(Settings):
    """The settings of the EdgeKAN classifier."""

    centres: PositiveInt = 128
    patches: Radii = (1.2, 2.2)
    widths: LevelWidths = (64, 128)
    blocks: PositiveInt = 2
    radius: PositiveFloat = 2.0
    width: PositiveInt = 512
    common_yaw: bool = True
    kan: bool = True
    dropout: Rate = 0.3
    drop_path: Rate = 0.0


class EdgeKANSegmenterSettings(EdgeKANSettings):
    """The settings of the EdgeKAN segmenter."""

    widths: LevelWidths = (96, 160)
    width: PositiveInt = 256
    dropout: Rate = 0.0


class EdgeKANSceneSettings(BaseSettings):
    """The settings of EdgeKAN for scenes."""

    widths: Annotated[Widths, Field(max_length=6)] = (32, 48, 96, 128)
    blocks: PositiveInt = 2
    k: int = Field(10, ge=4, le=64)

    @property
    def channels(self) -> list[str]:
        """The names of the input channels. The last two are optional."""
        return ["x", "y", "z", "return_number", "number_of_returns"]


class PointNetSettings(KANSettings, TransformerSettings):
    """The settings of the PointNet classifier."""

    transformers: bool = True
    kan: bool = False
    degree: Degree = 2
    width: PositiveInt = 1024
    dropout: Rate = 0.3

    @property
    def perceptron_arguments(self) -> dict[str, Any]:
        """The keyword arguments that make a perceptron dense or a KAN."""
        return {"activation": None, "kan": self.jacobi} if self.kan else {"kan": None}


class PointNetSegmenterSettings(PointNetSettings):
    """The settings of the PointNet segmenter."""

    width: PositiveInt = 2048
    dropout: Rate = 0.2


class _PointNetKANBase(KANSettings):
    head: Literal["kan", "mlp"] = "kan"
    pooled_statistics: bool = False


class PointNetKANSettings(_PointNetKANBase):
    """The settings of the PointNet-KAN classifier."""

    width: PositiveInt = 3072
    dropout: Rate = 0.3  # in the MLP head


class PointNetKANSegmenterSettings(_PointNetKANBase):
    """The settings of the PointNet-KAN segmenter."""

    degree: Degree = 2
    alpha: Exponent = -0.5
    beta: Exponent = -0.5
    widths: Annotated[Widths, Field(min_length=3, max_length=3)] = (640, 5120, 640)
