"""Every box that a video's tracks were given, kept on disk in order of time. Annotated videos are drawn from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SIGHTINGS = "sightings"
HEADER = b"seconds,track,left,top,right,bottom\n"


@dataclass(frozen=True, kw_only=True, slots=True)
class Sighting:
    seconds: float
    track: int
    xyxy: tuple[float, float, float, float]

    def as_row(self) -> bytes:
        edges = ",".join(f"{edge:.1f}" for edge in self.xyxy)
        return f"{self.seconds:.3f},{self.track},{edges}\n".encode()


def sightings_file(folder: Path, fingerprint: str) -> Path:
    """Where the count in `folder` keeps the sightings of one video."""
    return folder / SIGHTINGS / f"{fingerprint}.csv"


def read_sightings(file: Path, start: float = 0.0) -> Iterator[Sighting]:
    """Those from `start` seconds on, read as they are needed."""
    with file.open() as rows:
        next(rows)
        for row in rows:
            seconds, track, *edges = row.split(",")
            if float(seconds) >= start:
                left, top, right, bottom = map(float, edges)
                yield Sighting(seconds=float(seconds), track=int(track), xyxy=(left, top, right, bottom))
