"""Two versions of a model, scored on the same real photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from camoflow.components.datasets.foreign_photos import is_foreign
from camoflow.components.datasets.leaks import find_leaks
from camoflow.components.datasets.reviews import is_rejected
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.reports.wording import listed
from camoflow.components.scoring.evaluation import DatasetScores, Scores
from camoflow.components.scoring.promotion import Paired, per_photo
from camoflow.flows.inputs.predictor import Predictor
from camoflow.flows.inputs.publishing import rejected
from camoflow.flows.judging.scores import Truth, score_dataset
from camoflow.infra.store.traces import WithTraces
from camoflow.infra.workspace import Workspace

_MAX_TRAINING_PHOTOS = 50
_NO_SCORES = DatasetScores(0, {}, all_images=Scores(0, {}), leaked={}, per_image={})


@dataclass(frozen=True)
class Contest:
    samples: Sequence[Sample]
    new: DatasetScores
    old: DatasetScores

    def paired(self, metric: str) -> Paired:
        return per_photo(self.samples, self.new, metric), per_photo(self.samples, self.old, metric)


class Rivals:
    def __init__(self, workspace: Workspace, new: Predictor, old: Predictor) -> None:
        self.workspace = workspace
        self.new = new
        self.old = old
        self.rejected = rejected(workspace.store)

    @property
    def know_salient_photos(self) -> bool:
        return any(sample.is_negative for sample in (*self.new.seen, *self.old.seen))

    @property
    def difference_in_kinds(self) -> str | None:
        """In words, if they find different kinds. Neither is then better, as each does another job."""
        if set(self.new.kinds) == set(self.old.kinds):
            return None
        return f"{self.old.reference} finds {listed(self.old.labels)}, and the new version {listed(self.new.labels)}"

    def validation_photos(self, salient: bool = False) -> list[Sample]:
        """The new model's; or if it has none, the old one's, unless those are labelled for something else."""
        same_label = set(self.new.labels) == set(self.old.labels)
        of_old = validation_photos(self.old, salient) if same_label else []
        return validation_photos(self.new, salient) or of_old

    def on_unseen(self, samples: Sequence[Sample], salient: bool = False) -> Contest:
        """On those of `samples` that neither trained on."""
        by_identity = [replace(sample, name=sample.identity) for sample in samples]
        seen = (*self.new.seen, *self.old.seen)
        trained_on = [sample for sample in seen if sample.split == "train" or is_foreign(sample)]
        leaks = find_leaks(by_identity, trained_on, WithTraces(self.workspace.store.blobs))
        return self._on([sample for sample in by_identity if leaks.is_clean(sample.name)], salient)

    def on_training_photos(self) -> Contest:
        """On real photos that the new model trained on. They favour it, so only a loss there means much."""
        photos = [
            replace(sample, name=sample.identity)
            for sample in self.new.seen
            if sample.split == "train" and sample.can_judge_models and not sample.is_example
        ]
        return self._on([photo for photo in photos if not photo.is_negative][:_MAX_TRAINING_PHOTOS], salient=False)

    def _on(self, samples: Sequence[Sample], salient: bool) -> Contest:
        usable = {sample.name: sample for sample in samples if not is_rejected(sample, self.rejected)}
        if not usable:
            return Contest((), _NO_SCORES, _NO_SCORES)
        dataset = Dataset("boxes" if self.new.task == "boxes" else "masks", tuple(usable.values()))
        truth = Truth(dataset, self.new.kinds)
        new, old = (score_dataset(self.workspace, rival, truth, salient) for rival in (self.new, self.old))
        return Contest(dataset.samples, new, old)


def validation_photos(model: Predictor, salient: bool = False) -> list[Sample]:
    """The real photos that a model held out: those with its objects, or else the salient ones."""
    held_out = [sample for sample in model.seen if sample.split == "validation" and sample.can_judge_models]
    return [sample for sample in held_out if sample.is_negative == salient]
