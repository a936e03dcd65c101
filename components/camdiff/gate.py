"""The CLIP gate: does a candidate show what was asked for?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch.nn import functional as F

from camoflow.components.camdiff.prompts import family
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import Pixels
from camoflow.components.nn.weights import ALL_CONFIGS, locate_weights, pretrained_fingerprint

# Without answers that mean "no object", CLIP would have to call an empty patch some animal.
BACKGROUNDS = ("empty background", "leaves and grass", "sand and rocks", "tree bark", "water")
_FILES = ("*.json", "*.txt", "model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True, kw_only=True)
class GateAnswer:
    """What CLIP saw in one image. A family is a group of subjects that count as the same; see `prompts.family`."""

    score: float  # the probability of the family that was asked for
    likeliest_family: str


class Gate:
    """Classifies images with CLIP.

    Args:
        source: CLIP's hub id or folder.
        subjects: What CLIP chooses among, besides `BACKGROUNDS` and the subject that was asked for.
        device: Where CLIP runs.
    """

    def __init__(self, source: str, subjects: Sequence[str], device: torch.device) -> None:
        self.folder = locate_weights(source, "gate", _FILES)
        self.fingerprint = pretrained_fingerprint(self.folder, ALL_CONFIGS)
        self.subjects = list(dict.fromkeys([*subjects, *BACKGROUNDS]))
        self.device = device
        self._text_features: dict[str, torch.Tensor] = {}

    @cached_property
    def clip(self) -> tuple[Any, Any]:
        """The model and its processor, loaded on first use."""
        from transformers import CLIPModel, CLIPProcessor

        try:
            processor = CLIPProcessor.from_pretrained(self.folder)
            model = CLIPModel.from_pretrained(self.folder).to(self.device).eval()
        except (OSError, ValueError) as error:
            raise CamoflowError(f"The setting 'gate' points at a model that does not load as CLIP: {error}") from error
        return model, processor

    @torch.no_grad()
    def logits(self, images: Sequence[Pixels], texts: Sequence[str]) -> torch.Tensor:
        """Images × texts: their cosine similarities, as CLIP scales them."""
        model, processor = self.clip
        text_features = F.normalize(self._encode_texts(texts))
        inputs = processor(images=[Image.fromarray(image) for image in images], return_tensors="pt").to(self.device)
        image_features = F.normalize(model.get_image_features(**inputs).pooler_output)
        logits: torch.Tensor = model.logit_scale.exp() * image_features @ text_features.T
        return logits.float().cpu()

    def scores(self, images: Sequence[Pixels], subjects: Sequence[str]) -> list[GateAnswer]:
        """An answer for each image. `subjects` holds what each one should show."""
        texts = list(dict.fromkeys([*self.subjects, *subjects]))
        answers = []
        for image_logits, subject in zip(self.logits(images, texts), subjects, strict=True):
            # Other images' subjects stay out of the softmax, so that a score does not depend on its batch.
            choices = list(dict.fromkeys([*self.subjects, subject]))
            columns = [texts.index(choice) for choice in choices]
            probabilities = image_logits[columns].softmax(dim=0).tolist()
            by_family = _sum_by_family(choices, probabilities)
            likeliest = max(sorted(by_family), key=lambda name: by_family[name])
            answers.append(GateAnswer(score=by_family[family(subject)], likeliest_family=likeliest))
        return answers

    def _encode_texts(self, texts: Sequence[str]) -> torch.Tensor:
        """Each text goes through CLIP only once."""
        model, processor = self.clip
        new_texts = [text for text in texts if text not in self._text_features]
        if new_texts:
            tokens = processor(text=new_texts, padding=True, truncation=True, return_tensors="pt").to(self.device)
            features = model.get_text_features(**tokens).pooler_output
            self._text_features.update(zip(new_texts, features, strict=True))
        return torch.stack([self._text_features[text] for text in texts])


def _sum_by_family(subjects: Sequence[str], probabilities: Sequence[float]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for subject, probability in zip(subjects, probabilities, strict=True):
        totals[family(subject)] += probability
    return totals
