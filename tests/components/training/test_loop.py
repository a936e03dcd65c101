import pytest
import torch

from camoflow.components.datasets.training_data import split_for_training
from camoflow.components.errors import CamoflowError
from camoflow.components.model import Stage
from camoflow.components.training.loop import fit


@pytest.fixture
def data(hidden, blobs):
    return split_for_training([hidden], None, blobs)


def same_weights(one, other):
    return all(torch.equal(a, b) for a, b in zip(one.state_dict().values(), other.state_dict().values(), strict=True))


def test_an_interrupted_run_resumes_to_the_weights_of_an_undisturbed_one(build, data, tmp_path):
    undisturbed, other_seed, resumed = (build("dinocod", epochs=4) for _ in range(3))
    record = fit(undisturbed, data, seed=1)
    assert record.epochs[-1]["loss"] < record.epochs[0]["loss"]

    def interrupt(epoch, figures):
        if epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(build("dinocod", epochs=4), data, 1, tmp_path, interrupt)
    validate, epochs_run = resumed.validate, []
    resumed.validate = lambda split: epochs_run.append(1) or validate(split)
    assert fit(resumed, data, 1, tmp_path) == record
    assert len(epochs_run) == 2
    assert same_weights(undisturbed, resumed)
    fit(other_seed, data, seed=2)
    assert not same_weights(undisturbed, other_seed)


def test_loading_a_frozen_backbone_does_not_disturb_a_resumed_run(build, pseudo, blobs, tmp_path):
    data = split_for_training([pseudo], None, blobs)
    undisturbed, interrupted, resumed = (build("odr", epochs=2) for _ in range(3))
    fit(undisturbed, data)

    def interrupt(epoch, figures):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(interrupted, data, resume_folder=tmp_path, on_epoch=interrupt)
    fit(resumed, data, resume_folder=tmp_path)
    assert same_weights(undisturbed, resumed)


def test_the_checkpoint_is_the_epoch_that_validated_best(build, data):
    model, scores, biases = build("dinocod", epochs=3), iter([0.2, 0.9, 0.5]), []
    model.validate = lambda split: biases.append(model.decoder.coarse.bias.item()) or {"score": next(scores)}
    assert fit(model, data).best_epoch == 2
    assert model.decoder.coarse.bias.item() == biases[1] != biases[2]


def test_a_stage_makes_its_examples_with_the_best_weights_of_the_one_before(build, data):
    model = build("dinocod", epochs=2)
    scores = iter([0.9, 0.2, 0.1, 0.5])
    validated, at_start, reported = [], [], []

    def validate(split):
        validated.append(model.decoder.coarse.bias.item())
        return {"score": next(scores)}

    def make_examples():
        at_start.append(model.decoder.coarse.bias.item())
        return model.examples(data)

    model.validate = validate
    model.training_stages = lambda split: [Stage(name=name, make_examples=make_examples) for name in ("one", "two")]
    record = fit(model, data, on_epoch=lambda epoch, figures: reported.append(epoch))
    assert at_start[1] == validated[0] != validated[1]
    assert reported == [1, 2, 3, 4]
    assert record.best_epoch == 4


def test_a_loss_that_is_not_a_number_stops_the_run(build, data):
    model = build("dinocod")
    model.decoder.coarse.bias.data.fill_(torch.nan)
    with pytest.raises(CamoflowError, match="learning_rate"):
        fit(model, data)
