"""The whole path on a synthetic sample, with no download."""

from pathlib import Path

import numpy as np

from ..data.sheets import save_sheet
from ..data.sources.reading import read_table
from ..datasets.synthetic import UNSEEN_HOSPITAL, write_sample
from ..pipelines.preview import preview_sheet
from ..runtime.folder import claim
from ..training.methods import ERM, STYLEAUGMIX
from ..translator.translator import Translator
from ..translator.variety import varied_styles
from .comparison import compare
from .results import Comparison

NOTE = "The data is synthetic, from three simulated hospitals. It shows how the method works, not how well."


def run_demo(out: Path, steps: int, device: str | None = None) -> Comparison:
    with claim(out, "demo", {"steps": steps}):
        if not (sample := out / "sample.parquet").exists():
            write_sample(sample)
        table, translator = read_table(sample), Translator.load()
        shown = table[np.array([1, len(table) // 2, len(table) - 1])]
        images, hospitals = list(map(shown.image, range(len(shown)))), shown.columns["domain"].texts()
        save_sheet(preview_sheet(translator, images, varied_styles(translator, 6), hospitals), out / "preview.png")
        methods = [ERM.name, STYLEAUGMIX.name]
        return compare(
            table,
            out / "comparison",
            methods=methods,
            seeds=3,
            device=device,
            holdout=UNSEEN_HOSPITAL,
            steps=steps,
            note=NOTE,
        )
