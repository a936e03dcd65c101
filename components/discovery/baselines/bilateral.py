"""The fast bilateral solver (Barron and Poole, 2016), with the settings that FOUND refines its masks with.

Each pixel belongs to a vertex of a coarse grid over position and colour. Smoothing a mask between neighbouring
vertices smooths it within regions of one colour, but not across their edges.
"""

from typing import Any

import cv2
import numpy as np
from scipy import sparse
from scipy.ndimage import binary_fill_holes
from scipy.sparse.linalg import cg

from camoflow.components.imaging.images import Floats, Mask, Pixels

_BANDWIDTHS = np.array([16, 16, 16, 8, 8])  # the grid's spacing in y, x, luma and the two chromas
_DIMENSIONS = len(_BANDWIDTHS)
_STRIDES = 1024 ** np.arange(_DIMENSIONS)  # they turn a vertex's coordinates into one number, its id
_SMOOTHNESS = 256
_CONFIDENCE = 0.999
_BISTOCHASTIC_STEPS = 10
_MIN_IOU = 0.5  # between a mask and its refinement


class BilateralSolver:
    """Sets up the linear system of one RGB image, which then serves for any number of masks."""

    def __init__(self, image: Pixels) -> None:
        self.shape = image.shape[:2]
        rows, columns = np.indices(self.shape)
        coordinates = np.dstack([rows, columns, cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)]).reshape(-1, _DIMENSIONS)
        pixel_ids = (coordinates // _BANDWIDTHS) @ _STRIDES
        vertex_ids, self.vertex_of_pixel, pixel_counts = np.unique(pixel_ids, return_inverse=True, return_counts=True)
        laplacian = _bistochastic_laplacian(_blur_matrix(vertex_ids), pixel_counts)
        self.confidences = _CONFIDENCE * pixel_counts
        self.system = (_SMOOTHNESS * laplacian + sparse.diags(self.confidences)).tocsr()

    def refine(self, mask: Mask) -> Mask:
        """The mask snapped to the image's edges, or the mask itself if that strays too far from it."""
        target = _CONFIDENCE * np.bincount(self.vertex_of_pixel, weights=mask.ravel())
        preconditioner = sparse.diags(1 / np.maximum(self.system.diagonal(), 1e-5))
        solution, _ = cg(self.system, target, x0=target / self.confidences, rtol=1e-5, maxiter=25, M=preconditioner)
        refined: Mask = binary_fill_holes(solution[self.vertex_of_pixel].reshape(self.shape) > 0.5)
        intersection = (refined & mask).sum()
        union = (refined | mask).sum()
        return refined if intersection > _MIN_IOU * union else mask


def _blur_matrix(vertex_ids: Floats) -> Any:
    """A [1, 2, 1] blur along each dimension of the grid, added up. `vertex_ids` are sorted."""
    blur = sparse.identity(len(vertex_ids)) * (2 * _DIMENSIONS)
    for step in (*_STRIDES, *-_STRIDES):
        neighbour_ids = vertex_ids + step
        neighbours = np.searchsorted(vertex_ids, neighbour_ids).clip(max=len(vertex_ids) - 1)
        with_neighbour = np.flatnonzero(vertex_ids[neighbours] == neighbour_ids)
        ones = np.ones(len(with_neighbour))
        blur += sparse.csr_matrix((ones, (with_neighbour, neighbours[with_neighbour])), shape=blur.shape)
    return blur


def _bistochastic_laplacian(blur: Any, pixel_counts: Floats) -> Any:
    """The smoothness term, with the blur scaled so that every pixel gives and takes the same total weight."""
    scale = np.ones(len(pixel_counts))
    for _ in range(_BISTOCHASTIC_STEPS):
        scale = np.sqrt(scale * pixel_counts / (blur @ scale))
    degrees = sparse.diags(scale * (blur @ scale))
    affinities = sparse.diags(scale) @ blur @ sparse.diags(scale)
    return degrees - affinities
