"""Which slides a job's folder holds: each once, known by its content, under a name that lasts."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import Error, InputError
from ..core.records import Format
from ..runtime.executor import run_tasks
from ..runtime.progress import console, progress
from ..runtime.web import until_outage
from .coordinates import coordinate_file, coordinates_digest
from .digests import is_same_slide
from .settings import GridSettings
from .slide import SlideSource

RECORDS_FOLDER = "records"


@dataclass(frozen=True)
class SlideRecord:
    """What a slide's outputs were made from."""

    digest: str
    qualifier: str
    stated_mpp: float | None
    used_mpp: float
    coordinates: str | None = None
    """The digest of its coordinate file, if it had one."""


RECORD_FORMAT = Format("slide", SlideRecord)


class SlideLedger:
    """The slides of a folder that is claimed. One is done when it has its record and all its outputs.

    Args:
        folder: The job's folder.
        outputs: From a slide's name to the files that the job writes for it.
        settings: A slide is done again if these correct the spacing that it was done at.
    """

    def __init__(self, folder: Path, outputs: Callable[[str], Sequence[Path]], settings: GridSettings) -> None:
        self._folder, self._outputs, self._settings = folder / RECORDS_FOLDER, outputs, settings
        self.records = {file.stem: RECORD_FORMAT.read(file) for file in sorted(self._folder.glob("[!.]*.json"))}
        self.failures: dict[str, str] = {}
        """The cause, for each slide that failed or was refused since the ledger was opened."""
        self.note: Callable[[str], None] = lambda text: None
        """Shows a few words beside the progress bar, for `work` that runs in this process."""

    def done(self) -> list[str]:
        """The names of all finished slides, from this run and earlier ones."""
        return [name for name in sorted(self.records) if self._is_done(name)]

    def run[Result](
        self,
        title: str,
        work: Callable[[SlideSource], Result],
        sources: Sequence[SlideSource],
        workers: int | None = 1,
        scheduler: str | None = None,
    ) -> Iterator[tuple[SlideSource, Result]]:
        """Do `work` for each slide that is not done, and yield its result, with the slide under its lasting name.

        The caller writes the outputs, then calls `add`. A slide that fails goes to `failures`, and stops no other.
        """
        if len(sources) > 1 and (coords := self._settings.coords) and Path(coords).is_file():
            raise InputError(f"{coords} is for one slide, and {len(sources)} were given. Give --coords its folder.")
        missing = self._missing(sources)
        with progress(title, len(sources), done := len(sources) - len(missing)) as update:
            self.note = lambda text: update(done, text)
            for source, outcome in until_outage(run_tasks(work, missing, workers, scheduler)):
                if isinstance(outcome, Error):
                    self.failures[source.name] = str(outcome)
                else:
                    yield source, outcome
                update(done := done + 1)

    def add(self, source: SlideSource, stated_mpp: float | None) -> None:
        """Record a slide, with the spacing that it states itself."""
        used = self._settings.of(stated_mpp)
        assert used is not None
        self._note_ignored_spacing(source.name, stated_mpp)
        self.records[source.name] = SlideRecord(
            source.digest, source.qualifier, stated_mpp, used, self._coordinates(source)
        )
        RECORD_FORMAT.write(self._folder / f"{source.name}.json", self.records[source.name])

    def _missing(self, sources: Sequence[SlideSource]) -> list[SlideSource]:
        # Some file systems take names that differ only in case for one.
        missing, held = [], {name.casefold(): name for name in self.records}
        for source in self._named(sources):
            try:
                if self._needs_doing(source, held.get(source.name.casefold())):
                    missing.append(source)
            except InputError as error:
                self.failures[source.name] = str(error)
        return missing

    def _named(self, sources: Sequence[SlideSource]) -> list[SlideSource]:
        """A known slide keeps its name. A new one whose name is shared or taken gets its qualifier too."""
        by_digest = {record.digest: name for name, record in self.records.items()}
        holders = {name.casefold(): record for name, record in self.records.items()}
        uses = Counter(source.name.casefold() for source in sources)

        def lasting_name(source: SlideSource) -> str:
            if source.digest in by_digest:
                return by_digest[source.digest]
            qualified, holder = f"{source.name}-{source.qualifier}", holders.get(source.name.casefold())
            if holder is None:
                is_plain = uses[source.name.casefold()] == 1 and qualified.casefold() not in holders
            else:
                is_plain = holder.qualifier == source.qualifier or is_same_slide(holder.digest, source.digest)
            return source.name if is_plain else qualified

        named = [replace(source, name=lasting_name(source)) for source in sources]
        for name, count in Counter(source.name.casefold() for source in named).most_common(1):
            if count > 1:
                raise InputError(f"{count} slides would all be called {name!r}. Rename all but one.")
        return named

    def _needs_doing(self, source: SlideSource, name: str | None) -> bool:
        """`name` is that of the record that holds the slide's name, if one does."""
        if source.fault:
            raise InputError(source.fault)
        if name is None:
            return True
        if self._is_done(name):
            record, settings = self.records[name], self._settings
            if not is_same_slide(record.digest, source.digest):
                raise InputError(
                    f"The folder already holds another slide called {name}, or this one before it changed. "
                    f"Rename it, or to replace that one, delete {self._outputs(name)[0]}."
                )
            given = settings.override_mpp or (None if record.stated_mpp else settings.source_mpp)
            if given in (None, record.used_mpp) and record.coordinates == self._coordinates(source):
                self._note_ignored_spacing(name, record.stated_mpp)
                return False
            console.print(f"{name} is done again, since its spacing or its coordinates have been corrected.")
        for file in (*self._outputs(name), self._folder / f"{name}.json"):
            file.unlink(missing_ok=True)
        del self.records[name]
        return True

    def _note_ignored_spacing(self, name: str, stated: float | None) -> None:
        given = self._settings.source_mpp
        if given and stated and not self._settings.override_mpp and abs(given / stated - 1) > 0.05:
            console.print(f"{name} states {stated:g} µm/px, so --source-mpp does not apply. --override-mpp would.")

    def _is_done(self, name: str) -> bool:
        return all(file.exists() for file in self._outputs(name))

    def _coordinates(self, source: SlideSource) -> str | None:
        given = self._settings.coords
        return coordinates_digest(coordinate_file(given, source)) if given else None
