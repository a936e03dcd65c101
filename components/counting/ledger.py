"""The count in a folder as it grows: which files are in it already, and what a new or changed one does to it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from camoflow.components.counting.files import FootageFile, fingerprint_of, stamp_of
from camoflow.components.counting.record import Count, Footage, Rules
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import UnreadableImage
from camoflow.components.support.progress import track

_NOT_YET = "it has not been counted yet; run `camoflow count` again"


class Ledger:
    """Footage is known by its content. It stays counted when its file is moved or deleted."""

    def __init__(self, rules: Rules, earlier: Count | None) -> None:
        self.rules = rules
        self.findings: list[Finding] = []
        self.replaced: list[Footage] = []  # whose files have changed since
        self._footage = {footage.fingerprint: footage for footage in earlier.footage} if earlier else {}
        self._by_path = {footage.path: footage for footage in self._footage.values()}  # the latest at each
        self._names = {footage.name for footage in self._footage.values()}
        self._next_id = earlier.next_id if earlier else 1
        self._waiting: set[str] = set()

    def new_among(self, files: Sequence[FootageFile]) -> dict[str, FootageFile]:
        """The files that have to be counted, by their fingerprints. Moves and copies are noted."""
        fingerprints = dict(self._fingerprints(files))
        in_place = {
            fingerprint
            for file, fingerprint in fingerprints.items()
            if fingerprint in self._footage and self._footage[fingerprint].path == str(file.path)
        }
        new: dict[str, FootageFile] = {}
        for file, fingerprint in fingerprints.items():
            counted = self._footage.get(fingerprint)
            if counted and (counted.path == str(file.path) or fingerprint not in in_place):
                self._found_again(counted, file)
                in_place.add(fingerprint)
            elif original := counted or new.get(fingerprint):
                detail = f"it is a copy of {original.name}, which is counted"
                self.findings.append(Finding(file.name, "set_aside", "copy", detail))
            else:
                new[fingerprint] = file
        self._waiting = {file.name for file in new.values()}
        return new

    def add(self, footage: Footage) -> None:
        """Enter newly counted footage, and give its items their ids."""
        self._waiting.discard(footage.name)
        earlier = self._by_path.get(footage.path)
        if earlier and not _is_another_recording(earlier, footage):
            del self._footage[earlier.fingerprint]
            self._names.remove(earlier.name)
            self.replaced.append(earlier)
            detail = f"it has changed and was counted again: {len(footage.items)} in place of {len(earlier.items)}"
            self.findings.append(Finding(footage.name, "marked", "changed", detail))
        items = tuple(replace(item, id=self._next_id + number) for number, item in enumerate(footage.items))
        self._next_id += len(items)
        self._enter(replace(footage, name=self._free_name(footage.name), items=items))

    def set_aside(self, file: FootageFile, fault: str, detail: str) -> None:
        """The next run tries it again."""
        self._waiting.discard(file.name)
        self.findings.append(Finding(file.name, "set_aside", fault, detail))

    def as_count(self) -> Count:
        footage = tuple(self._footage.values())
        unread = {finding.file: finding.detail for finding in self.findings if finding.kind == "set_aside"}
        unread |= {each.name: each.damage for each in footage if each.damage}
        unread |= dict.fromkeys(self._waiting, _NOT_YET)
        return Count(rules=self.rules, footage=footage, unread=dict(sorted(unread.items())), next_id=self._next_id)

    def _fingerprints(self, files: Sequence[FootageFile]) -> Iterable[tuple[FootageFile, str]]:
        for file in track(files, "Looking for new footage"):
            counted = self._by_path.get(str(file.path))
            try:
                is_untouched = counted and counted.stamp == file.stamp
                yield file, counted.fingerprint if counted and is_untouched else fingerprint_of(file.path)
            except UnreadableImage as error:
                self.set_aside(file, "undecodable", str(error))

    def _found_again(self, footage: Footage, file: FootageFile) -> None:
        """It keeps the name that it was counted under."""
        if self._by_path.get(footage.path) is footage:
            del self._by_path[footage.path]
        self._enter(replace(footage, path=str(file.path), stamp=file.stamp))

    def _enter(self, footage: Footage) -> None:
        self._footage[footage.fingerprint] = footage
        self._by_path[footage.path] = footage
        self._names.add(footage.name)

    def _free_name(self, name: str) -> str:
        stem, _, suffix = name.rpartition(".")
        numbered = (f"{stem} ({number}).{suffix}" for number in count(2))
        return next(other for other in numbered if other not in self._names) if name in self._names else name


def file_of(footage: Footage) -> Path:
    """Where the footage is. Refuses a file that has gone, or is no longer what was counted."""
    file = Path(footage.path)
    if not file.is_file() or (stamp_of(file) != footage.stamp and fingerprint_of(file) != footage.fingerprint):
        raise CamoflowError(
            f"'{file}' has gone or changed since it was counted. If it has moved, count its new folder into the same "
            "--out, which finds it again."
        )
    return file


def _is_another_recording(earlier: Footage, later: Footage) -> bool:
    """A camera numbers its files from 1 again on each card, so only their own times tell a new one from an edit."""
    return bool(earlier.recorded_at and later.recorded_at and earlier.recorded_at != later.recorded_at)
