import hashlib
import io
import shutil
import tarfile

import pytest
from support.samples import write_wilds
from support.server import FAULTS, Server

import styleaugmix as sam
from styleaugmix.data.sources.wilds import FOLDER
from styleaugmix.datasets.camelyon17 import MIRROR_REPO, MIRROR_REVISION, fetch_camelyon17


@pytest.fixture
def archive(tmp_path):
    with tarfile.open(tmp_path / "archive", "w:gz") as tar:
        tar.add(write_wilds(tmp_path)[0], ".")
    return tmp_path / "archive"


def fetch(archive, out, size=None, **faults):
    with Server({"/blob": archive}, **faults) as server:
        fetch_camelyon17(out, url=f"{server.url}/blob", size=size or archive.stat().st_size)
    return server


def test_the_archive_arrives_through_a_bad_connection(archive, tmp_path):
    fetch(archive, tmp_path / "out", faults=FAULTS, fault_rate=0.8)
    assert len(sam.read_table(tmp_path / "out")) == 80


def test_a_stopped_download_resumes(archive, tmp_path):
    with pytest.raises(sam.JobError, match="--source mirror"):
        fetch(archive, tmp_path / "out", faults=["500"], fault_rate=1)
    (tmp_path / "out" / ".archive.tar.gz.part").write_bytes(archive.read_bytes()[:1000])
    assert fetch(archive, tmp_path / "out").requests == [("/blob", f"bytes=1000-{2 * archive.stat().st_size}")]
    assert fetch(archive, tmp_path / "out").requests == []
    shutil.rmtree(tmp_path / "out" / FOLDER)
    shutil.copy(archive, tmp_path / "out" / ".archive.tar.gz.part")
    assert fetch(archive, tmp_path / "out").sent == 0 and len(sam.read_table(tmp_path / "out")) == 80


@pytest.mark.parametrize("like", ["codalab-folder", "codalab-file"])
@pytest.mark.parametrize("share", [0.97, 1.03])
def test_codalab_gives_the_archive_whatever_its_exact_size_and_after_a_cut(archive, tmp_path, like, share):
    size = round(share * archive.stat().st_size)
    with pytest.raises(sam.JobError):
        fetch(archive, tmp_path / "out", size, like=like, faults=["cut"], fault_rate=1)
    (tmp_path / "out" / ".archive.tar.gz.part").write_bytes(b"from a stream that was packed differently")
    fetch(archive, tmp_path / "out", size, like=like)
    assert len(sam.read_table(tmp_path / "out")) == 80


def test_a_stub_is_called_one(archive, tmp_path):
    with pytest.raises(sam.JobError, match=r"10,658,709,504 are expected.*stub.*--source mirror"):
        fetch(archive, tmp_path / "out", size=10_658_709_504)


@pytest.mark.parametrize("fault", ["escape", "link", "checksum"])
def test_an_unsafe_or_damaged_archive_leaves_nothing(archive, tmp_path, fault):
    if fault == "checksum":
        archive.write_bytes(archive.read_bytes()[:-8] + bytes(8))
    else:
        member = tarfile.TarInfo("../../escaped" if fault == "escape" else "link")
        member.type, member.linkname = (tarfile.REGTYPE, "") if fault == "escape" else (tarfile.SYMTYPE, "..")
        with tarfile.open(archive, "w:gz") as tar:
            tar.addfile(member, io.BytesIO())
    with pytest.raises(sam.JobError, match="damaged or unsafe"):
        fetch(archive, tmp_path / "out")
    assert not (tmp_path / "escaped").exists()
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {"job.json", ".lock"}


def test_the_mirror_is_checked_against_its_listing(tmp_path):
    shards = sorted(write_wilds(tmp_path)[1].glob("data/*"))
    files = {f"/datasets/{MIRROR_REPO}/resolve/{MIRROR_REVISION}/data/{shard.name}": shard for shard in shards}
    files[f"/api/datasets/{MIRROR_REPO}/tree/{MIRROR_REVISION}/data"] = [
        {"type": "file", "path": f"data/{shard.name}", "oid": "0", "size": (size := shard.stat().st_size)}
        | {"lfs": {"oid": hashlib.sha256(shard.read_bytes()).hexdigest(), "size": size, "pointerSize": 1}}
        for shard in shards
    ]
    intact = shards[1].read_bytes()
    with Server(files) as server:
        shards[1].write_bytes(intact[::-1])
        with pytest.raises(sam.JobError, match="wrong checksum"):
            fetch_camelyon17(tmp_path / "out", "mirror", server.url)
        with pytest.raises(sam.InputError):
            sam.read_table(tmp_path / "out")
        shards[1].write_bytes(intact)
        fetch_camelyon17(tmp_path / "out", "mirror", server.url)
    assert len(sam.read_table(tmp_path / "out")) == 80
