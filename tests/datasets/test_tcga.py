import hashlib
import json
import subprocess
import time

import numpy as np
import pytest
from support.commands import command_line, folder_contents, run_command
from support.pyramids import tissue, write_slide
from support.samples import shared
from support.server import FAULTS, Server

import styleaugmix as sam
from styleaugmix.datasets.settings import TcgaSample
from styleaugmix.datasets.tcga import draw_candidates
from styleaugmix.pipelines.fetch_tcga import fetch_tcga
from styleaugmix.runtime import web
from styleaugmix.slides.manifests import read_manifest
from styleaugmix.slides.settings import TilingSettings


def serve(records, slides, **options):
    """Put slides behind the records in turn, with sizes and checksums to match."""
    facts = [
        {"file_size": path.stat().st_size, "md5sum": hashlib.md5(path.read_bytes()).hexdigest()} for path in slides
    ]
    files = {f"/data/{record['file_id']}": slides[n % len(slides)] for n, record in enumerate(records)}
    return Server(files, [record | facts[n % len(slides)] for n, record in enumerate(records)], **options)


@pytest.fixture
def made_up(tmp_path):
    records = [
        {
            "file_id": f"id-{n:02}",
            "file_name": f"TCGA-{('NA', '05', '3E')[n % 3]}-{n:04}-01Z-00-DX1.uuid.svs",
            "project": ("TCGA-LUAD", "TCGA-BRCA")[n % 2],
            "experimental_strategy": "Diagnostic Slide" if n < 24 else "Tissue Slide",
            "data_format": "SVS",
        }
        for n in range(30)
    ]
    slides = [
        write_slide(tmp_path / f"{n}.svs", np.roll(tissue(512), 9 * n, 0), mpp) for n, mpp in enumerate([1, 1, None])
    ]
    with serve(records, slides, page_limit=5, like="gdc") as server:
        yield server


def test_the_sample_is_seeded_paged_and_filtered(made_up):
    def ids(seed=0, **sample):
        return [int(file.id[3:]) for file in draw_candidates(TcgaSample(5, **sample), seed, made_up.url)]

    assert sorted(ids()) == list(range(24)) and ids() == ids() != ids(1)
    assert ids(projects=["luad"]) == ids(excluded_projects=["TCGA-BRCA"]) == [n for n in ids() if n % 2 == 0]
    with pytest.raises(sam.InputError, match="TCGA-BRAC"):
        ids(excluded_projects=["TCGA-BRAC"])


def test_a_dry_run_fetches_and_writes_nothing(made_up, tmp_path):
    result = run_command(
        "fetch", "tcga", "--slides", 7, "--dry-run", "--api-url", made_up.url, "--out", tmp_path / "out"
    )
    assert "7 of 24 slides" in result.stdout and "GB" in result.stdout
    assert {path for path, _ in made_up.requests} == {"/files"} and not (tmp_path / "out").exists()


def test_a_slide_that_fails_is_replaced_and_the_manifest_repeats_the_sample(made_up, tmp_path):
    result = fetch_tcga(tmp_path / "out", TcgaSample(9), TilingSettings(tiles=4), made_up.url, workers=1)
    assert len(result.slides) == 9 and result.failures and all(name.startswith("TCGA-3E") for name in result.failures)
    assert sam.read_table(tmp_path / "out").values("domain") == ("TCGA-05", "TCGA-NA")
    sam.tile_slides(tmp_path / "out" / "manifest.txt", tmp_path / "again", tiles=4, workers=1, data_url=made_up.url)
    assert folder_contents(tmp_path / "again" / "tiles") == folder_contents(tmp_path / "out" / "tiles")


def test_a_manifest_with_the_apis_headings_is_read_and_an_outdated_id_is_explained(made_up, tmp_path):
    rows = [made_up.records[0], made_up.records[1] | {"file_id": "from-2020"}]
    lines = ["\t".join(str(row[name]) for name in ("file_id", "file_name", "file_size", "md5sum")) for row in rows]
    (tmp_path / "m.txt").write_text("\n".join(["id\tfile_name\tfile_size\tmd5sum", *lines]))
    result = sam.tile_slides(tmp_path / "m.txt", tmp_path / "out", workers=1, data_url=made_up.url)
    [cause] = result.failures.values()
    assert len(result.slides) == 1 and "Data Release 31" in cause


@pytest.mark.parametrize("healthy_requests", [0, 1, 2, 3])
def test_an_outage_at_any_point_is_called_one(tmp_path, healthy_requests):
    slide = write_slide(tmp_path / "a.svs", tissue(1024))
    (tmp_path / "m.txt").write_text(f"id\tfilename\tsize\na\ta.svs\t{slide.stat().st_size}")
    with Server({"/data/a": slide}, faults=["503"], fault_rate=1) as server:
        server.healthy_requests = healthy_requests
        failures = sam.tile_slides(tmp_path / "m.txt", tmp_path / "out", data_url=server.url).failures
    assert "HTTP 503" in failures["a"] and "truncated" not in failures["a"]
    assert len(server.requests) == healthy_requests + web.ATTEMPTS


def test_an_outage_stops_the_job(tmp_path, monkeypatch):
    monkeypatch.setattr(web, "ATTEMPTS", 1)
    (tmp_path / "m.txt").write_text("id\tfilename\tsize\n" + "".join(f"{n}\t{n}.svs\t9999\n" for n in range(99)))
    with Server({}, faults=["503"], fault_rate=1) as server:
        for slides in (tmp_path / "m.txt", [f"{server.url}/{n}.svs" for n in range(99)]):
            with pytest.raises(sam.JobError, match="25 slides in a row"):
                sam.tile_slides(slides, tmp_path / "out", workers=1, data_url=server.url)


def test_a_real_manifest_is_read():
    files = read_manifest(shared("gdc/manifest_2023-10-03_LUAD.txt"))
    assert (files[0].id, files[0].size) == ("c6e36f24-46f3-4e20-8154-970e749aa0ca", 483_720_657)


def test_real_records_through_a_faulty_server_and_a_kill_give_the_same_tiles(tmp_path):
    by_project = json.loads(shared("gdc/files_hits_by_project.json").read_text())
    records = [hit | {"project": project} for project, hits in by_project.items() for hit in hits]
    names = ["CMU-1-Small-Region.svs", "TCGA-CR-7395-01A-01-TS1.svs", "OS-1-detail.ome.tif"]
    with serve(records, [shared(f"slides/{name}") for name in names], page_limit=200) as server:
        arguments = ["fetch", "tcga", "--slides", 8, "--tiles", 8, "--workers", 1, "--api-url", server.url, "--out"]
        assert run_command(*arguments, tmp_path / "calm").returncode == 0
        server.faults, server.fault_rate = FAULTS, 0.25
        with subprocess.Popen(command_line(*arguments, tmp_path / "rough")) as process:
            while process.poll() is None and not list(tmp_path.glob("rough/tiles/TCGA*")):
                time.sleep(0.005)
            process.kill()
        assert not (tmp_path / "rough" / "tiles.json").exists()
        assert run_command(*arguments, tmp_path / "rough").returncode == 0
    assert server.injected >= set(FAULTS)
    assert folder_contents(tmp_path / "rough") == folder_contents(tmp_path / "calm")
    assert len(sam.train_translator(tmp_path / "rough", tmp_path / "translator", steps=2).description.domains) == 8
