"""The Python in the README, the docs and the docstrings runs as written."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def python_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(python_in, PAGES)), ids=lambda page: page.stem)
def test_the_code_of_a_page_runs(page, manifest, patches, tmp_path, monkeypatch):
    if "dinov2-small" in python_in(page):
        from huggingface_hub import hf_hub_download

        try:
            hf_hub_download("facebook/dinov2-small", "config.json")
        except Exception as error:
            pytest.skip(f"facebook/dinov2-small cannot be downloaded ({type(error).__name__})")
    shutil.copytree(manifest.parent / "images" / "rose", tmp_path / "patches")
    monkeypatch.chdir(tmp_path)
    names = {"image": Image.fromarray(patches[0])}
    exec(python_in(page), names)
    assert "trainer" not in names or names["trainer"].global_step > 0
    assert "loss" not in names or names["loss"].isfinite()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


WITH_EXAMPLES = [path for path in sorted(ROOT.glob("src/**/*.py")) if ">>> " in path.read_text()]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstring_examples(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
