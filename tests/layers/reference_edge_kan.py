"""A reference EdgeKAN in PyTorch, which stores a value for every pair of centre and point."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from benchmarks.reference_layers import Dense, Perceptron, UnitSphere, build_head


def sample_farthest_points(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the centres and their spacing, for clouds in the unit sphere."""
    tie_break = points @ points.new_tensor([1.0e-4, 0.7549e-4, 0.5698e-4])
    cloud_indices = torch.arange(len(points))
    centres = []
    max_distances = []
    distances = points.square().sum(-1) + tie_break + 4
    for _ in range(count):
        max_distances.append(distances.amax(1))
        centres.append(points[cloud_indices, distances.argmax(1)])
        distances = distances.minimum((points - centres[-1][:, None]).square().sum(-1) + tie_break)
    repeated = [centres[index % points.shape[1]] for index in range(count)]
    spacing = (max_distances[count // 4] / 4 + 64**-2).sqrt()
    return torch.stack(repeated, 1), spacing[:, None, None]


def canonicalize_yaw(points: Tensor, centres: Tensor, spacing: Tensor) -> list[Tensor]:
    """With x + iz as a complex number, a rotation about y is a multiplication."""
    patch_centres = centres[:, : centres.shape[1] // 4]
    offsets = (points[:, None, :, :3] - patch_centres[:, :, None]) / (4 * spacing[..., None])
    weights = (1 - offsets.square().sum(-1)).relu()
    weights = weights / weights.sum(-1, keepdim=True)
    planar = torch.complex(offsets[..., 0], offsets[..., 2])
    planar = planar - (weights * planar).sum(-1, keepdim=True)
    directions = (weights * planar**2).sum(-1) / ((weights * planar.abs() ** 2).sum(-1) + 0.03)
    rotation = torch.exp(-1j * (directions**2).sum(1, keepdim=True).angle() / 4)
    xz = torch.complex(points[..., 0], points[..., 2])
    is_x_major = ((xz * rotation) ** 2).real.sum(1, keepdim=True) >= 0
    rotation = rotation.where(is_x_major, -1j * rotation)
    skew = ((xz * rotation).real ** 3 + (xz * rotation).imag ** 3).sum(1, keepdim=True)
    rotation = rotation * skew.sign()

    def rotate(x: Tensor) -> Tensor:
        rotated = torch.complex(x[..., :1], x[..., 2:3]) * rotation[..., None]
        return torch.cat([rotated.real, x[..., 1:2], rotated.imag, x[..., 3:]], -1)

    return [rotate(points), rotate(centres)]


def compute_patch_features(
    points: Tensor, centres: Tensor, radius: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each patch's covariance features, and its means of the channels after x, y and z."""
    offsets = (points[:, None, :, :3] - centres[:, :, None]) / radius[..., None]
    weights = (1 - offsets.square().sum(-1, keepdim=True)).relu()
    mass = weights.sum(2)
    weights = weights / mass[:, :, None]
    mean = (weights * offsets).sum(2)
    centred = offsets - mean[:, :, None]
    covariance = (weights * centred).mT @ centred
    trace = covariance.diagonal(0, -2, -1).sum(-1, keepdim=True)
    normalized = covariance / (trace[..., None] + 0.02)
    low, middle, high = torch.linalg.eigvalsh(normalized).split(1, -1)
    rows, columns = torch.triu_indices(3, 3)
    features = [
        (mass / mass.mean(1, keepdim=True)).log(),
        mean,
        normalized[..., rows, columns],
        trace,
        low * middle + low * high + middle * high,
        (low * middle * high + 1e-4).sqrt(),
    ]
    return torch.cat(features, -1), (weights * points[:, None, :, 3:]).sum(2)


def compute_offsets_and_weights(
    positions: Tensor, centres: Tensor, radius: Tensor
) -> tuple[Tensor, Tensor]:
    offsets = (positions[:, :, None, :3] - centres[:, None]) / radius[..., None]
    weights = (1 + offsets.square().sum(-1)) ** -3
    return offsets, weights / weights.sum(-1, keepdim=True)


def interpolate(x: Tensor, positions: Tensor, centres: Tensor, radius: Tensor) -> Tensor:
    offsets, weights = compute_offsets_and_weights(positions, centres[:, : x.shape[1]], radius)
    return torch.cat([weights @ x, (weights[..., None] * offsets).sum(2)], -1)


def extrapolate(x: Tensor, positions: Tensor, centres: Tensor, radius: Tensor) -> Tensor:
    offsets, weights = compute_offsets_and_weights(positions, centres, radius)
    terms = torch.cat([torch.ones_like(offsets[..., :1]), offsets], -1)
    return torch.einsum("bpc,bpct,bctu->bpu", weights, terms, x.unflatten(-1, (4, -1)))


def append_context(x: Tensor, context: Tensor) -> Tensor:
    return torch.cat([x, context[:, None].expand(-1, x.shape[1], -1)], -1)


class BatchNorm(nn.BatchNorm1d):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view_as(x)


def build_projection(inputs: int, units: int) -> nn.Module:
    return nn.Sequential(Dense(inputs, units, bias=False), BatchNorm(units))


class EdgeSoftMax(nn.Module):
    def __init__(self, inputs: int, units: int, radius: float, keep: int | None = None) -> None:
        super().__init__()
        self.map = Dense(inputs + 3, units, bias=False)
        self.norm = BatchNorm(units)
        self.radius = radius
        self.keep = keep

    def forward(self, x: Tensor, centres: Tensor, spacing: Tensor) -> Tensor:
        positions = (centres - centres.mean(1, keepdim=True))[:, : x.shape[1]]
        positions = positions / (self.radius * spacing)
        h = self.map(torch.cat([x, 4 * positions], -1)).clamp(-30, 30)
        offsets = positions[:, : self.keep, None] - positions[:, None]
        weights = (1 - offsets.square().sum(-1)).relu()
        weights = weights / weights.sum(-1, keepdim=True)
        edges = h[:, None] - h[:, : self.keep, None]
        return self.norm((edges + weights.log()[..., None]).logsumexp(2))


class ResidualBlock(nn.Module):
    def __init__(self, width: int, level: int) -> None:
        super().__init__()
        self.edges = EdgeSoftMax(width, width, 2 * 2**level)
        self.kan = nn.Sequential(
            build_projection(width, width), Perceptron(width, width, (2, -0.5, -0.5))
        )

    def forward(self, x: Tensor, centres: Tensor, spacing: Tensor) -> Tensor:
        x = x + self.edges(x, centres, spacing)
        return x + self.kan(x)


class DownsamplingStage(nn.Module):
    def __init__(self, inputs: int, width: int, level: int, keep: int) -> None:
        super().__init__()
        self.keep = keep
        self.shortcut = build_projection(inputs, width)
        self.edges = EdgeSoftMax(inputs, width, 1.4 * 2**level, keep)
        self.blocks = nn.ModuleList(ResidualBlock(width, level) for _ in range(2))

    def forward(self, x: Tensor, centres: Tensor, spacing: Tensor) -> Tensor:
        x = self.shortcut(x[:, : self.keep]) + self.edges(x, centres, spacing)
        for block in self.blocks:
            x = block(x, centres, spacing)
        return x


class Backbone(nn.Module):
    def __init__(
        self,
        centre_count: int,
        widths: Sequence[int],
        width: int,
        channels: int,
        category_count: int,
    ) -> None:
        super().__init__()
        self.centre_count = centre_count
        feature_count = 24 + 2 * channels
        self.norm = BatchNorm(feature_count)
        self.stem = Perceptron(feature_count + category_count, widths[0], (3, -0.5, -0.5))
        self.block = ResidualBlock(widths[0], 0)
        self.stages = nn.ModuleList(
            DownsamplingStage(widths[level - 1], widths[level], level, centre_count // 4**level)
            for level in range(1, len(widths))
        )
        self.expansion = Dense(widths[-1], width, bias=False)
        self.pooled_norm = BatchNorm(width + widths[-1])

    def forward(
        self, points: Tensor, one_hot: Tensor
    ) -> tuple[Tensor, list[Tensor], Sequence[Tensor]]:
        """Return the global feature, each level's features, and the points, centres and spacing."""
        centres, spacing = sample_farthest_points(points[..., :3], self.centre_count)
        points, centres = canonicalize_yaw(points, centres, spacing)
        patches = [compute_patch_features(points, centres, r * spacing) for r in (1.2, 2.2)]
        moments, channel_means = zip(*patches, strict=True)
        features = [
            append_context(centres, spacing[:, 0].log()),
            *moments,
            torch.stack(channel_means, -1).flatten(2),
        ]
        x = self.norm(torch.cat(features, -1))
        levels = [self.block(self.stem(append_context(x, one_hot)), centres, spacing)]
        for stage in self.stages:
            levels.append(stage(levels[-1], centres, spacing))
        pooled = torch.cat([self.expansion(levels[-1]).amax(1), levels[-1].mean(1)], -1)
        return self.pooled_norm(pooled), levels, (points, centres, spacing)


class Classifier(nn.Module):
    def __init__(
        self,
        classes: int,
        centres: int = 128,
        widths: Sequence[int] = (64, 128),
        width: int = 512,
        dropout: float = 0.3,
        channels: int = 3,
    ) -> None:
        super().__init__()
        self.unit_sphere = UnitSphere()
        self.backbone = Backbone(centres, widths, width, channels, 0)
        self.head = build_head((width + widths[-1], 256, classes), dropout)

    def forward(self, points: Tensor) -> Tensor:
        return self.head(self.backbone(self.unit_sphere(points), points[:, 0, :0])[0])


class Segmenter(nn.Module):
    def __init__(
        self,
        classes: int,
        part_counts: Sequence[int],
        centres: int = 128,
        widths: Sequence[int] = (96, 160),
        width: int = 256,
    ) -> None:
        super().__init__()
        self.category_count = len(part_counts)
        context_width = width + widths[-1] + self.category_count
        self.unit_sphere = UnitSphere()
        self.backbone = Backbone(centres, widths, width, 3, self.category_count)
        self.decoder = nn.ModuleList()
        for level in reversed(range(len(widths) - 1)):
            input_count = widths[level] + widths[level + 1] + 3 + context_width
            merge = build_projection(input_count, widths[level])
            self.decoder.append(nn.ModuleList([merge, ResidualBlock(widths[level], level)]))
        self.to_affine = build_projection(widths[0] + context_width, 128)
        self.point_embedding = build_projection(3, 32)
        self.head = Dense(32, classes)
        part_categories = [index for index, count in enumerate(part_counts) for _ in range(count)]
        self.register_buffer("part_categories", torch.tensor(part_categories))

    def forward(self, points: Tensor, category: Tensor) -> Tensor:
        points = self.unit_sphere(points)
        one_hot = nn.functional.one_hot(category.long(), self.category_count).to(points.dtype)
        pooled, levels, (points, centres, spacing) = self.backbone(points, one_hot)
        x = levels.pop()
        context = torch.cat([pooled, one_hot], -1)
        for merge, block in self.decoder:
            radius = spacing * 2 ** len(levels)
            skip = levels.pop()
            x = torch.cat([skip, interpolate(x, centres[:, : skip.shape[1]], centres, radius)], -1)
            x = block(merge(append_context(x, context)), centres, spacing)
        x = extrapolate(self.to_affine(append_context(x, context)), points, centres, spacing)
        logits = self.head((x + self.point_embedding(points)).relu())
        return logits.masked_fill(self.part_categories != category[:, None, None], -1e4)
