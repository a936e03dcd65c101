"""Figures from the CamDiff paper (Luo et al., 2023), for models trained on 4,040 images. We measured none of them."""

METHODS = ("sinet", "pfnet", "c2fnet", "zoomnet")
# Test set → metric → one figure for each of METHODS: on the clean set, on its Diff-COD version, and on that version
# after training with generated data (Tables 3 and 4). The paper's F and E follow conventions that it does not state.
ROBUSTNESS = {
    "camo": {
        "s_measure": ((0.751, 0.782, 0.796, 0.819), (0.651, 0.686, 0.700, 0.664), (0.753, 0.773, 0.789, 0.773)),
        "mae": ((0.099, 0.085, 0.079, 0.066), (0.130, 0.122, 0.116, 0.136), (0.094, 0.087, 0.078, 0.092)),
    },
    "chameleon": {
        "s_measure": ((0.868, 0.882, 0.888, 0.900), (0.787, 0.708, 0.798, 0.726), (0.884, 0.880, 0.888, 0.816)),
        "mae": ((0.044, 0.033, 0.032, 0.023), (0.065, 0.065, 0.061, 0.088), (0.036, 0.033, 0.030, 0.058)),
    },
    "cod10k": {
        "s_measure": ((0.771, 0.800, 0.813, 0.836), (0.727, 0.751, 0.757, 0.729), (0.773, 0.794, 0.801, 0.770)),
        "mae": ((0.051, 0.040, 0.036, 0.029), (0.057, 0.054, 0.052, 0.064), (0.047, 0.041, 0.038, 0.053)),
    },
    "nc4k": {
        "s_measure": ((0.808, 0.829, 0.838, 0.851), (0.719, 0.744, 0.746, 0.739), (0.811, 0.830, 0.840, 0.814)),
        "mae": ((0.058, 0.053, 0.049, 0.044), (0.090, 0.084, 0.080, 0.076), (0.060, 0.052, 0.047, 0.069)),
    },
}
# Table 5, against ECSSD's salient masks: before and after training with generated data.
ECSSD = {
    "s_measure": ((0.766, 0.766, 0.748, 0.722), (0.692, 0.703, 0.734, 0.715)),
    "mae": ((0.106, 0.105, 0.116, 0.129), (0.135, 0.130, 0.115, 0.134)),
}
# Table 2: original and generated.
INCEPTION_SCORES = {"camo": (6.61, 9.90), "chameleon": (4.38, 5.98), "cod10k": (7.00, 14.85), "nc4k": (7.00, 12.87)}
