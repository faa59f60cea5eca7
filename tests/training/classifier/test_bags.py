import json
import shutil

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.encoders import write_tiny_vit
from support.features import STEP, WIDTH, bag, write_bags, write_clam, write_stamp, write_trident
from support.pyramids import tissue, write_slide
from support.samples import read_rows, write_rows

import styleaugmix as sam
from styleaugmix.models.heads import AttentionHead

QUICK = {"holdout": "violet", "steps": 60, "learning_rate": 0.005}


@pytest.fixture(scope="module")
def trident(tmp_path_factory):
    """Features, their labels, and a run on them."""
    folder = tmp_path_factory.mktemp("bags") / "features"
    labels = write_bags(folder)
    return folder, labels, sam.train_classifier(folder, folder.parent / "run", labels=labels, **QUICK)


@pytest.fixture
def own(trident, tmp_path):
    """A copy to change, and the rows of its labels."""
    return shutil.copytree(trident[0], tmp_path / "features"), read_rows(trident[1])


def understood(folder, rows, **options):
    labels = write_rows(folder.parent / "labels.csv", rows)
    return sam.train_classifier(folder, "", labels=labels, holdout="violet", dry_run=True, **options)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4))
def test_each_bag_of_a_batch_follows_the_papers_equations(sizes):
    head, bags = AttentionHead(WIDTH, 3).eval(), [torch.randn(size, WIDTH) for size in sizes]
    (v, u), (v_bias, u_bias) = head.gates.weight.chunk(2), head.gates.bias.chunk(2)
    for features, logits in zip(bags, head(bags)[0], strict=True):
        h = head.tiles(features)
        weights = ((torch.tanh(h @ v.T + v_bias) * torch.sigmoid(h @ u.T + u_bias)) @ head.attention.weight[0]).exp()
        assert torch.allclose(head.answer(weights @ h / weights.sum()), logits, atol=1e-5)


@pytest.mark.parametrize(
    ("write", "place", "spacing"),
    [(write_trident, "20x_256px_0px_overlap/features_uni_v1", {}), (write_clam, "h5_files", {}),
     (write_stamp, "ctranspath-1a2b3c4d", {"source_mpp": 0.5})],
)  # fmt: skip
def test_other_tools_features_train_a_model_that_attends_to_the_tumour(write, place, spacing, tmp_path):
    labels = write_bags(tmp_path / "job" / place, write)
    run = sam.train_classifier(tmp_path / "job", tmp_path / "run", labels=labels, **QUICK)
    assert run.scores["test"]["balanced_accuracy"] >= 0.95 and run.description.settings.method == "erm"

    slides = sam.predict(run.folder, tmp_path / "job", out := tmp_path / "out", labels=labels, **spacing).to_pylist()
    unseen = [row for row in slides if row["domain"] == "violet"]
    assert np.allclose([row["score_tumour"] for row in unseen], run.probabilities["test"][:, 1], atol=1e-5)
    assert {row["trained_on"] for row in unseen} == {""} and "slide" in {row["trained_on"] for row in slides}
    assert len(read_rows(out / "slides.csv")) == 60

    tiles = [row for row in read_rows(out / "tiles.csv") if row["slide"] == "s1.svs"]
    attention = np.array([float(row["attention"]) for row in tiles])
    assert attention.sum() == pytest.approx(1, abs=1e-4) and attention[:3].mean() > 2 * attention[3:].mean()
    assert (tiles[6]["x"], tiles[6]["y"]) == (str(STEP), str(STEP))
    shapes = json.loads((out / "geojson" / "s1.geojson").read_text())["features"]
    assert shapes[6]["geometry"]["coordinates"][0][2] == [2 * STEP, 2 * STEP]
    red, _, blue = Image.open(out / "heat-maps" / "s1.png").getpixel((20, 20))
    assert red > blue + 50


def test_copies_teach_it_to_ignore_a_stain_that_gives_the_label_away(tmp_path):
    def stained(features, amount):
        return features + amount * np.eye(WIDTH)[4:].sum(0)

    labels = write_bags(folder := tmp_path / "features", count=48)
    for n in range(48):
        rng, features = np.random.default_rng(n), bag(n, n % 2)
        write_trident(folder / f"s{n}.h5", stained(features, 2 if n % 2 != (n % 3 == 1) else -2))
        with h5py.File(folder / f"s{n}.h5", "r+") as file:
            file["restained"] = [stained(features, rng.uniform(-3, 3)) for _ in range(3)]
    result = sam.compare(folder, tmp_path / "out", labels=labels, seeds=1, **QUICK)
    assert result.methods == ["erm", "styleaugmix"] and result.first_run("styleaugmix").description.settings.consistency
    assert result.by_seed("erm", "test") < 0.5 and result.by_seed("styleaugmix", "test") > 0.85
    assert "means slides from" in (tmp_path / "out" / "report.html").read_text()


def test_a_comparison_says_why_it_left_a_method_out(trident, tmp_path):
    result = sam.compare(trident[0], tmp_path, labels=trident[1], methods="erm,styleaugmix,he-jitter", seeds=1, steps=2)
    assert list(result.folds) == ["plum", "rose", "violet"] and result.methods == ["erm"]
    assert "--copies" in result.skipped["styleaugmix"] and "needs images" in result.skipped["he-jitter"]


def test_what_is_left_out_is_named(own):
    folder, rows = own
    (folder / "s0.h5").unlink()
    write_trident(folder / "s2.h5", np.zeros((0, WIDTH)))
    rows[3]["label"] = ""
    summary = understood(folder, rows[:-1] + rows[:9])
    assert sum(summary.counts.values()) == 56
    for line in ("no features (2): s0.svs, s2.svs.", "no label (2): s3.svs, s59."):
        assert line in str(summary)


def test_each_file_gets_its_own_slides_label_where_hospitals_reuse_names(trident, tmp_path):
    rows = [("1", "a", "a/1"), ("1", "b", "b/1"), ("2", "a", "2-a"), ("2", "b", "2-b"), ("3", "a", "3")]
    for seed, file in enumerate([*(row[2] for row in rows), "3-a"]):
        (path := tmp_path / f"{file}.h5").parent.mkdir(exist_ok=True)
        write_trident(path, bag(seed, 0, tiles=10 + seed))
    labels = write_rows(tmp_path / "labels.csv", [{"slide": s, "hospital": h, "label": file} for s, h, file in rows])
    result = sam.predict(trident[2].folder, tmp_path, labels=labels).to_pydict()
    assert (result["label"], result["tiles"]) == (["a/1", "b/1", "2-a", "2-b", "3", ""], [10, 11, 12, 13, 14, 15])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: write_trident(path, bag(99, 0), encoder="virchow"), "differ in the encoder"),
        (lambda path: write_trident(path, bag(99, 0)[:, :5]), "differ in the encoder"),
        (lambda path: write_clam(path, bag(99, 0)), "differ in the encoder"),
        (lambda path: write_trident(path, bag(99, 0), magnification=10), "tiles' extent"),
        (lambda path: write_trident(path, bag(99, 0) * np.nan), "NaN"),
        (lambda path: write_trident(path, bag(99, 0)[0]), "for each tile"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "damaged"),
        # s1 is held out, and these are its tiles in another order, and some of them.
        (lambda path: write_trident(path, bag(1, 1, 21)[::-1]), "both train and test"),
        (lambda path: write_trident(path, np.vstack([bag(1, 1, 21)[:10], bag(99, 0)])), "both train and test"),
    ],
)
def test_a_file_that_does_not_belong_is_refused_by_name(own, write, message):
    write(own[0] / "s3.h5")
    with pytest.raises(sam.InputError, match=message) as refusal:
        understood(*own)
    assert "s3.h5" in str(refusal.value)


def test_a_slide_or_patient_on_both_sides_is_refused(own):
    folder, rows = own
    with pytest.raises(sam.InputError, match="two rows mean"):
        understood(folder, [*rows, rows[0] | {"hospital": "violet"}])
    with pytest.raises(sam.InputError, match="two values for its label"):
        understood(folder, [*rows, rows[0] | {"label": "tumour"}])
    with pytest.raises(sam.InputError, match="patient '0' is in both"):
        understood(folder, [row | {"patient": n // 2} for n, row in enumerate(rows)])
    for n in (0, 1):
        rows[n]["slide"] = f"TCGA-05-4244-01Z-00-DX{n}"
        (folder / f"s{n}.h5").rename(folder / f"{rows[n]['slide']}.d4ff32cd-38cf-40ea-8213-45c2b100ac0{n}.h5")
    with pytest.raises(sam.InputError, match="patient 'TCGA-05-4244' is in both"):
        understood(folder, rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"backbone": "resnet18"}, "--backbone is for images"), ({"protocol": "wilds"}, "--protocol is for images"),
     ({"method": "styleaugmix"}, "embed --copies"), ({"labels": None}, "Give --labels")],
)  # fmt: skip
def test_settings_that_features_cannot_follow_are_refused(trident, options, message):
    with pytest.raises(sam.InputError, match=message):
        sam.train_classifier(trident[0], "", dry_run=True, **{"labels": trident[1]} | options)


def test_a_rerun_repeats_and_changed_features_are_refused(trident, own, tmp_path):
    again = sam.train_classifier(own[0], tmp_path / "run", labels=trident[1], **QUICK)
    assert again.description.checksum == trident[2].description.checksum
    with h5py.File(own[0] / "s0.h5", "r+") as file:
        file["restained"] = [bag(99, 0)]
    with pytest.raises(sam.InputError, match="different data"):
        sam.train_classifier(own[0], tmp_path / "run", labels=trident[1], method="erm", **QUICK)


def test_a_run_refuses_what_it_cannot_score(trident, run, manifest, tmp_path):
    folder, _, on_bags = trident
    write_trident(other := tmp_path / "other.h5", bag(0, 0), encoder="virchow")
    for data in (other, manifest):
        with pytest.raises(sam.InputError, match="Make 12 features of uni_v1, from tiles of 128 µm"):
            sam.predict(on_bags.folder, data)
    with pytest.raises(sam.InputError, match="trained on images"):
        sam.predict(run.folder, folder)
    with pytest.raises(sam.InputError, match="cannot be exported"):
        sam.export_onnx(on_bags.folder, tmp_path / "run.onnx")
    with pytest.raises(sam.InputError, match="slide-level model"):
        sam.Classifier.load(on_bags.folder)(torch.rand(2, 3, 32, 32))


def test_a_run_embeds_new_slides_as_its_own_were(tmp_path):
    (slides := tmp_path / "slides").mkdir()
    for n in range(8):
        write_slide(slides / f"{n}.svs", np.roll(tissue(128), 9 * n, 0), mpp=0.5)
    labels = write_rows(tmp_path / "labels.csv", [{"slide": n, "label": n % 2} for n in range(8)])
    encoder = write_tiny_vit(tmp_path / "tiny")
    sam.embed(encoder, slides, tmp_path / "features", size=24, mpp=1, pooling="cls+mean", copies=1)
    run = sam.train_classifier(tmp_path / "features", tmp_path / "run", labels=labels, steps=10)
    assert run.description.settings.method == "styleaugmix"

    (slides / "bad.svs").write_bytes(b"not a slide")
    assert sam.predict(run.folder, slides, tmp_path / "out") == sam.predict(run.folder, tmp_path / "features")
    assert list(json.loads((tmp_path / "out" / "predictions.json").read_text())["failures"]) == ["bad"]
    shutil.rmtree(encoder)
    with pytest.raises(sam.InputError, match=r"embed \S*tiny\S* SLIDES --size 24 --mpp 1.0 --input-size 32 --pool"):
        sam.predict(run.folder, slides, tmp_path / "other")
