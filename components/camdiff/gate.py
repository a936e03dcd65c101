"""The CLIP gate: does a candidate show what was asked for?"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from camoflow.components.camdiff.prompts import family
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import Floats, Pixels
from camoflow.components.nn.weights import ALL_CONFIGS, locate_weights, pretrained_fingerprint

# Without answers that mean "no object", CLIP would have to call an empty patch some animal.
BACKGROUNDS = ("empty background", "leaves and grass", "sand and rocks", "tree bark", "water")
_FILES = ("*.json", "*.txt", "model.safetensors", "pytorch_model.bin")


class Gate:
    def __init__(self, source: str, subjects: Sequence[str], device: torch.device) -> None:
        self.folder = locate_weights(source, "gate", _FILES)
        self.fingerprint = pretrained_fingerprint(self.folder, ALL_CONFIGS)
        self.subjects = list(dict.fromkeys([*subjects, *BACKGROUNDS]))
        self.device = device
        self._text_features: dict[str, torch.Tensor] = {}

    @cached_property
    def clip(self) -> tuple[Any, Any]:
        from transformers import CLIPModel, CLIPProcessor

        try:
            processor = CLIPProcessor.from_pretrained(self.folder)
            return CLIPModel.from_pretrained(self.folder).to(self.device).eval(), processor
        except (OSError, ValueError) as error:
            raise CamoflowError(f"The setting 'gate' points at a model that does not load as CLIP: {error}") from error

    @torch.no_grad()
    def logits(self, images: Sequence[Pixels], texts: Sequence[str]) -> torch.Tensor:
        """Images × texts, as CLIP scales them. Each text is encoded once."""
        model, processor = self.clip
        if new := [text for text in texts if text not in self._text_features]:
            tokens = processor(text=new, padding=True, truncation=True, return_tensors="pt").to(self.device)
            self._text_features.update(zip(new, model.get_text_features(**tokens).pooler_output, strict=True))
        pixels = processor(images=[Image.fromarray(image) for image in images], return_tensors="pt").to(self.device)
        seen = torch.nn.functional.normalize(model.get_image_features(**pixels).pooler_output)
        asked = torch.nn.functional.normalize(torch.stack([self._text_features[text] for text in texts]))
        return torch.as_tensor(model.logit_scale.exp() * seen @ asked.T).float().cpu()

    def scores(self, images: Sequence[Pixels], subjects: Sequence[str]) -> list[tuple[float, str]]:
        """For each image, the probability of its subject's family, and the family that CLIP finds most likely."""
        texts = list(dict.fromkeys([*self.subjects, *subjects]))
        answers = []
        for row, subject in zip(self.logits(images, texts), subjects, strict=True):
            # Other images' subjects stay out of the softmax, so that a score does not depend on its batch.
            choices = list(dict.fromkeys([*self.subjects, subject]))
            probabilities: Floats = row[[texts.index(choice) for choice in choices]].softmax(0).numpy()
            families, members = np.unique([family(choice) for choice in choices], return_inverse=True)
            totals = dict(zip(families.tolist(), np.bincount(members, probabilities).tolist(), strict=True))
            answers.append((totals[family(subject)], max(totals, key=totals.__getitem__)))
        return answers
