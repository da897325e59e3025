"""Which files we may replace or delete: those that we recorded on writing them, and that are unchanged."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from objectplay.core.cache import hashes
from objectplay.core.errors import refuse_if_any
from objectplay.core.files import write_text
from objectplay.core.locations import Location
from objectplay.core.url import Url
from objectplay.upgrade.outputs import adopt

_EDITED, _UNRECORDED = "it has changed since objectplay wrote it", "objectplay has no record of it"


class Record:
    """A hidden file with the name and SHA-256 of each file that one job wrote into the same folder.

    While a file is being replaced, it has two hashes.
    """

    def __init__(self, folder: Location, job: str) -> None:
        self.folder, self.path = folder, folder / f".objectplay-{job}.json"
        self.files: dict[str, list[str]] = {}
        if not self.path.is_file():
            self.files = {name: [checksum] for name, checksum in adopt(folder, job).items()}
            return
        with suppress(ValueError, AttributeError):  # a damaged record vouches for nothing
            stored = json.loads(self.path.read_bytes())
            self.files = {name: sums for name, sums in stored.items() if "/" not in name}

    @cached_property
    def unchanged(self) -> dict[str, str]:
        """The files that are as we wrote them, with their hashes."""
        found = hashes(self.folder, self.files)
        return {name: found[name] for name in found if found[name] in self.files[name]}

    def refuse_to_replace(self, names: Iterable[str]) -> None:
        """Refuse if the user has a file under one of these names."""
        problems = []
        for name in names:
            path = self.folder / name
            if self.folder.is_file() or ((path.exists() or path.is_symlink()) and name not in self.unchanged):
                why = _EDITED if name in self.files else _UNRECORDED
                problems.append(f"{path} is in the way: {why}.")
        refuse_if_any(problems, "Move or delete it, or choose another output.")

    def begin(self, new: dict[str, str]) -> None:
        """Before these files are moved in."""
        self._write(self.files | {name: sorted({*self.files.get(name, []), new[name]}) for name in new})

    def end(self, new: dict[str, str], obsolete: set[str]) -> None:
        """When they have been, and the obsolete ones are deleted or, if changed, left to the user."""
        kept = {name: sums for name, sums in self.files.items() if name not in obsolete}
        self._write(kept | {name: [checksum] for name, checksum in new.items()})
        if len(new) > 1:  # so that a result is not read, or downloaded, only to be recognised
            hashes(self.folder, new, sha256_of=lambda path: new[path.name])

    def _write(self, files: dict[str, list[str]]) -> None:
        text = json.dumps(files, indent=1, sort_keys=True) + "\n"
        if not files:
            self.path.unlink(missing_ok=True)
        elif isinstance(self.path, Url):
            self.path.write_bytes(text.encode())
        else:
            write_text(self.path, text)
