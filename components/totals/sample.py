"""The sample of a count, as `sample.json` keeps it: what was drawn in each round, from which files, at what odds."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from camoflow.components.counting.record import Count
from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import write_whole
from camoflow.components.totals.lottery import draw, lots_for, sizes_of
from camoflow.components.totals.units import Units, clip_seconds_for

SAMPLE = "sample.json"
PICTURES = "checks"
FORMAT = 1


@dataclass(kw_only=True)
class Pick:
    """A photo or clip that was drawn."""

    picture: str  # its name in the sheet, and its path in the count's folder
    identity: str  # of its file
    clip: int
    round: int
    rank: float
    sizes: list[float]  # in each round from its own on; 0 if its file was not at hand then
    shows: str = ""  # changes with the items that are drawn in the picture


@dataclass(kw_only=True)
class Round:
    """One call of `camoflow sample`."""

    seed: int
    cutoff: float
    new_files: list[str]  # the identities of those that no earlier round drew from


@dataclass(kw_only=True)
class Sample:
    clip_seconds: int | None = None  # fixed by the first round that has a video
    rounds: list[Round] = field(default_factory=list)
    picks: list[Pick] = field(default_factory=list)  # in the order in which they are to be checked

    def units_of(self, count: Count) -> Units:
        return Units(count, self.clip_seconds or clip_seconds_for(count.footage))

    def extend(self, count: Count, *, at_hand: Sequence[bool], number: int, seed: int) -> None:
        """Draw up to `number` more.

        The old footage has already given up its lowest ranks, so new footage is drawn first, until it has caught up.

        Args:
            count: The count as it is now.
            at_hand: For each of its files, whether it can still be shown.
            number: How many photos and clips to add.
            seed: Gives the lots of files that are new to the sample.
        """
        if any(file.is_video for file in count.footage):
            self.clip_seconds = self.clip_seconds or clip_seconds_for(count.footage)
        units = self.units_of(count)
        earlier = [units.position_of(pick.identity, pick.clip) for pick in self.picks]
        is_at_hand = np.array(at_hand, bool)[units.file_of]
        is_open = is_at_hand.copy()
        is_open[[position for position in earlier if position is not None]] = False
        if not number or not is_open.any():
            return

        seeds = {identity: round.seed for round in self.rounds for identity in round.new_files}
        files = zip(units.identities, units.clips, strict=True)
        lots = np.concatenate([lots_for(f"{seeds.get(identity, seed)} {identity}", clips) for identity, clips in files])
        sizes = sizes_of(units.counted.sum(axis=1), units.effort) * is_at_hand
        drawn = draw(lots=lots[is_open], sizes=sizes[is_open], number=number)

        for pick, position in zip(self.picks, earlier, strict=True):
            pick.sizes.append(0 if position is None else float(sizes[position]))
        for position, rank in zip(np.flatnonzero(is_open)[drawn.positions], drawn.ranks, strict=True):
            self._add_pick(units, int(position), rank=float(rank), size=float(sizes[position]))
        shown = (identity for identity, can_be_shown in zip(units.identities, at_hand, strict=True) if can_be_shown)
        new_files = [identity for identity in shown if identity not in seeds]
        self.rounds.append(Round(seed=seed, cutoff=drawn.cutoff, new_files=new_files))

    def cut_short(self, length: int) -> "Sample":
        """The sample as if only its first `length` picks had been drawn."""
        picks = self.picks[:length]
        rounds = self.rounds[: picks[-1].round + 1] if picks else []
        if rounds and length < len(self.picks) and self.picks[length].round == picks[-1].round:
            rounds[-1] = Round(seed=rounds[-1].seed, cutoff=self.picks[length].rank, new_files=rounds[-1].new_files)
        return Sample(clip_seconds=self.clip_seconds, rounds=rounds, picks=picks)

    def odds_of(self, pick: Pick) -> float:
        """That it would be drawn in any round. Its lot is the same in all, so the best round decides."""
        return max(size * round.cutoff for size, round in zip(pick.sizes, self.rounds[pick.round :], strict=False))

    def _add_pick(self, units: Units, position: int, *, rank: float, size: float) -> None:
        file = units.file_of[position]
        identity = units.identities[file]
        # With some of the identity in its name, a row from another count's sheet cannot pass for this one's.
        suffix = "mp4" if units.footage[file].is_video else "jpg"
        picture = f"{PICTURES}/{len(self.picks) + 1:03}-{identity[:6]}.{suffix}"
        clip = units.clip_at(position)
        self.picks.append(
            Pick(picture=picture, identity=identity, clip=clip, round=len(self.rounds), rank=rank, sizes=[size])
        )


def write_sample(sample: Sample, folder: Path) -> None:
    write_whole(folder / SAMPLE, json.dumps({"format": FORMAT, **asdict(sample)}).encode())


def read_sample(folder: Path) -> Sample:
    """An empty one, if none was drawn yet."""
    file = folder / SAMPLE
    if not file.exists():
        return Sample()
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > FORMAT:
            raise CamoflowError(f"'{file}' has format {record['format']}, from a newer camoflow. Upgrade to use it.")
        rounds = [Round(**stored) for stored in record["rounds"]]
        picks = [Pick(**stored) for stored in record["picks"]]
    except (ValueError, KeyError, TypeError) as error:
        raise CamoflowError(
            f"'{file}' is damaged ({error}). Restore it, or move it and its sheet away to begin a new sample."
        ) from error
    return Sample(clip_seconds=record.get("clip_seconds"), rounds=rounds, picks=picks)
