import logging

from camoflow.components.support import progress
from camoflow.components.support.progress import begin_stage, in_stages, track


def test_bars_carry_the_number_of_their_stage_only_within_a_job(monkeypatch, capsys, caplog):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    caplog.set_level(logging.INFO, "camoflow")
    with in_stages(["Cutting", "Pasting", "Training"]):
        begin_stage("Training")
        list(track([1], "Epoch 1"))
    assert "Stage 3 of 3: Training" in caplog.messages
    assert "[3/3] Epoch 1" in capsys.readouterr().err

    caplog.clear()
    begin_stage("Training")
    list(track([1], "Epoch 1"))
    assert "Stage" not in caplog.text
    assert "\rEpoch 1" in capsys.readouterr().err
