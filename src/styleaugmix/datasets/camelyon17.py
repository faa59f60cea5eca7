"""Downloading Camelyon17-WILDS, from its official host or from a mirror."""

import gzip
import shutil
import tarfile
import zlib
from pathlib import Path

from ..core.errors import InputError, JobError
from ..data.sources.wilds import FOLDER
from ..runtime.folder import claim
from .downloads import download

OFFICIAL_URL = "https://worksheets.codalab.org/rest/bundles/0xe45e15f39fb54e9d9e919556af67aabe/contents/blob/"
OFFICIAL_BYTES = 10_658_709_504  # which WILDS calls approximate
MIRROR_REPO, MIRROR_REVISION = "wltjr1007/Camelyon17-WILDS", "d784d5344ba6c967f83f9f3d9b2f1e2a4d6eb78f"
# The real archive holds PNG files, and unpacks to about 1.5 times its size.
_MOST_EXPANSION = 20


def fetch_camelyon17(out: Path, source: str = "official", url: str | None = None, size: int | None = None) -> None:
    """Download Camelyon17-WILDS. The same call resumes.

    Args:
        out: The folder to write.
        source: `official` for the archive on CodaLab, or `mirror` for the Parquet copy on Hugging Face.
        url: Another address for the archive, or for the mirror's hub.
        size: Roughly the archive's size in bytes, if `url` serves another one.
    """
    if source not in ("official", "mirror"):
        raise InputError(f"There is no source {source!r}. Choose official or mirror.")
    # The source is not among the settings, so that a user can switch to the other in the same folder.
    with claim(out, "fetch camelyon17", {}):
        try:
            if source == "official":
                _fetch_official(out, url or OFFICIAL_URL, size or OFFICIAL_BYTES)
            else:
                _fetch_mirror(out, url)
        except JobError as error:
            advice = {
                "official": "The official host is often down, or sends a stub in place of the archive. "
                "Use --source mirror for the Parquet copy on Hugging Face.",
                "mirror": "The other source is --source official.",
            }
            raise JobError(f"{error} {advice[source]}") from error


def _fetch_official(out: Path, url: str, size: int) -> None:
    archive, unpacking = out / "archive.tar.gz", out / ".unpacking"
    if not (out / FOLDER).exists():
        download(url, archive, size)
        shutil.rmtree(unpacking, ignore_errors=True)
        try:
            _unpack(archive, unpacking, _MOST_EXPANSION * size)
            root = unpacking / FOLDER if (unpacking / FOLDER).is_dir() else unpacking
            if not (root / "metadata.csv").is_file():
                raise tarfile.TarError("it has no metadata.csv")
            root.rename(out / FOLDER)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
            archive.unlink()
            raise JobError(f"The archive is damaged or unsafe ({error}), and was discarded.") from error
        finally:
            shutil.rmtree(unpacking, ignore_errors=True)
    archive.unlink(missing_ok=True)


def _unpack(archive: Path, folder: Path, most_bytes: int) -> None:
    with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as members:
        for member in members:
            most_bytes -= member.size
            if most_bytes < 0 or not (member.isfile() or member.isdir()):
                raise tarfile.TarError(f"{member.name} is a link, a device or far too large")
            members.extract(member, folder, filter="data")
        while stream.read(1 << 20):  # gzip checks its CRC only at the very end
            pass


def _fetch_mirror(out: Path, endpoint: str | None) -> None:
    from huggingface_hub import HfApi, hf_hub_url
    from huggingface_hub.hf_api import RepoFile

    if (out / "data").exists():
        return
    try:
        listed = HfApi(endpoint, token=False).list_repo_tree(
            MIRROR_REPO, "data", revision=MIRROR_REVISION, repo_type="dataset"
        )
        files = [file for file in listed if isinstance(file, RepoFile) and file.path.endswith(".parquet")]
    except Exception as error:  # the hub's client has no single type for its failures
        raise JobError(f"Cannot list {MIRROR_REPO} ({type(error).__name__}).") from error
    if not files:
        raise JobError(f"{MIRROR_REPO} lists no Parquet files.")
    # Until every file is there the folder is hidden, so that no one trains on part of the data.
    for file in files:
        url = hf_hub_url(MIRROR_REPO, file.path, repo_type="dataset", revision=MIRROR_REVISION, endpoint=endpoint)
        download(url, out / ".data" / Path(file.path).name, file.size, file.lfs.sha256 if file.lfs else None)
    (out / ".data").rename(out / "data")
