"""The benchmark's requests. Each site is a folder that holds `valid` and `test`, both with boxes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    site: str  # its folder, below the data's
    labels: tuple[str, ...]

    @property
    def name(self) -> str:
        return "-".join([self.site.rpartition("/")[2], *self.labels])

    @property
    def kinds_alone(self) -> list["Request"]:
        return [Request(self.site, (label,)) for label in self.labels]


SINGLE = (
    Request("litter/river", ("plastic",)),
    Request("litter/campus", ("bottle",)),
    Request("litter/campus", ("drink-cans",)),
    Request("sites/deepsea", ("plastic",)),
    Request("sites/airport", ("airplane",)),
    Request("sites/aquarium", ("fish",)),
    Request("sites/saigon", ("plastic",)),
    Request("sites/banks", ("litter",)),
)
TOGETHER = (
    Request("litter/campus", ("bottle", "cups", "drink-cans")),
    Request("sites/aquarium", ("fish", "jellyfish", "penguin", "shark")),
)
QUICK = (SINGLE[1], SINGLE[3])
