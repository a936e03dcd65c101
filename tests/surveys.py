"""Counts to sample and report on: real ones of drawn footage, and records that are only made up."""

import csv

from camoflow.components.counting.finder import Finder
from camoflow.components.counting.folder import count_into
from camoflow.components.counting.record import Count, Footage, Item, Rules, write_count
from tests.drawn_footage import BAG, BOTTLE, FAINT_BOTTLE, Colours, ColourSettings, water, with_squares
from tests.helpers import write

KINDS = ("bottle", "bag")


def count_colours(folder, path, **rules):
    finder = Finder(reference="colours", key="colours", load=lambda: Colours(ColourSettings()))
    return count_into(folder, path, finder, Rules(kinds=KINDS, every=0.2, **rules))


def write_river_photos(folder, numbers):
    """Gives each one's true numbers, by its name. The detector misses one bottle in every third."""
    truth = {}
    for number in numbers:
        colours = [BOTTLE] * (number % 5) + [FAINT_BOTTLE] * (number % 3 == 0) + [BAG] * (number % 2)
        squares = [(30 + 40 * place, 90, colour) for place, colour in enumerate(colours)]
        write(folder, {f"{number:03}.png": with_squares(water(seed=number), squares)})
        truth[f"{number:03}.png"] = {"bottle": len(colours) - number % 2, "bag": number % 2}
    return truth


def rows_in(folder):
    with (folder / "checks.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_in(folder, true_of, only=None):
    """As a person would. `true_of` gives a row's numbers by kind, and `only` the positions of the rows to fill in."""
    rows = rows_in(folder)
    for position, row in enumerate(rows):
        if only is None or position in only:
            row |= {f"true_{kind}": number for kind, number in true_of(row).items()}
    with (folder / "checks.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def made_up(name, times=(), *, kind="bottle", seconds=None, taken_at=None, location=None, camera=None):
    """Footage with an item at each of `times`, and no file."""
    box = {"id": 1, "kind": kind, "confidence": 0.9, "xyxy": (0, 0, 9, 9), "thumbnail": "gone.jpg"}
    items = tuple(Item(first_seen=time, last_seen=time, counted_at=time, **box) for time in times)
    where = {"path": f"gone/{name}", "taken_at": taken_at, "location": location, "camera": camera}
    return Footage(name=name, fingerprint=name, model="m", seconds=seconds, width=9, height=9, items=items, **where)


def count_of(footage, kinds=("bottle",), folder=None):
    count = Count(rules=Rules(kinds=kinds, every=0.2), footage=tuple(footage), unread={})
    if folder:
        write_count(count, folder)
    return count
