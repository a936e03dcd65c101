"""The fields and tags that camoflow writes in a view. Any others are people's own, and are left alone."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import CamoflowError

OUR_DATASET = "camoflow"  # the tag of every FiftyOne dataset that camoflow made

# Tags of samples
REJECTED, LEAKED, UNEDITED = "rejected", "leaked", "unedited"
OWN_TAGS = (REJECTED, LEAKED, UNEDITED)
TAG_PATHS = ("tags", "_label_tags")  # what the App's sidebar calls the tags of samples and of labels

# A generated sample and its original are the two slices of a pair.
PAIR = "pair"
ORIGINAL, GENERATED = "original", "generated"

TRUTH, REGION, DRAWN, REVIEWED = "truth", "region", "drawn", "reviewed"
MASK, MASK_OUTLINE, ADDED, ADDED_OUTLINE = "mask", "mask_outline", "added", "added_outline"
EXCLUDED = "excluded"
LAST_COPIED = "last_copied"
RECORD = TypeAdapter(Sample)  # reads and writes the field `record`

# Attributes of boxes
OUTCOME = "outcome"
WAS_JUDGED = "was_judged"  # it stays when a verdict is taken back, so that the box does not pass for a drawn one
HIT, FALSE_ALARM, IN_A_CROWD = "hit", "false alarm", "in a crowd"
FOUND, UNDER_THRESHOLD, MISSED = "found", "under threshold", "missed"

MODEL_PREFIX = "by_"  # it keeps a model called "mask" from taking over that field


@dataclass(frozen=True, kw_only=True)
class Field:
    kind: str  # the name of FiftyOne's class for it
    description: str


SAMPLE_FIELDS = {
    TRUTH: Field(kind="Detections", description="The dataset's own boxes"),
    MASK_OUTLINE: Field(kind="Polylines", description="The outline of the dataset's own mask: what should be found"),
    ADDED_OUTLINE: Field(kind="Polylines", description="The outline of the added object: what should be ignored"),
    MASK: Field(kind="Segmentation", description="The dataset's own mask, filled"),
    ADDED: Field(kind="Segmentation", description="The added object, filled"),
    REGION: Field(kind="Detections", description="Where the generator was allowed to change the photo"),
    DRAWN: Field(kind="Detections", description="Boxes that people drew. Open a sample and choose Annotate."),
    REVIEWED: Field(kind="Detections", description="Tagged boxes that no model shown here has found"),
    "name": Field(kind="StringField", description="The sample's name in its dataset"),
    "category": Field(kind="StringField", description="The kind of object, from the file's name"),
    "note": Field(kind="StringField", description="Why the generator rejected it or left it unedited"),
    EXCLUDED: Field(kind="StringField", description="Why it is left out though it has no reject tag itself"),
    "leak": Field(kind="StringField", description="Why a model counts as having seen it in training"),
    "prompt": Field(kind="StringField", description="What the generator was asked to add"),
    "gate_score": Field(kind="FloatField", description="How well the added object matches the prompt, by CLIP"),
    "seed": Field(kind="IntField", description="The seed that makes this sample again"),
    "location": Field(kind="GeoLocation", description="Where the photo was taken"),
    "identity": Field(kind="StringField", description="A hash of the pixels. Reviews follow it across datasets."),
    "record": Field(kind="StringField", description="The sample as the store holds it. Do not edit it."),
    LAST_COPIED: Field(kind="StringField", description="The review when it was last stored. Do not edit it."),
}

_SCORE_DESCRIPTIONS = {
    "hits": "Objects that it found",
    "false_alarms": "Its boxes that are on no object",
    "misses": "Objects that it did not find",
    "errors": "False alarms plus misses",
    "s_measure": "S, how well its map matches the mask's shape; 1 is best",
    "mae": "Mean absolute error of its map; 0 is best",
    "weighted_f": "Weighted F-measure; 1 is best",
    "adaptive_f": "F-measure at the adaptive threshold; 1 is best",
    "mean_f": "F-measure averaged over thresholds; 1 is best",
    "max_f": "F-measure at the dataset's best threshold; 1 is best",
    "adaptive_e": "E-measure at the adaptive threshold; 1 is best",
    "mean_e": "E-measure averaged over thresholds; 1 is best",
    "max_e": "E-measure at the dataset's best threshold; 1 is best",
    "hidden_flagged": "Share of the hidden object's pixels that it flags; 1 is best",
    "added_flagged": "Share of the added object's pixels that it flags; 0 is best",
    "seam_flagged": "Share of the seam's pixels that it flags; 0 is best",
}
_COUNTS = ("hits", "false_alarms", "misses", "errors")


@dataclass(frozen=True, kw_only=True)
class ModelFields:
    """Where a view holds one model's results."""

    reference: str
    short_name: str

    @property
    def map(self) -> str:
        return f"{MODEL_PREFIX}{self.short_name}"

    @property
    def boxes(self) -> str:
        return f"{self.map}_objects"

    @property
    def missed(self) -> str:
        return f"{self.map}_missed"

    @property
    def result(self) -> str:
        return f"{self.map}_result"

    @property
    def scores(self) -> dict[str, str]:
        """The field of each metric that is shown."""
        return {metric: f"{self.map}_{metric}" for metric in _SCORE_DESCRIPTIONS}

    @property
    def all(self) -> dict[str, Field]:
        """Every field that the model may have."""
        model = self.reference
        described = {
            self.map: Field(kind="Heatmap", description=f"{model}: its map, stronger where it is surer"),
            self.boxes: Field(kind="Detections", description=f"{model}: its boxes, and the best under its threshold"),
            self.missed: Field(kind="Detections", description=f"{model}: the labelled objects that it missed"),
            self.result: Field(kind="StringField", description=f"{model}: its result on this sample, in words"),
        }
        for metric, name in self.scores.items():
            kind = "IntField" if metric in _COUNTS else "FloatField"
            described[name] = Field(kind=kind, description=f"{model}: {_SCORE_DESCRIPTIONS[metric]}")
        return described


def declare(view: Any, wanted: dict[str, Field]) -> None:
    """Add these fields to the view's schema, and describe those that it has."""
    import fiftyone as fo

    schema = view.get_field_schema()
    for name, field in wanted.items():
        kind = getattr(fo, field.kind)
        existing = schema.get(name)
        if existing is not None and kind_of(existing) != field.kind:
            if not holds_a_models_boxes(name):
                raise CamoflowError(
                    f"The field '{name}' of '{view.name}' in FiftyOne is a {kind_of(existing)}, and camoflow needs "
                    f"that name for a {field.kind}. Rename the field."
                )
            view.delete_sample_field(name)  # 0.2.0 wrote a count over a detector's boxes
            existing = None
        if existing is None and issubclass(kind, fo.Label):
            view.add_sample_field(name, fo.EmbeddedDocumentField, embedded_doc_type=kind, description=field.description)
        elif existing is None:
            view.add_sample_field(name, kind, description=field.description)
        elif existing.description is None:
            described = view.get_field(name)
            described.description = field.description
            described.save()
        if field.kind == "Detections":
            for attribute, attribute_kind in ((OUTCOME, fo.StringField), (WAS_JUDGED, fo.BooleanField)):
                if not view.has_field(f"{name}.detections.{attribute}"):
                    view.add_sample_field(f"{name}.detections.{attribute}", attribute_kind)


def kind_of(field: Any) -> str:
    return str(getattr(field, "document_type", type(field)).__name__)


def fields_of(view: Any, kind: str) -> list[str]:
    return [name for name, field in view.get_field_schema().items() if kind_of(field) == kind]


def is_ours(name: str) -> bool:
    return name in SAMPLE_FIELDS or name.startswith(MODEL_PREFIX)


def holds_a_models_boxes(name: str) -> bool:
    return name.startswith(MODEL_PREFIX) and name.endswith("_objects")


def every_slice(view: Any) -> Any:
    return view.select_group_slices() if view.group_field else view
