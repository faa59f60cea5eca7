import copy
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


@pytest.mark.parametrize("shape", [(1, 1), (97, 131), (300, 7), (9, 5000), (330, 340)])
def test_the_fused_kernel_agrees_with_pytorch(translator, shape):
    images, styles = torch.rand(2, 3, *shape), translator.sample_styles(2)
    images[..., : shape[1] // 4] = images[:, :1, :, : shape[1] // 4] / 6 + 5 / 6  # glass
    with_gradient = translator(images.clone().requires_grad_(), styles)
    assert with_gradient.requires_grad
    for layout in (torch.contiguous_format, torch.channels_last):
        assert torch.allclose(translator(images.contiguous(memory_format=layout), styles), with_gradient, atol=1e-4)


def test_reassigned_weights_count_for_one_image_as_for_many(patches):
    translator, nine = sam.Translator.load(), patches[[0] * 9]
    styles = translator.sample_styles(9)
    before = translator(nine[0], styles[0])
    for weight in translator.parameters():
        weight.data = weight.data + 3
    assert np.array_equal(translator(nine[0], styles[0]), translator(nine, styles)[0])
    assert not np.array_equal(translator(nine[0], styles[0]), before)


def test_styles_follow_the_weights_of_their_domains(translator):
    only = copy.deepcopy(translator)
    only.domain_weights = torch.eye(len(only.domain_weights))[7]
    warmth = torch.stack([only.style_named(name)[2] for name in only.description.domains])
    assert abs(only.sample_styles(4000)[:, 2].mean() - warmth[7]) < 0.02 < abs(warmth.mean() - warmth[7]) / 5


@pytest.mark.parametrize(("sharpness", "wanted"), [(-1, [100, 115, 145, 160]), (1, [100, 100, 160, 160])])
def test_sharpness_softens_an_edge_and_leaves_no_halo(translator, sharpness, wanted):
    edge = np.repeat([[100, 160]] * 12, 6, 1)
    image = (edge[..., None] + (20, -16, 30)).astype(np.uint8)
    style = translator.style_of(image)
    style[-2] = sharpness
    assert np.allclose(translator(image, style)[5, 4:8] @ (0.299, 0.587, 0.114), wanted, atol=1)


def test_restaining_compiles_as_one_graph_and_needs_no_value_from_its_device(batch):
    compiled = torch.compile(sam.Restain(), fullgraph=True, backend="aot_eager")
    assert (compiled(batch).float() - batch).abs().mean() > 5
    assert sam.Restain().to("meta")(batch.to("meta")).shape == batch.shape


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
        (lambda about: about.update(version=3), "Upgrade"),
        (lambda about: about.update(format="run"), "not in the translator format"),
        (lambda about: about["architecture"].update(width=1e6), "width"),
        (lambda about: about["architecture"].update(revision=1), "do not fit"),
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
        hub["HF_HUB_ETAG_TIMEOUT"] = "10"
        program = "import styleaugmix as sam; print(sam.Translator.load('lab/stains').description.checksum)"
        printed = subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | hub, cwd=tmp_path, text=True
        )
    assert printed.strip() == sam.Translator.load(paper_folder).description.checksum
