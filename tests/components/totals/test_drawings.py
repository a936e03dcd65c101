"""The chart and the map."""

from datetime import datetime, timedelta

import pytest

from camoflow.components.totals.places import map_of
from camoflow.components.totals.timeline import charts_of
from tests.surveys import count_of, made_up

NOON = datetime(2026, 5, 4, 12)


def heights(footage):
    (chart,) = charts_of(count_of(footage))
    return [bar.values and bar.values[0] for bar in chart.bars]


def test_a_short_clip_has_a_bar_for_each_second():
    assert heights([made_up("a.mp4", [0, 2.5, 2.6, 5], seconds=5)]) == [1, 0, 2, 0, 1]


def test_an_hour_without_footage_differs_from_one_without_items_and_half_an_hour_is_scaled():
    footage = [
        made_up("a.mp4", [10, 20], seconds=7200, taken_at=NOON),
        made_up("b.mp4", [5], seconds=1800, taken_at=NOON + timedelta(hours=14)),
    ]
    assert heights(footage) == [2, 0, *[None] * 12, 2]


def test_months_of_nights_have_a_bar_for_each_day():
    nights = [made_up(f"{n}.mp4", range(30), seconds=3600, taken_at=NOON + timedelta(days=n)) for n in range(90)]
    assert heights(nights) == [30] * 90


def test_photos_are_averaged_and_those_without_a_time_are_named():
    footage = [made_up("a", [0] * 3, taken_at=NOON), made_up("b", taken_at=NOON), made_up("c", [0])]
    assert heights(footage) == [1.5]
    assert "leaves out 1 photo" in charts_of(count_of(footage))[0].notes[-1]


def test_a_clock_that_was_never_set_loses_no_item():
    footage = [made_up("a", [0], taken_at=datetime(1970, 1, 1)), made_up("b", [0, 0], taken_at=NOON)]
    assert [height for height in heights(footage) if height] == [1, 2]


@pytest.mark.parametrize("west", [10.0, 179.99])
def test_the_scale_bar_measures_the_distance_between_places(west):
    east = (west + 0.018 + 180) % 360 - 180  # a kilometre on at this latitude
    drawn = map_of([made_up("a", [0, 0], location=(west, 60.0)), made_up("b", location=(east, 60.0)), made_up("c")])
    first, second = drawn.places
    assert drawn.scale == "200 m"
    assert (second.x - first.x) / drawn.scale_share == pytest.approx(5, rel=0.01)
    assert (first.items, second.items, drawn.without_position) == (2, 0, "1 photo")


def test_thousands_of_photos_share_circles_without_losing_items():
    drawn = map_of([made_up(str(n), [0], location=(5 + n % 70 / 1e4, 45 + n // 70 / 1e4)) for n in range(4900)])
    assert len(drawn.places) < 500
    assert sum(place.items for place in drawn.places) == 4900
