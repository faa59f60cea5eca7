import json
import math

import numpy as np
import pytest
from support.samples import edited, read_rows, write_wilds

import styleaugmix as sam
from styleaugmix.study.comparison_report import sensitivity_and_specificity
from styleaugmix.study.differences import PairedSet, paired_difference
from styleaugmix.training.methods import METHODS


def test_each_domain_is_left_out_and_finished_runs_are_skipped(manifest, tmp_path):
    first = sam.compare(manifest, tmp_path, methods="erm", seeds=1, steps=4)
    assert list(first.folds) == ["coral", "rose", "violet"]
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/**/*.safetensors")}
    second = sam.compare(manifest, tmp_path, methods="erm,styleaugmix", seeds=2, steps=4)
    assert len(written) == 6 and all(path.stat().st_mtime_ns == time for path, time in written.items())

    rows = [
        r
        for r in read_rows(tmp_path / "results.csv")
        if (r["method"], r["split"], r["domain"]) == ("styleaugmix", "test", "")
    ]
    by_seed = [100 * np.mean([float(r["auroc"]) for r in rows if r["seed"] == seed]) for seed in "01"]
    page = (tmp_path / "report.html").read_text()
    classes, counts = second.confusions("erm")["rose"]
    assert classes == ("normal", "tumour") and counts.sum(1).tolist() == [16, 16]
    assert counts.trace() / 32 == pytest.approx(
        np.mean([second.runs["rose", "erm", n].scores["test"]["accuracy"] for n in (0, 1)])
    )
    assert len(second.runs) == 12 and f"{np.mean(by_seed):.1f} ({np.std(by_seed, ddof=1):.1f})" in page
    assert (
        "styleaugmix (compact)" in page and "resamples slides" in page and "http" not in page.replace("http-equiv", "")
    )
    with pytest.raises(sam.InputError, match="steps 4, not 5"):
        sam.compare(manifest, tmp_path, methods="erm", steps=5)


def test_a_rerun_keeps_earlier_methods_and_uses_its_seed(manifest, tmp_path):
    options = {"holdout": "violet", "steps": 2}
    sam.compare(manifest, tmp_path, methods="erm", seeds=2, **options)
    result = sam.compare(manifest, tmp_path, methods="he-jitter", seeds=1, seed=7, **options)
    kept = {(row["method"], row["seed"]) for row in read_rows(tmp_path / "results.csv")}
    assert kept == {("erm", "0"), ("erm", "1"), ("he-jitter", "7")}
    assert result.first_run("he-jitter").description.settings.seed == 7
    assert "Too few seeds" in (tmp_path / "report.html").read_text()


def test_own_transforms_are_methods_and_a_changed_one_is_refused(manifest, tmp_path):
    import albumentations

    calls, options = [], {"holdout": "violet", "steps": 3, "batch_size": 4, "seeds": 1}

    def darker(image):
        calls.append(image.shape)
        return image * np.random.uniform(0.5, 1) / 255

    result = sam.compare(manifest, tmp_path, methods=["erm", darker, albumentations.HEStain()], **options)
    assert result.methods == ["erm", "darker", "HEStain"] and len(calls) >= 24 and set(calls) == {(1, 3, 32, 32)}
    assert len({run.description.checksum for run in result.runs.values()}) == 3
    again = sam.compare(manifest, tmp_path, methods={"HEStain": albumentations.HEStain(), "darker": darker}, **options)
    assert again.runs.keys() == result.runs.keys()
    with pytest.raises(sam.JobError, match="transform"):
        sam.compare(manifest, tmp_path, methods={"darker": lambda image: image // 2}, **options)
    with pytest.raises(sam.InputError, match="1x3xHxW"):
        sam.compare(manifest, tmp_path, methods={"smaller": lambda image: image[..., :9]}, **options)
    with pytest.raises(sam.InputError, match="cannot be called 'erm'"):
        sam.compare(manifest, tmp_path, methods={"erm": darker}, **options)


def test_sensitivity_and_specificity():
    confusion = np.array([[8, 2, 0], [1, 3, 0], [0, 0, 0]])
    assert sensitivity_and_specificity(confusion) == [("80.0", "75.0"), ("75.0", "80.0"), ("n/a", "100.0")]


def test_tuning_gives_each_method_the_same_trials_and_chooses_on_validation(manifest, tmp_path):
    result = sam.compare(manifest, tmp_path, methods=["erm", "he-jitter"], holdout="violet", seeds=1, steps=8, tune=3)
    rates = []
    for method in result.methods:
        trials = [json.loads(path.read_text()) for path in sorted(tmp_path.glob(f"runs/*/{method}/trial-*/run.json"))]
        rates.append([trial["settings"]["learning_rate"] for trial in trials])
        best = max(trials, key=lambda trial: trial["validation_score"])["settings"]
        chosen = result.first_run(method).description.settings
        assert (chosen.learning_rate, chosen.strength) == (best["learning_rate"], best["strength"])
    assert rates[0] == rates[1] and len(set(rates[0])) == 3


def test_the_wilds_protocol_runs_every_method_and_writes_the_evaluators_files(tmp_path):
    official, _ = write_wilds(tmp_path)
    options = {"steps": 3, "batch_size": 4, "translator_steps": 2, "backbone": "small-cnn"}
    result = sam.compare(official, tmp_path / "out", protocol="wilds", methods=list(METHODS), seeds=1, **options)
    for method in METHODS:
        for split, count in (("id_val", 12), ("val", 16), ("test", 16)):
            lines = (
                (tmp_path / "out" / "wilds" / method / f"camelyon17_split:{split}_seed:0_epoch:best_pred.csv")
                .read_text()
                .split()
            )
            accuracy = np.mean([int(line) == n % 2 for n, line in enumerate(lines)])
            assert len(lines) == count and accuracy == pytest.approx(result.first_run(method).scores[split]["accuracy"])
    assert sam.Translator.load(tmp_path / "out/runs/fixed-split/styleaugmix-source/translator").description.domains == (
        "0",
        "3",
        "4",
    )


def test_names_stay_text_and_fish_says_why_it_is_left_out(manifest, tmp_path):
    script, formula = "<script>$x^$</script>", "=HYPERLINK(1)"

    def edit(rows):
        del rows[:32]
        for row in rows:
            row.update(hospital=script if row["hospital"] == "coral" else formula, label="@" + row["label"])

    result = sam.compare(
        data := edited(manifest, tmp_path, edit), tmp_path / "out", methods="fish,erm", seeds=1, steps=2
    )
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "FISH needs at least two" in page
    assert {row["holdout"] for row in read_rows(tmp_path / "out" / "results.csv")} == {script, f"'{formula}"}
    sam.predict(result.first_run("erm").folder, data, tmp_path / "predictions.csv")
    assert {row["label"] for row in read_rows(tmp_path / "predictions.csv")} == {"'@normal", "'@tumour"}


def test_runs_on_a_dask_cluster_equal_local_ones(manifest, tmp_path):
    from distributed import LocalCluster

    options = {"methods": "styleaugmix", "holdout": "violet", "seeds": 2, "steps": 5}
    sam.compare(manifest, tmp_path / "local", **options)
    with LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        sam.compare(manifest, tmp_path / "dask", scheduler=cluster.scheduler_address, **options)
    assert (tmp_path / "dask" / "results.csv").read_text() == (tmp_path / "local" / "results.csv").read_text()


def test_intervals_match_the_textbook_and_widen_by_slide():
    labels, gains = np.arange(1000) % 2, np.repeat([1.0, 0, 0, 0, 0], 200)[None]
    by_image = paired_difference([PairedSet(labels, gains)])
    assert by_image.mean == pytest.approx(0.2) and not by_image.within_noise
    assert by_image.margin == pytest.approx(1.96 * math.sqrt(0.2 * 0.8 / 1000), rel=0.1)
    by_slide = paired_difference([PairedSet(labels, gains, np.arange(1000) // 200)])
    assert by_slide.margin == pytest.approx(2.776 * 0.2, rel=0.1) and by_slide.within_noise
    by_seed = paired_difference([PairedSet(labels, np.array([[1.0], [0], [0]]).repeat(1000, 1))])
    assert by_seed.margin == pytest.approx(4.303 / 3, rel=0.01)
