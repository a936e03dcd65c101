"""The normalised cut (Shi and Malik, 2000), batched and on the tokens' own device."""

import torch
from torch import Tensor
from torch.nn import functional as F

WEAK_EDGE = 1e-5
_STEPS_BETWEEN_CHECKS = 8
_TOLERANCE = 1e-6


def token_graph(tokens_bnc: Tensor, threshold: float = 0.2) -> Tensor:
    """TokenCut's edges: 1 between similar tokens, and nearly 0 between others."""
    unit = F.normalize(tokens_bnc, dim=-1)
    return (unit @ unit.mT > threshold).float().clamp_(min=WEAK_EDGE)


def fiedler_vectors(weights_bnn: Tensor) -> Tensor:
    """For each graph, y of the second smallest eigenvalue of (D − W) y = λ D y, with its largest entry positive.

    That is the top eigenvector of D^-½ W D^-½ once the known first is projected out, which Lanczos iteration
    finds from a few dozen products instead of a full decomposition.
    """
    graphs, size, _ = weights_bnn.shape
    # In float32 the products' own rounding is larger than the gaps between a loose graph's eigenvalues.
    weights = weights_bnn.double()
    root_degree = weights.sum(-1).sqrt()
    start = torch.randn(size, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    basis = F.normalize(root_degree, dim=-1)[:, None]
    residual = start.to(basis.device).expand(graphs, size)
    products = basis[:, :0]
    best = residual
    for step in range(1, size):
        # Twice, because once the space is exhausted the first pass leaves only rounding error.
        for _ in range(2):
            residual = F.normalize(residual - (residual[:, None] @ basis.mT @ basis)[:, 0], dim=-1, eps=1e-300)
        basis = torch.cat([basis, residual[:, None]], 1)
        residual = ((residual / root_degree)[:, None] @ weights)[:, 0] / root_degree
        products = torch.cat([products, residual[:, None]], 1)
        if step % _STEPS_BETWEEN_CHECKS == 0 or step == size - 1:
            values, vectors = torch.linalg.eigh(products @ basis[:, 1:].mT)
            mixture = vectors[:, None, :, -1]
            best = (mixture @ basis[:, 1:])[:, 0]
            if ((mixture @ products)[:, 0] - values[:, -1:] * best).norm(dim=-1).max() < _TOLERANCE:
                break
    vectors = best / root_degree
    return (vectors * vectors.gather(1, vectors.abs().argmax(1, keepdim=True)).sign()).float()
