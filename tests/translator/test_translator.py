import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from support.server import Server

import styleaugmix as sam
from styleaugmix.training.translator.quality import structure_score
from styleaugmix.translator.locations import DEFAULT_FOLDER


def test_the_shipped_translator_is_small_and_describes_itself(translator):
    description = translator.description
    assert sum(file.stat().st_size for file in DEFAULT_FOLDER.iterdir()) < 2_000_000
    assert (description.architecture.preset, description.mpp) == ("compact", 1.0)
    assert len(description.domains) > 300
    assert not {"radboud", "utrecht"} & set(description.learned_from["domain"])


def test_structure_survives(translator, batch):
    assert structure_score(batch, translator(batch, translator.sample_styles(8))) > 0.95
    assert structure_score(batch, batch // 2 + 30) == pytest.approx(1, abs=0.01)
    assert abs(structure_score(batch, batch.flip(0))) < 0.1


def test_a_pixel_reaches_only_its_neighbours(translator, batch):
    changed = batch.clone()
    changed[:, :, 40, 40] = 0
    style, source = translator.sample_styles(1), translator.source_of(batch)
    moved = (translator(batch, style, source=source) != translator(changed, style, source=source)).any(1).any(0)
    assert moved[40, 40] and (moved.nonzero() - 40).abs().max() <= 1


@pytest.mark.parametrize("shape", [(1, 1), (97, 131), (300, 7), (9, 5000)])
def test_the_fused_kernel_agrees_with_pytorch(translator, shape):
    images, styles = torch.rand(2, 3, *shape), translator.sample_styles(2)
    with_gradient = translator(images.clone().requires_grad_(), styles)
    assert with_gradient.requires_grad
    for layout in (torch.contiguous_format, torch.channels_last):
        assert torch.allclose(translator(images.contiguous(memory_format=layout), styles), with_gradient, atol=2e-5)


@pytest.mark.parametrize("shape", [(1, 1), (96, 96), (97, 131)])
def test_a_paper_translator_keeps_any_size(paper_folder, shape):
    assert sam.Restain(paper_folder)(np.full((2, *shape, 3), 180, np.uint8)).shape == (2, *shape, 3)


def test_named_styles_differ_as_their_domains_do(paper_folder):
    paper = sam.Translator.load(paper_folder)
    first, second = map(paper.style_named, paper.description.domains[:2])
    assert (first - second).std() > 0.1 * paper.sample_styles(64).std()


def test_styles_belong_to_their_translator(translator, paper_folder, patches, tmp_path):
    paper = sam.Translator.load(paper_folder)
    assert (paper.style_of(patches[0]).shape, paper.style_of(patches).shape) == ((64,), (8, 64))
    translator.save_styles(styles := translator.sample_styles(3), tmp_path / "styles.json")
    assert torch.equal(translator.load_styles(tmp_path / "styles.json"), styles)
    with pytest.raises(sam.InputError, match="another translator"):
        paper.load_styles(tmp_path / "styles.json")
    with pytest.raises(sam.InputError, match=r"shape \(64,\)"):
        paper(patches[:3], styles)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda about: about.update(version=2), "Upgrade"),
        (lambda about: about.update(format="run"), "not in the translator format"),
        (lambda about: about["architecture"].update(width=1e6), "width"),
        (lambda about: about["architecture"].update(width=2), "do not fit"),
        (lambda about: about.update(checksum="0"), "checksum"),
        (lambda about: about.pop("domains"), "domains"),
    ],
)
def test_a_newer_or_damaged_description_is_refused(tmp_path, edit, cause):
    folder = shutil.copytree(DEFAULT_FOLDER, tmp_path / "copy")
    edit(about := json.loads((folder / "translator.json").read_text()))
    (folder / "translator.json").write_text(json.dumps(about))
    with pytest.raises(sam.InputError, match=cause):
        sam.Translator.load(folder)


@pytest.mark.parametrize("name", ["translator.json", "translator.safetensors"])
def test_a_truncated_file_is_refused(tmp_path, name):
    folder = shutil.copytree(DEFAULT_FOLDER, tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes()[:3000])
    with pytest.raises(sam.InputError, match="damaged"):
        sam.Translator.load(folder)


def test_a_repo_id_loads_from_a_hub(paper_folder, tmp_path):
    commit = "a" * 40
    files = {
        f"/lab/stains/resolve/main/{(name := 'translator.json')}": paper_folder / name,
        f"/lab/stains/resolve/{commit}/{(name := 'translator.safetensors')}": paper_folder / name,
    }

    class Tag:
        def __str__(self):
            return f'"{len(server.requests):040x}"'

    with Server(files, headers={"X-Repo-Commit": commit, "ETag": Tag()}) as server:
        hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        program = "import styleaugmix as sam; print(sam.Translator.load('lab/stains').description.checksum)"
        printed = subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | hub, cwd=tmp_path, text=True
        )
    assert printed.strip() == sam.Translator.load(paper_folder).description.checksum
