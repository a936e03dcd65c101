from dataclasses import replace

import pytest

from camoflow.components.reports.camdiff_tables import differences_table, paper_tables
from camoflow.components.reports.results import detection_table, headline_table
from camoflow.components.reports.shortcut import shortcut_table, verdicts
from camoflow.components.reports.study_answers import camdiff_answer, discovery_answer
from tests.components.reports.cells import cell, detector

TESTS = ["camo"]
COLLAPSED = {"clean": 0.4, "hidden": 0.0, "added": 0.0, "real": 0.0}
GOOD = {"added": 0.02, "real": 0.1}


def study(before, after, **both):
    return [cell("original", **both | before), cell("generated", **both | after)]


@pytest.mark.parametrize(
    ("cells", "ending"),
    [
        (study({}, GOOD), "The gain carries over to real photos."),
        (
            study({}, {"added": 0.02, "real": 0.62}),
            "Most of the gain does not carry over to real photos: it may have learned only to spot what was added.",
        ),
        (
            study({}, {"added": 0.02}),
            ". The gain does not carry over to real photos: it may have learned only to spot what was added.",
        ),
        (study({}, {"added": 0.02, "real": 0.4}, noise=0.2), "too noisy to tell whether the gain holds there."),
        (study({}, {}), "There is no clear gain on either."),
        (study({}, {"real": 0.1}), "beyond noise, though there is no clear gain on added ones."),
        (study({"real": 0.03}, {"added": 0.02, "real": 0.02}), "so this test cannot show a gain on them."),
        (study({}, {"added": 0.02}, real=None), "give the recipe a salient_test that training does not see."),
        (study({}, GOOD, photos=3), "too few real salient photos to tell what it does on those."),
        (
            study({}, COLLAPSED, noise=0),
            "to 0.400, and the share of their pixels found went from 80% to 0%), so none of this is a gain.",
        ),
        (study({}, GOOD | {"hidden": 0.1}), "found went from 80% to 10%), so none of this is a gain."),
        (study({}, GOOD, hidden=0.02), "found went from 2% to 2%), so none of this is a gain."),
        (
            study({"added": 0.2}, {"added": 0.9}),
            "That is worse: it flags more of added objects than before, beyond noise.",
        ),
        (study({"real": 0.2}, {"added": 0.02, "real": 0.9}), "more of real salient objects than before, beyond noise."),
        (study({"real": 0.02}, {"real": 0.9}), "more of real salient objects than before, beyond noise."),
        (
            study({}, GOOD | {"clean": 0.77}),
            "The gain carries over to real photos. It is somewhat worse at finding hidden objects "
            "(S went from 0.800 to 0.770, and the share of their pixels found went from 80% to 80%).",
        ),
    ],
)
def test_each_outcome_of_the_shortcut_check(cells, ending):
    (verdict,) = verdicts(cells, TESTS)
    assert verdict.endswith(ending)
    assert ("carries over" in verdict) == ("carries over" in ending)


def test_a_verdict_calls_a_share_of_pixels_what_it_is():
    (verdict,) = verdicts(study({}, GOOD), TESTS)
    assert (
        "flags 2% of added objects' pixels (60% before) and 10% of real salient objects' pixels (70% before)" in verdict
    )


def test_what_real_salient_photos_taught_is_not_credited_to_generated_data():
    original, generated, salient = cell("original"), cell("generated"), cell("generated+salient", **GOOD)
    first, second = verdicts([original, generated, salient], TESTS)
    assert first.endswith("no clear gain on either.")
    assert second.endswith("comes from training on real salient photos, and not from generated data.")
    first, second = camdiff_answer([salient, generated, original], TESTS)
    assert first.startswith("Generated data made no clear difference to net")
    assert second.startswith("Adding real salient photos to the generated data helped net")

    assert "cannot be credited to generated data" in verdicts([original, salient], TESTS)[0]
    assert camdiff_answer([original, salient], TESTS)[0].startswith("Generated data together with real salient photos")
    assert verdicts([generated, cell("generated+salient")], TESTS)[0].endswith("no clear gain on real photos.")


def test_the_answer_says_how_much_on_what_and_whether_beyond_noise():
    assert camdiff_answer(study({}, {"added": 0.02}), TESTS) == [
        "Generated data helped net: its structure score (S) rose from 0.740 to 0.798 on 40 generated test photos "
        "(beyond noise), and went from 0.800 to 0.800 on 40 clean test photos (within noise). "
        "It finds 40 of 40 hidden objects (40 without), and flags 0 of 40 added objects (40 without) "
        "and 40 of 40 salient objects (40 without)."
    ]
    (answer,) = camdiff_answer(study({"added": 0.2}, {"added": 0.9}, generated=0.7), TESTS)
    assert answer.endswith("The share of added objects' pixels flagged rose from 20% to 90%.")


@pytest.mark.parametrize(
    ("cells", "opening"),
    [
        (study({}, {"real": 0.1}), "Generated data helped net"),
        (study({}, COLLAPSED), "Generated data harmed net"),
        (study({}, GOOD | {"hidden": 0.0}), "Generated data harmed net"),
        (study({"added": 0.2}, {"added": 0.9}, generated=0.7), "Generated data harmed net"),
        (study({}, GOOD | {"clean": 0.77}), "Generated data had mixed effects on net"),
        (study({}, {}), "Generated data made no clear difference to net"),
        (study({}, {"clean": 0.83}, noise=0.2), "Generated data made no clear difference to net"),
        (study({}, {"clean": 0.802}, noise=0), "Generated data made no clear difference to net"),
        (study({}, GOOD, photos=3), "Generated data cannot be judged for net"),
        (study({}, GOOD, hidden=0.02), "Generated data cannot be judged for net"),
        ([cell("original")], "This study cannot say whether generated data helps"),
        ([cell("generated"), cell("generated+salient", **GOOD)], "This study cannot say whether generated data helps"),
        (
            [*study({}, GOOD), *study({}, COLLAPSED, method="b"), *study({}, GOOD, method="c")],
            "Of 3 models, generated data helped 2 (net, c) and harmed 1 (b).",
        ),
    ],
)
def test_each_outcome_of_the_answer(cells, opening):
    assert camdiff_answer(cells, TESTS)[0].startswith(opening)


def test_one_lucky_seed_is_not_a_gain():
    before = [cell("original", seed=seed) for seed in range(3)]
    lucky = [cell("generated", seed=seed, clean=clean) for seed, clean in enumerate((0.79, 0.79, 0.91))]
    steady = [cell("generated", seed=seed, clean=clean) for seed, clean in enumerate((0.82, 0.83, 0.84))]
    assert "made no clear difference" in camdiff_answer(before + lucky, TESTS)[0]
    assert differences_table(before + lucky, TESTS).rows[-1][-1] == "no"
    assert "helped" in camdiff_answer(before + steady, TESTS)[0]


def test_photos_that_could_not_be_checked_for_leaks_decide_nothing():
    cells = study({}, GOOD)
    for name, scores in cells[1].datasets.items():
        cells[1].datasets[name] = replace(scores, unchecked=dict.fromkeys(scores.per_image, "its file is gone"))
    assert camdiff_answer(cells, TESTS)[0].endswith("no test photo is left that training did not see.")
    assert verdicts(cells, TESTS)[0].endswith("No added or salient object was left to score.")
    assert "up to 40 of salient" in headline_table(cells, TESTS).note


@pytest.mark.parametrize(
    ("scores", "note"),
    [
        ([0.7], "Yes: with objects added, S fell from 0.800 to 0.700 (beyond noise)."),
        ([0.85], "No: with objects added, S rose from 0.800 to 0.850 (beyond noise)."),
        ([0.8], "Not clearly: with objects added, S went from 0.800 to 0.800 (within noise)."),
        ([0.7, 0.7, 0.85], "With objects added, S fell beyond noise in 2 of 3 cases, and rose in 1."),
    ],
)
def test_distraction_is_asked_about_and_not_asserted(scores, note):
    table = next(paper_tables([cell("original", method=str(n), generated=s) for n, s in enumerate(scores)], TESTS))
    assert table.title.startswith("Do added objects distract")
    assert table.note.startswith(note)


def test_tables_tell_objects_from_pixels_and_say_which_way_is_better():
    for make_table in (headline_table, shortcut_table):
        table = make_table([cell("original", added=0.2)], TESTS)
        figures = dict(zip(table.columns, table.rows[0], strict=True))
        assert (figures["added pixels flagged ↓"], figures["added objects flagged ↓"]) == ("0.200", "0.000")
        assert all(column[-1] in "↑↓" for column in table.columns[2:])
    table = detection_table("Was it found?", [detector("net", [2, 1], [0, 3])])
    assert table.columns[5] == "precision (CorLoc) ↑"
    assert table.columns[-3:] + table.rows[0][-3:] == ["hits ↑", "misses ↓", "false alarms ↓", "3", "1", "3"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([detector("a", [2] * 12 + [1])], "Found 25 of 26 bottles in 13 photos, with no false alarms."),
        ([detector("a", [2], tests=())], "Nothing was scored."),
        (
            [detector("a", [2], tests=("bay", "weir"))],
            "bay: Found 2 of 2 bottles in 1 photo, with no false alarms. weir: Found",
        ),
        (
            [detector("a", [2, 2], [1, 0]), detector("a", [2, 1], seed=1)],
            "Found 3.5 of 4 bottles in 2 photos, with 0.5 false alarms. Counts are averages over 2 seeds.",
        ),
        (
            [detector("a", [0] * 9), detector("b", [2] * 9), detector("c", [1] * 9)],
            "“b” did best, with 0 errors (misses and false alarms) against 9 errors for “c” (beyond noise). Found 18",
        ),
        (
            [detector("a", [2] * 8 + [1]), detector("b", [2] * 9)],
            "“b” did best, with 0 errors (misses and false alarms) against 1 error for “a” (within noise).",
        ),
        ([detector("a", [2, 1]), detector("b", [1, 2])], "“a” ties with “b”"),
        ([detector("a", [2, 0]), detector("b", [1, 2], leaked="1")], "“a” did best, with 0 errors"),
        ([detector("a", [2]), detector("b", [2], leaked="0")], "The rows cannot be ranked"),
    ],
)
def test_each_outcome_of_a_discovery_study(cells, expected):
    (answer,) = discovery_answer({"Was it found?": cells}, "bottle")
    assert answer.startswith(expected)


def test_each_of_several_comparisons_is_answered_under_its_title():
    first, second = discovery_answer({"Shots": [detector("a", [2])], "Blur?": [detector("b", [1])]}, None)
    assert first.startswith("Shots: Found 2 of 2 objects")
    assert second.startswith("Blur? Found 1 of 2 objects")


def test_with_four_arms_generated_data_is_not_credited_with_what_salient_photos_did():
    cells = [cell("generated+salient", **GOOD), cell("original+salient", **GOOD), cell("generated"), cell("original")]
    plain, beside_salient, salient = camdiff_answer(cells, TESTS)
    assert plain.startswith("Generated data made no clear difference to net")
    assert beside_salient.startswith("Beside salient photos, generated data made no clear difference to net")
    assert salient.startswith("Adding real salient photos to the original data helped net")
    assert "compared with original data with salient photos alone" in verdicts(cells, TESTS)[0]
