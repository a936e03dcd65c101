"""The normalised cut (Shi and Malik, 2000), batched and on the tokens' own device.

Tensor names end in their dimensions: b is graphs, n is nodes (tokens), c is channels and k is basis vectors.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

WEAK_EDGE = 1e-5
_STEPS_BETWEEN_CHECKS = 8
_TOLERANCE = 1e-6


def token_graph(tokens_bnc: Tensor, threshold: float = 0.2) -> Tensor:
    """TokenCut's edge weights: 1 between tokens whose cosine similarity is above `threshold`, else nearly 0."""
    unit_bnc = F.normalize(tokens_bnc, dim=-1)
    is_similar_bnn = unit_bnc @ unit_bnc.mT > threshold
    return is_similar_bnn.float().clamp_(min=WEAK_EDGE)


def fiedler_vectors(weights_bnn: Tensor) -> Tensor:
    """For each graph W with degrees D, the y of the second smallest eigenvalue of (D − W) y = λ D y.

    With A = D^-½ W D^-½, D^½ y is A's top eigenvector once the known first one, D^½ 1, is projected out.
    Lanczos iteration finds that from a few dozen products with A, instead of a full decomposition.

    Returns:
        Graphs × nodes. Each vector has the sign that makes its largest entry positive.
    """
    if weights_bnn.is_mps:  # Apple's GPUs have no float64
        return fiedler_vectors(weights_bnn.cpu()).to(weights_bnn.device)
    graphs, nodes, _ = weights_bnn.shape
    # In float32 the products' own rounding is larger than the gaps between a loose graph's eigenvalues.
    weights_bnn = weights_bnn.double()
    root_degree_bn = weights_bnn.sum(-1).sqrt()

    def times_a(vector_bn: Tensor) -> Tensor:
        return _combine(vector_bn / root_degree_bn, weights_bnn) / root_degree_bn

    # The basis starts with the known eigenvector, so that all later vectors are orthogonal to it.
    basis_bkn = F.normalize(root_degree_bn, dim=-1)[:, None]
    products_bkn = basis_bkn[:, :0]  # A times each later basis vector
    start_n = torch.randn(nodes, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    latest_bn = start_n.to(weights_bnn.device).expand(graphs, nodes)
    eigenvector_bn = latest_bn
    for step in range(1, nodes):
        direction_bn = _orthonormal_to(basis_bkn, latest_bn)
        basis_bkn = torch.cat([basis_bkn, direction_bn[:, None]], dim=1)
        latest_bn = times_a(direction_bn)
        products_bkn = torch.cat([products_bkn, latest_bn[:, None]], dim=1)
        if step % _STEPS_BETWEEN_CHECKS == 0 or step == nodes - 1:
            eigenvector_bn, error_b = _top_ritz_vector(basis_bkn[:, 1:], products_bkn)
            if error_b.max() < _TOLERANCE:
                break

    fiedler_bn = eigenvector_bn / root_degree_bn
    largest_entry_b1 = fiedler_bn.gather(1, fiedler_bn.abs().argmax(1, keepdim=True))
    return (fiedler_bn * largest_entry_b1.sign()).float()


def _orthonormal_to(basis_bkn: Tensor, vector_bn: Tensor) -> Tensor:
    # Twice, because once the space is exhausted the first pass leaves only rounding error.
    for _ in range(2):
        within_basis_bn = _combine(_combine(vector_bn, basis_bkn.mT), basis_bkn)
        vector_bn = F.normalize(vector_bn - within_basis_bn, dim=-1, eps=1e-300)
    return vector_bn


def _top_ritz_vector(basis_bkn: Tensor, products_bkn: Tensor) -> tuple[Tensor, Tensor]:
    """The best estimate v of A's top eigenvector within the basis, and its error ‖A v − λ v‖."""
    eigenvalues_bk, eigenvectors_bkk = torch.linalg.eigh(products_bkn @ basis_bkn.mT)
    top_value_b1 = eigenvalues_bk[:, -1:]
    coefficients_bk = eigenvectors_bkk[:, :, -1]
    estimate_bn = _combine(coefficients_bk, basis_bkn)
    residual_bn = _combine(coefficients_bk, products_bkn) - top_value_b1 * estimate_bn
    return estimate_bn, residual_bn.norm(dim=-1)


def _combine(coefficients_bk: Tensor, rows_bkn: Tensor) -> Tensor:
    """For each graph, a vector times a matrix."""
    return (coefficients_bk[:, None] @ rows_bkn)[:, 0]
