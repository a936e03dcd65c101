import json

import numpy as np
import pytest

from camoflow.components.counting.camera_motion import CameraMotion
from camoflow.components.counting.tracker import Tracker
from camoflow.components.imaging.shapes import Box
from tests.drawn_footage import water

WIDTH, HEIGHT, RATE = 1280, 720, 5


def box(x, y, side=20, label="bottle", kept=True):
    return Box((x - side / 2, y - side / 2, x + side / 2, y + side / 2), label, score=0.9 if kept else 0.4, kept=kept)


def boxes_at(points, side=20):
    return [box(x, y, side) for x, y in points if 0 < x < WIDTH and 0 < y < HEIGHT]


def items_in(frames, camera_steps=None, rate=RATE):
    tracker = Tracker(WIDTH, HEIGHT)
    items = []
    for number, boxes in enumerate(frames):
        items += tracker.update(number / rate, boxes, camera_steps[number] if camera_steps else None).items
    return items + tracker.finish().items


def grid(spacing, width=WIDTH):
    return np.mgrid[15:width:spacing, 15:HEIGHT:spacing].reshape(2, -1).T


@pytest.mark.parametrize("frames", [1, 2, 3, 400])
def test_things_that_stand_still_count_once_however_long_the_clip(frames):
    assert len(items_in([boxes_at([(100, 100), (130, 100), (900, 5)])] * frames)) == 3


@pytest.mark.parametrize(("step", "rate"), [(3, 5), (60, 5), (150, 5), (250, 5), (400, 5), (10, 30), (150, 1)])
def test_a_small_item_counts_once_at_any_speed(step, rate):
    assert len(items_in([boxes_at([(1 + step * number, 300)], side=10) for number in range(60)], rate=rate)) == 1


def test_items_that_cross_the_frame_in_four_steps_all_count():
    frames = [boxes_at([(100 + 320 * (number - 7 * item), 100 * item) for item in range(1, 7)]) for number in range(60)]
    assert len(items_in(frames)) == 6


def test_items_that_are_just_leaving_or_arriving_count():
    starts = [(1260, 100), (600, 300), (-730, 500)]
    items = items_in([boxes_at([(x + 40 * number, y) for x, y in starts]) for number in range(20)])
    assert sorted(item.sightings for item in items) == [1, 1, 17]


def test_a_flicker_is_no_item_but_a_thing_that_surfaces_for_a_second_is():
    def shown_for(count):
        return [boxes_at([(600, 300)] if 20 <= number < 20 + count else []) for number in range(50)]

    assert [len(items_in(shown_for(count))) for count in (1, 2, 5)] == [0, 0, 1]


def test_random_false_alarms_add_little():
    rng = np.random.default_rng(0)
    drifting = np.column_stack([-200 * np.arange(20), rng.uniform(50, 650, 20)])
    frames = [
        boxes_at([*drifting + number * np.array([30, 0]), *rng.random((2, 2)) * (WIDTH, HEIGHT)])
        for number in range(170)
    ]
    assert 20 <= len(items_in(frames)) <= 22


@pytest.mark.parametrize("step", [0, 8])
def test_a_dense_pattern_of_small_things_is_counted_exactly(step):
    points = grid(40, width=1000)
    assert len(items_in([boxes_at(points + number * np.array([step, 0]), side=8) for number in range(12)])) == len(
        points
    )


def test_a_crowd_that_moves_further_than_its_spacing_is_counted_closely_with_a_fifth_of_its_boxes_missing():
    rng = np.random.default_rng(1)
    points = rng.uniform((-1200, 10), (WIDTH, HEIGHT - 10), (200, 2))
    frames = [boxes_at((points + number * np.array([60, 0]))[rng.random(200) > 0.2], side=12) for number in range(21)]
    assert len(items_in(frames)) == pytest.approx(200, rel=0.05)


def test_items_that_pass_each_other_keep_their_kinds_despite_a_wrong_label():
    frames = [
        [box(100 + 30 * number, 300, label="bag" if number == 4 else "can"), box(1000 - 30 * number, 305, label="bag")]
        for number in range(30)
    ]
    assert [(item.kind, item.motion.velocity_x > 0) for item in items_in(frames)] == [("can", True), ("bag", False)]


def test_weak_boxes_continue_a_track_but_start_none():
    frames = [
        [box(20 + 15 * number, 300, kept=not 5 <= number < 45), box(600, 600, kept=False)] for number in range(50)
    ]
    assert [(item.first_seen, item.last_seen) for item in items_in(frames)] == [(0, 9.8)]


def test_a_thing_that_has_long_stood_still_is_remembered_while_it_is_hidden():
    assert len(items_in([boxes_at([] if 100 <= number < 150 else [(600, 300)]) for number in range(200)])) == 1


def test_a_camera_that_jerks_and_turns_back_counts_each_item_once():
    scene = water(2000, HEIGHT)
    lefts = [0, 0, 0, 0, 0, 150, 300, 310, 450, 600, 600, 450, 300, 290, 140, 0, 0]
    camera = CameraMotion()
    steps = [camera.step_to(scene[:, left : left + WIDTH]) for left in lefts]
    assert [round(-step[0, 2] / 10) for step in steps[1:]] == (np.diff(lefts) // 10).tolist()
    frames = [boxes_at([(200 - left, 100), (1700 - left, 500)]) for left in lefts]
    assert len(items_in(frames, steps)) == 2


def test_things_on_blank_water_are_not_taken_for_the_cameras_motion():
    camera = CameraMotion()
    for left in (100, 130):
        frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        frame[300:340, left : left + 40] = 255
        assert camera.step_to(frame) is None


def test_the_tracker_holds_no_more_after_a_long_time():
    tracker = Tracker(WIDTH, HEIGHT)
    sizes = []
    for number in range(1001):
        tracker.update(number / RATE, boxes_at([(1 + 80 * (number % 20), 100 + 100 * (number // 20 % 5))]))
        if number in (200, 1000):
            sizes.append(len(json.dumps(tracker.state())))
    assert sizes[1] < 1.2 * sizes[0]
