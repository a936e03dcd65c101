"""Made-up results of a study, with figures that a test chooses."""

import numpy as np

from camoflow.components.metrics.means import mean_by_name
from camoflow.components.reports.results import Cell
from camoflow.components.scoring.evaluation import DatasetScores, Scores


def scores(seed, photos, noise, leaked=(), **means):
    """Each metric has exactly its mean. A photo has one object of each kind, flagged if most of its pixels are."""
    offsets = np.random.default_rng(seed).normal(0, noise, photos)
    rows = {}
    for number, offset in enumerate(offsets - offsets.mean()):
        row = rows[str(number)] = {name: mean + offset for name, mean in means.items()}
        for name in means.keys() - {"s_measure"}:
            kind = name.removesuffix("_flagged")
            row |= {f"{kind}_objects": 1, f"{kind}_objects_flagged": float(row[name] > 0.5)}
    headline = mean_by_name(list(rows.values()))
    rows |= {name: dict.fromkeys(means, 1.0) for name in leaked}
    all_images = Scores(len(rows), mean_by_name(list(rows.values())))
    return DatasetScores(photos, headline, all_images, dict.fromkeys(leaked, "seen"), rows)


def cell(
    training_set,
    *,
    method="net",
    seed=0,
    clean=0.8,
    generated=None,
    hidden=0.8,
    added=0.6,
    real=0.7,
    photos=40,
    noise=0.01,
):
    """`clean` and `generated` are S. `hidden`, `added` and `real` are the shares of pixels flagged."""
    generated = clean - added / 10 if generated is None else generated
    draw = 10 * seed + len(training_set)
    datasets = {
        "camo": scores(draw, photos, noise, ["leak"], s_measure=clean, hidden_flagged=hidden),
        "camo-generated": scores(draw + 100, photos, noise, s_measure=generated, added_flagged=added),
    }
    if real is not None:
        datasets["salient"] = scores(draw + 200, photos, noise, salient_flagged=real)
    return Cell(method, training_set, seed, datasets)


def detector(method, hits, false_alarms=(), seed=0, tests=("test",), leaked=()):
    """Each photo has two objects. `hits` and `false_alarms` hold a count for each."""
    rows = {}
    for number, found in enumerate(hits):
        wrong = false_alarms[number] if false_alarms else 0
        rows[str(number)] = {"objects": 2, "hits": found, "misses": 2 - found, "false_alarms": wrong}
        rows[str(number)]["errors"] = 2 - found + wrong
    metrics = {"count_error": 0.0}
    dataset = DatasetScores(
        len(rows) - len(leaked), metrics, Scores(len(rows), metrics), dict.fromkeys(leaked, ""), rows
    )
    return Cell(method, "", seed, dict.fromkeys(tests, dataset))
