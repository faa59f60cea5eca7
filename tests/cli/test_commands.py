import subprocess
import sys

from PIL import Image
from support.commands import run_command
from support.pyramids import tissue, write_slide
from typer.testing import CliRunner

from styleaugmix.cli import app


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def loaded_modules(program):
    return set(
        subprocess.check_output(
            [sys.executable, "-c", f"{program}; import sys; print(*sys.modules)"], text=True
        ).split()
    )


def test_the_command_line_and_tiling_start_without_pytorch():
    assert not {"torch", "numpy", "pyarrow"} & loaded_modules("import styleaugmix.cli")
    assert "torch" not in loaded_modules("import styleaugmix.pipelines.fetch_tcga")


def test_the_core_needs_no_extra():
    extras = {"openslide", "tifffile", "imagecodecs", "distributed", "albumentations", "onnx", "onnxruntime"}
    assert not extras & loaded_modules("from styleaugmix import *")


def test_the_demo_ends_with_scores_a_preview_and_a_report(tmp_path):
    output = invoke("demo", "--out", tmp_path, "--steps", 3)
    assert "synthetic" in output and "erm" in output and "styleaugmix (compact)" in output
    assert Image.open(tmp_path / "preview.png").size == (1352, 516)
    assert "synthetic" in (tmp_path / "comparison" / "report.html").read_text()


def test_each_stage_reads_what_the_one_before_wrote(manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slides = [write_slide(tmp_path / f"{name}.svs", tissue(512)[::step]) for name, step in (("a", 1), ("b", -1))]
    assert "8 tiles from 2 slides" in invoke("tile", *slides, "--tiles", 4, "--workers", 1, "--out", "tiles")
    assert "2 domains" in invoke("train-translator", "tiles", "--steps", 2, "--out", "mine")
    assert "3 domains" in invoke(
        "train-translator", manifest, "--domain-column", "hospital", "--steps", 1, "--out", "sites"
    )
    invoke("preview", "tiles", "--translator", "mine", "--style", "a", "--out", "sheet.png")
    invoke("restain", "sheet.png", "--translator", "mine", "--like", slides[0], "--out", "restained.jpg")
    assert Image.open("restained.jpg").size == Image.open("sheet.png").size
    invoke(
        "train", manifest, "--holdout", "violet", "--translator", "mine", "--steps", 2, "--no-two-views", "--out", "run"
    )
    assert "violet" in invoke("train", manifest, "--dry-run")
    assert "violet" in invoke("predict", "run", manifest, "--views", 1)
    assert "Restaining changed" in invoke("audit", "run", manifest, "--styles", 2, "--out", "audit")


def test_bad_input_gets_one_line_and_a_failing_exit_code(tmp_path):
    result = run_command("predict", tmp_path, tmp_path)
    assert result.returncode == 1 and result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1
    slides = [write_slide(tmp_path / f"{name}.svs", tissue(256), mpp) for name, mpp in (("good", 1), ("bad", None))]
    result = run_command("tile", *slides, "--workers", 1, "--out", tmp_path / "tiles")
    assert result.returncode == 1 and "bad: It states no spacing" in result.stderr and "from 1 slides" in result.stdout
