"""What the authors' own code calls each weight of the four baselines.

Each table lists substitutions, which are applied in turn to the name that a weight has here.
"""

import re
from collections.abc import Iterable

Rule = tuple[str, str]


def _numbered(pattern: str, replacements: Iterable[str]) -> list[Rule]:
    """A rule for each of the list's members. `pattern` has {} for its position."""
    return [(pattern.format(position), replacement) for position, replacement in enumerate(replacements)]


def _named_layers(blocks: str) -> list[Rule]:
    """The `blocks` number their convolution and its normalisation here, and name them there."""
    return _numbered(rf"({blocks})\.{{}}\.(\w+)$", [r"\1.conv.\2", r"\1.bn.\2"])


_RECEPTIVE_FIELD = [
    (r"\.branches\.0\.", ".branches.0.0."),  # its one block is in a list there
    *_named_layers(r"branches\.\d\.\d|fuse|shortcut"),
    (r"\.branches\.", ".branch"),
    (r"\.fuse\.", ".conv_cat."),
    (r"\.shortcut\.", ".conv_res."),
]

_SINET = [
    (r"^resnet\.layer([34])\.", r"resnet.layer\1_1."),
    *_numbered(r"^twin\.{}\.", ["resnet.layer3_2.", "resnet.layer4_2."]),
    *_RECEPTIVE_FIELD,
    *_numbered(r"^search_fields\.{}\.", ["rf4_sm.", "rf3_sm.", "rf2_sm.", "rf_low_sm."]),
    *_numbered(r"^identify_fields\.{}\.", ["rf4_im.", "rf3_im.", "rf2_im."]),
    *_named_layers(r"_gate|coarse_copy|merge|lift|head\.[01]"),
    (r"^search\.", "pdc_sm."),
    (r"^identify\.", "pdc_im."),
    ("middle_gate", "conv_upsample1"),
    ("coarse_gate", "conv_upsample2"),
    ("fine_gate", "conv_upsample3"),
    ("coarse_copy", "conv_upsample4"),
    ("lift", "conv_upsample5"),
    ("merge", "conv_concat2"),
    *_numbered(r"head\.{}", ["conv_concat3", "conv4", "conv5"]),
    ("^blur$", "SA.gaussian_kernel"),
]

_PFNET = [
    (r"^resnet\.conv1\.", "layer0.0."),
    (r"^resnet\.bn1\.", "layer0.1."),
    (r"^resnet\.layer1\.", "layer1.1."),
    (r"^resnet\.", ""),
    *_numbered(r"^reduce\.{}\.", ["cr1.", "cr2.", "cr3.", "cr4."]),
    (r"channel_gain", "cab.gamma"),
    (r"spatial_gain", "sab.gamma"),
    (r"\.(query|key|value)\.", r".sab.\1_conv."),
    (r"^positioning\.head\.", "positioning.map."),
    *_numbered(r"^focus\.{}\.", ["focus3.", "focus2.", "focus1."]),
    ("lift", "up"),
    ("head", "output_map"),
    ("false_positives", "fp"),
    ("false_negatives", "fn"),
    ("after_removing", "bn1"),
    ("after_adding", "bn2"),
    *_numbered(r"entries\.{}", [f"p{branch}_channel_reduction" for branch in "1234"]),
    *_numbered(r"bodies\.{}\.0", [f"p{branch}" for branch in "1234"]),
    *_numbered(r"bodies\.{}\.1", [f"p{branch}_dc" for branch in "1234"]),
    ("fuse", "fusion"),
]

_C2FNET = [
    *_RECEPTIVE_FIELD,
    *_numbered(r"^fields\.{}\.", ["rfb2_1.", "rfb3_1.", "rfb4_1."]),
    *_named_layers("blend|full|pooled|context|finish"),
    *_numbered(r"local\.0\.{}", ["local_att.0", "local_att.1"]),
    *_numbered(r"local\.1\.{}", ["local_att.3", "local_att.4"]),
    *_numbered(r"overall\.0\.{}", ["global_att.1", "global_att.2"]),
    *_numbered(r"overall\.1\.{}", ["global_att.4", "global_att.5"]),
    ("^middle_level", "3"),
    ("^fine_level", "2"),
    (r"^(\d)\.blend_weights", r"acfm\1.msca"),
    (r"^(\d)\.blend", r"acfm\1.conv"),
    (r"^(\d)\.full_weights", r"dgcm\1.mscah"),
    (r"^(\d)\.pooled_weights", r"dgcm\1.mscal"),
    (r"^(\d)\.full", r"dgcm\1.h2h"),
    (r"^(\d)\.pooled", r"dgcm\1.h2l"),
    (r"^(\d)\.context", r"dgcm\1.conv"),
    (r"^(\d)\.finish", r"upconv\1"),
    ("^head", "classifier"),
]

_ZOOMNET = [
    ("^resnet", "shared_encoder"),
    *_named_layers(r"compress\.[0-3]|branches\.\d|overall|compress\.4\.fuse"),
    *_named_layers(r"_before|_after|main|weigh\.[0-2]|expand|groups\.\d|^head\.0"),
    *_numbered(r"^compress\.{}", [f"translayer.c{level}_down.0" for level in "12345"]),
    *_numbered(r"branches\.{}", ["conv1", "conv2", "conv3", "conv4"]),
    ("overall", "conv5"),
    *_numbered(r"^scale_mixers\.{}", [f"merge_layers.{level}" for level in "43210"]),
    ("large_before", "conv_l_pre_down"),
    ("large_after", "conv_l_post_down"),
    ("main", "conv_m"),
    ("small_before", "conv_s_pre_up"),
    ("small_after", "conv_s_post_up"),
    (r"\.weigh\.", ".trans."),
    *_numbered(r"^group_mixers\.{}", [f"d{level}.0" for level in "12345"]),
    ("expand", "expand_conv"),
    ("groups", "interact"),
    (r"gate\.0", "gate_genator.1"),
    (r"gate\.2", "gate_genator.3"),
    *_numbered(r"^head\.{}", ["out_layer_00", "out_layer_01"]),
]

RULES = {"sinet": _SINET, "pfnet": _PFNET, "c2fnet": _C2FNET, "zoomnet": _ZOOMNET}


def official_name(architecture: str, name: str) -> str:
    for pattern, replacement in RULES[architecture]:
        name = re.sub(pattern, replacement, name)
    return name
