"""The layers of `benchmarks.reference_models`, unoptimised, as their papers define them."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

Jacobi = tuple[int, float, float]  # degree, alpha, beta


class KAN(nn.Module):
    """`y[u] = sum of kernel[n, i, u] * P_n(tanh(x[i]))`: `(..., inputs)` -> `(..., units)`."""

    def __init__(self, inputs: int, units: int, jacobi: Jacobi) -> None:
        super().__init__()
        self.jacobi = jacobi
        term_count = jacobi[0] + 1
        self.kernel = nn.Parameter(torch.randn(term_count, inputs, units) / (inputs * term_count))

    def forward(self, x: Tensor) -> Tensor:
        degree, a, b = self.jacobi
        x = x.tanh()
        terms = [torch.ones_like(x), (a + b + 2) * x / 2 + (a - b) / 2]
        for n in range(2, degree + 1):  # equations 4 to 7 of the PointNet-KAN paper
            m = 2 * n + a + b
            a_n = (m - 1) * m / (2 * n * (n + a + b))
            b_n = (m - 1) * (a * a - b * b) / (2 * n * (n + a + b) * (m - 2))
            c_n = -2 * (n + a - 1) * (n + b - 1) * m / (2 * n * (n + a + b) * (m - 2))
            terms.append((a_n * x + b_n) * terms[-1] + c_n * terms[-2])
        return torch.cat(terms, -1) @ self.kernel.flatten(0, 1)


class Dense(nn.Module):
    """`y = x @ kernel + bias`, in Keras' weight layout: `(..., inputs)` -> `(..., units)`."""

    def __init__(self, inputs: int, units: int, bias: bool = True) -> None:
        super().__init__()
        self.kernel = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, units)))
        self.bias = nn.Parameter(torch.zeros(units)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.kernel if self.bias is None else x @ self.kernel + self.bias


class Perceptron(nn.Module):
    """`y = activation(norm(map(x)))`: `(..., inputs)` -> `(..., units)`.

    Args:
        inputs: Number of inputs.
        units: Number of outputs.
        jacobi: If given, the map is a KAN and has no activation. Otherwise it is dense.
        negative_slope: The slope of a dense map's leaky ReLU below 0.
    """

    def __init__(
        self, inputs: int, units: int, jacobi: Jacobi | None = None, negative_slope: float = 0.0
    ) -> None:
        super().__init__()
        self.map = KAN(inputs, units, jacobi) if jacobi else Dense(inputs, units, bias=False)
        self.norm = nn.BatchNorm1d(units)
        relu = nn.LeakyReLU(negative_slope) if negative_slope else nn.ReLU()
        self.activation = nn.Identity() if jacobi else relu

    def forward(self, x: Tensor) -> Tensor:
        y = self.map(x)
        return self.activation(self.norm(y.flatten(0, -2)).view_as(y))


class MaxPool(nn.Module):
    """The max over points or neighbours: `(..., n, channels)` -> `(..., channels)`."""

    def forward(self, x: Tensor) -> Tensor:
        return x.max(-2).values


class UnitSphere(nn.Module):
    """`(xyz - mean) / max |xyz - mean|` per cloud of `(batch, points, channels)`."""

    def forward(self, x: Tensor) -> Tensor:
        xyz = x[..., :3] - x[..., :3].mean(1, keepdim=True)
        return torch.cat([xyz / xyz.norm(dim=-1).amax(1)[:, None, None], x[..., 3:]], -1)


def build_mlp(
    widths: Sequence[int], jacobi: Jacobi | None = None, negative_slope: float = 0.0
) -> list[Any]:
    """Return a `Perceptron` for each consecutive pair of `widths`, which start with the input's."""
    return [
        Perceptron(inputs, units, jacobi, negative_slope)
        for inputs, units in itertools.pairwise(widths)
    ]


def build_output_layer(inputs: int, units: int, jacobi: Jacobi | None = None) -> nn.Module:
    """Return a `KAN` if `jacobi` is given, otherwise a `Dense` layer with a bias."""
    return KAN(inputs, units, jacobi) if jacobi else Dense(inputs, units)


def build_head(widths: Sequence[int], dropout: float, **options: Any) -> nn.Module:
    """Return an MLP that ends in logits.

    Args:
        widths: The input width, the hidden widths, and the number of logits.
        dropout: The dropout rate after each of the first two hidden layers.
        **options: `jacobi` and `negative_slope`, as for `Perceptron`.
    """
    modules = []
    for index, layer in enumerate(build_mlp(widths[:-1], **options)):
        modules += [layer, nn.Dropout(dropout if index < 2 else 0)]
    output_layer = build_output_layer(widths[-2], widths[-1], options.get("jacobi"))
    return nn.Sequential(*modules, output_layer)


class SpatialTransformer(nn.Module):
    """PointNet's T-Net, `y = x @ (I + gain * predicted)`, on `(batch, points, channels)`.

    Args:
        size: The matrix is `size` x `size`, and is predicted from the first `size` channels.
        vectors: Number of leading groups of `size` channels to transform.
        orthogonality: Weight of `orthogonality_loss`, which each forward pass stores.
        widths: Three shared layers before the max pooling, and two after it.
        jacobi: If given, all layers are KANs.
        gain: The factor of the predicted residual.
    """

    def __init__(
        self,
        size: int,
        vectors: int = 1,
        orthogonality: float = 0.0,
        widths: Sequence[int] = (64, 128, 1024, 512, 256),
        jacobi: Jacobi | None = None,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.gain = gain
        self.size = size
        self.vectors = vectors
        self.orthogonality = orthogonality
        self.backbone = nn.Sequential(
            *build_mlp((size, *widths[:3]), jacobi), MaxPool(), *build_mlp(widths[2:], jacobi)
        )
        self.to_matrix = build_output_layer(widths[-1], size * size, jacobi)
        nn.init.zeros_(self.to_matrix.kernel)

    def forward(self, x: Tensor) -> Tensor:
        size = self.size
        identity = torch.eye(size, device=x.device)
        residual = self.to_matrix(self.backbone(x[..., :size])).view(-1, size, size)
        matrix = identity + self.gain * residual
        squared_error = (matrix @ matrix.mT - identity).square().sum()
        self.orthogonality_loss = self.orthogonality * squared_error / len(x)
        groups = x.split(size, -1)
        return torch.cat([g @ matrix if i < self.vectors else g for i, g in enumerate(groups)], -1)


def find_neighbors(x: Tensor, k: int, radius: float | None = None) -> Tensor:
    """Return the k-NN graph `(batch, points, k)` of `x` `(batch, points, channels)`.

    A neighbour beyond `radius` is replaced by the nearest one.
    """
    distances, indices = torch.cdist(x.detach(), x.detach()).topk(k, largest=False)
    return indices if radius is None else indices.where(distances <= radius, indices[..., :1])


def compute_edge_features(x: Tensor, graph: Tensor) -> Tensor:
    """Return `[x_i, x_j - x_i]` for each edge of `graph`: `(batch, points, k, 2 * channels)`."""
    neighbors = x[torch.arange(len(x), device=x.device)[:, None, None], graph]
    centre = x[:, :, None].expand_as(neighbors)
    return torch.cat([centre, neighbors - centre], -1)


class EdgeConv(nn.Module):
    """`x_i <- max over j of perceptron([x_i, x_j - x_i])`, repeated on one k-NN graph.

    Args:
        widths: The input width, then each perceptron's.
        k: Number of neighbours.
        radius: If given, neighbours beyond this distance are excluded.
        single_max: Whether to take one max after the last perceptron instead of one after each.
        negative_slope: As for `Perceptron`.

    Shapes:
        `(batch, points, widths[0])` -> a list with one `(batch, points, width)` per max.
    """

    def __init__(
        self,
        widths: Sequence[int],
        k: int,
        radius: float | None = None,
        single_max: bool = False,
        negative_slope: float = 0.0,
    ) -> None:
        super().__init__()
        self.k = k
        self.radius = radius
        groups = [widths] if single_max else list(itertools.pairwise(widths))
        self.groups = nn.ModuleList(
            nn.Sequential(*build_mlp((2 * inputs, *rest), negative_slope=negative_slope), MaxPool())
            for inputs, *rest in groups
        )

    def forward(self, x: Tensor, positions: Tensor | None = None) -> list[Tensor]:
        graph = find_neighbors(x if positions is None else positions[..., :3], self.k, self.radius)
        outputs = [x]
        for group in self.groups:
            outputs.append(group(compute_edge_features(outputs[-1], graph)))
        return outputs[1:]


class PatchTransformer(nn.Module):
    """`y_i = max over j of perceptron((x_j - x_i) @ A_i)`, with `A_i` predicted from the patch.

    Shapes:
        `(batch, points, channels)` -> `(batch, points, units)`.
    """

    def __init__(self, units: int, k: int, radius: float | None) -> None:
        super().__init__()
        self.k = k
        self.radius = radius
        self.to_matrix = nn.Sequential(Perceptron(3, units), MaxPool(), Dense(units, 9))
        self.encoder = nn.Sequential(Perceptron(3, units), MaxPool())

    def forward(self, x: Tensor) -> Tensor:
        xyz = x[..., :3]
        offsets = compute_edge_features(xyz, find_neighbors(xyz, self.k, self.radius))[..., 3:]
        matrices = torch.eye(3, device=x.device) + self.to_matrix(offsets).unflatten(-1, (3, 3))
        return self.encoder(offsets @ matrices)
