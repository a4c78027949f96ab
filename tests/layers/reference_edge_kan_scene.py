"""A reference EdgeKAN for scenes in PyTorch, which stores a value for every edge."""

import torch
from torch import nn

from benchmarks.reference_layers import Dense, Perceptron

CHEBYSHEV = (2, -0.5, -0.5)


def make_linear(inputs, units):
    perceptron = Perceptron(inputs, units)
    perceptron.activation = nn.Identity()
    return perceptron


def gather_rows(values, indices):
    return torch.stack([rows[index] for rows, index in zip(values, indices, strict=True)])


def normalize(norm, x):
    return norm(x.flatten(0, -2)).view_as(x)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.edge = make_linear(width + 3, width)
        self.linear = make_linear(width, width)
        self.kan = Perceptron(width, width, CHEBYSHEV)

    def forward(self, x, inputs, level):
        nodes = torch.cat([x, 2 * inputs[f"positions_{level}"]], -1)
        edges = gather_rows(nodes, inputs[f"neighbors_{level}"]) - nodes[:, :, None]
        x = x + normalize(self.edge.norm, self.edge.map(edges).amax(2))
        return x + self.kan(self.linear(x))


class Segmenter(nn.Module):
    """Two levels. The modules are created in the order of the Keras model's weights."""

    def __init__(self, class_count, feature_counts, widths):
        super().__init__()
        point_features, fine_features, coarse_features = feature_counts
        fine, coarse = widths
        self.fine_norm = nn.BatchNorm1d(fine_features)
        self.fine_embedding = Perceptron(fine_features, fine, CHEBYSHEV)
        self.coarse_norm = nn.BatchNorm1d(coarse_features)
        self.coarse_embedding = Perceptron(coarse_features, coarse, CHEBYSHEV)
        self.up = make_linear(fine, coarse)
        self.encoder = Block(coarse)
        self.down = make_linear(coarse, fine)
        self.decoder = Block(fine)
        self.to_points = make_linear(fine, 32)
        self.points = Dense(point_features, 32, bias=False)
        self.head = Dense(32, class_count)

    def forward(self, inputs):
        fine = self.fine_embedding(normalize(self.fine_norm, inputs["features_0"]))
        coarse = self.coarse_embedding(normalize(self.coarse_norm, inputs["features_1"]))
        coarse = coarse + self.up(gather_rows(fine, inputs["children_1"]).amax(2))
        coarse = self.encoder(coarse, inputs, 1)
        fine = self.decoder(fine + gather_rows(self.down(coarse), inputs["parents_1"]), inputs, 0)
        x = gather_rows(self.to_points(fine), inputs["parents_0"])
        return self.head((x + self.points(inputs["point_features"])).relu())
