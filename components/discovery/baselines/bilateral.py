"""The fast bilateral solver (Barron and Poole, 2016), with the settings that FOUND refines its masks with."""

import cv2
import numpy as np
from scipy import sparse
from scipy.ndimage import binary_fill_holes
from scipy.sparse.linalg import cg

from camoflow.components.imaging.images import Mask, Pixels

_BANDWIDTHS = np.array([16, 16, 16, 8, 8])  # x, y, luma and two chromas
_SMOOTHNESS = 256
_CONFIDENCE = 0.999


class BilateralSolver:
    def __init__(self, image: Pixels) -> None:
        self.shape = image.shape[:2]
        position = np.dstack([*np.indices(self.shape), cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)]).reshape(-1, 5)
        strides = 1024 ** np.arange(5)
        vertices, self.vertex_of, counts = np.unique(
            position // _BANDWIDTHS @ strides, return_inverse=True, return_counts=True
        )
        blur = sparse.identity(len(vertices)) * 10
        for step in (*strides, *-strides):
            places = np.searchsorted(vertices, vertices + step).clip(max=len(vertices) - 1)
            present = np.flatnonzero(vertices[places] == vertices + step)
            blur += sparse.csr_matrix((np.ones(len(present)), (present, places[present])), blur.shape)
        scale = np.ones(len(vertices))
        for _ in range(10):
            scale = np.sqrt(scale * counts / (blur @ scale))
        smoothing = sparse.diags(scale * (blur @ scale)) - sparse.diags(scale) @ blur @ sparse.diags(scale)
        self.weights = _CONFIDENCE * counts
        self.system = (_SMOOTHNESS * smoothing + sparse.diags(self.weights)).tocsr()

    def refine(self, mask: Mask) -> Mask:
        """Snap a mask to the image's edges; a result that strays too far from it is not used."""
        target = _CONFIDENCE * np.bincount(self.vertex_of, mask.ravel())
        jacobi = sparse.diags(1 / np.maximum(self.system.diagonal(), 1e-5))
        solution = cg(self.system, target, target / self.weights, rtol=1e-5, maxiter=25, M=jacobi)[0]
        refined: Mask = binary_fill_holes(solution[self.vertex_of].reshape(self.shape) > 0.5)
        return refined if (refined & mask).sum() > 0.5 * (refined | mask).sum() else mask
