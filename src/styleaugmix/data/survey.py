"""The first pass over a job's images: each is decoded once, checked, and known from then on by its content."""

import multiprocessing
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import numpy as np
import PIL

from ..core.cache import cache_file
from ..core.errors import Error, InputError
from ..core.files import atomic, remove_partials
from ..runtime.executor import run_tasks
from ..runtime.progress import progress
from .decoding import UnusableImage, pixel_digest, pixels_of
from .stores import Portion, Store

FINDING = np.dtype([("stamp", "<u8"), ("digest", "<u8"), ("size", "<i4", 2)])
"""What is known of one image. Its size is zero until it has been decoded."""

_DECODING_RULES = 2  # raise it when `pixels_of` gives other pixels or refuses more, so that nothing stale is recalled
_FEWEST_REMEMBERED = 1_000_000
_MOST_NAMED = 100
_FIRST_LOOK = 8
# Work is counted in pixels, of which a core decodes some 50 million a second.
_WORK_TO_OPEN, _WORK_IN_A_PORTION, _WORK_WORTH_PROCESSES = 5000, 10_000_000, 75_000_000

_Outcome = tuple[np.ndarray, dict[int, str]]


def survey(store: Store, rows: np.ndarray) -> np.ndarray:
    """A `FINDING` for each of `rows`. Only images that are new or have changed are decoded, on every core."""
    distinct, places = np.unique(rows, return_inverse=True)
    findings = np.zeros(len(distinct), FINDING)
    problems: dict[int, str] = {}
    with _recalling(store, distinct, findings):
        pending = distinct[findings["size"][:, 0] == 0]
        with progress("Checking images", len(distinct), done := len(distinct) - len(pending)) as update:
            for portion, (found, unusable) in _examined(store, pending):
                at = np.searchsorted(distinct, portion.rows)
                findings["digest"][at], findings["size"][at] = found["digest"], found["size"]
                problems |= unusable
                update(done := done + len(at))
    if problems:
        raise _refusal(store, problems)
    return findings[places]


def _examined(store: Store, rows: np.ndarray) -> Iterator[tuple[Portion, _Outcome]]:
    """The first few images show how much work the rest are, and so whether starting processes will pay."""
    work = _WORK_TO_OPEN
    for portion in store.portions(rows[:_FIRST_LOOK], _FIRST_LOOK):
        found, _ = outcome = _examine(portion)
        work = max(work, _WORK_TO_OPEN + int(found["size"].prod(1).mean()))
        yield portion, outcome
    rest = rows[_FIRST_LOOK:]
    alone = work * len(rest) < _WORK_WORTH_PROCESSES or multiprocessing.current_process().daemon
    portions = list(store.portions(rest, max(1, _WORK_IN_A_PORTION // work)))
    for portion, result in run_tasks(_examine, portions, 1 if alone else None):
        if isinstance(result, Error):
            raise result
        yield portion, result


def _examine(portion: Portion) -> _Outcome:
    found, problems = [], {}
    for row, read in zip(portion.rows.tolist(), portion.readers(), strict=True):
        try:
            pixels = pixels_of(read())
            found.append((0, pixel_digest(pixels), pixels.shape[:2]))
        except UnusableImage as error:
            found.append((0, 0, (0, 0)))
            problems[row] = str(error)
    return np.array(found, FINDING), problems


def _refusal(store: Store, problems: dict[int, str]) -> InputError:
    lines = [f"{store.where(row)} {problems[row]}" for row in sorted(problems)[:_MOST_NAMED]]
    if len(problems) == 1:
        return InputError(lines[0])
    which = f" The first {_MOST_NAMED}:" if len(problems) > _MOST_NAMED else ""
    return InputError("\n  ".join([f"{len(problems):,} images cannot be used.{which}", *lines]))


@contextmanager
def _recalling(store: Store, rows: np.ndarray, findings: np.ndarray) -> Iterator[None]:
    """Fill in the findings that earlier passes made, and afterwards remember the new ones, even of half a pass."""
    path = cache_file("images", f"{_DECODING_RULES} {PIL.__version__} {store.root.resolve()}").with_suffix(".zip")
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # a cache that cannot be locked only makes the next pass slower
            path.parent.mkdir(parents=True, exist_ok=True)
            # Processes that start on the same data together then share one pass.
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock")))
        remembered = _load(path)
        findings["stamp"] = store.stamps(rows)
        if len(remembered):
            order = np.argsort(remembered["stamp"])
            nearest = remembered[order].take(
                np.searchsorted(remembered["stamp"][order], findings["stamp"]), mode="clip"
            )
            np.copyto(findings, nearest, where=nearest["stamp"] == findings["stamp"])
        unknown = findings["size"][:, 0] == 0
        try:
            yield
        finally:
            if len(new := findings[unknown & (findings["size"][:, 0] > 0) & (findings["stamp"] > 0)]):
                _save(path, np.concatenate([remembered, new])[-max(_FEWEST_REMEMBERED, 2 * len(store)) :])


def _load(path: Path) -> np.ndarray:
    with suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return np.frombuffer(archive.read("findings"), FINDING)  # the archive's checksum shows any damage
    return np.zeros(0, FINDING)


def _save(path: Path, findings: np.ndarray) -> None:
    with suppress(OSError):
        remove_partials(path)
        with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            archive.writestr("findings", findings.tobytes())
