"""DGCNN's edge layers through PyTorch Geometric's `EdgeConv`."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import EdgeConv as MessagePassing

from .reference_layers import EdgeConv, find_neighbors


class GeometricEdgeConv(EdgeConv):
    """A single-max reference `EdgeConv`, with its weights, run by PyTorch Geometric.

    The graph comes from `cdist` and `topk`, because the library's own search is a compiled
    extension.

    Args:
        reference: The layer to replace. The input and output shapes are the same.
    """

    def __init__(self, reference: EdgeConv) -> None:
        nn.Module.__init__(self)
        self.k = reference.k
        self.layer = MessagePassing(reference.groups[0][:-1], aggr="max")

    def forward(self, x: Tensor, positions: Tensor | None = None) -> list[Tensor]:
        rows = torch.arange(x.shape[0] * x.shape[1], device=x.device).view(*x.shape[:2], 1)
        sources = find_neighbors(x, self.k) + rows[:, :1]
        edge_index = torch.stack([sources.flatten(), rows.expand_as(sources).flatten()])
        return [self.layer(x.flatten(0, 1), edge_index).unflatten(0, x.shape[:2])]


def replace_edge_layers(model: nn.Module) -> None:
    """Replace each `EdgeConv` of `model` by a `GeometricEdgeConv`, in place."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, EdgeConv):
                setattr(parent, name, GeometricEdgeConv(child))
