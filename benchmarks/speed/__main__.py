"""Times styleaugmix beside its peers in one run, on the CPU and on CUDA where present.

    python benchmarks/speed DATA [PART...]

DATA holds pcam/ and stains-open/. Run it on an otherwise idle machine.
"""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

os.environ |= {"NO_ALBUMENTATIONS_UPDATE": "1", "ORT_DISABLE_TELEMETRY": "1"}
sys.path.append(str(Path(__file__).parents[2] / "tests"))  # for the generated slides and the loopback server

PARTS = {
    "restain": "augmenting", "pipelines": "augmenting", "views": "augmenting",
    "gpu": "augmenting", "method": "augmenting", "normalise": "augmenting", "embed": "embedding",
    "train": "training", "paper": "training", "wilds": "training",
    "start": "commands", "table": "commands", "commands": "commands",
    "tile": "slides", "remote": "slides", "slide": "slides",
    "predict": "slides", "predict_encoder": "slides", "heat_map": "slides",
}  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in arguments.parts or PARTS:
        print(f"\n## {part}")
        with tempfile.TemporaryDirectory() as scratch:
            getattr(importlib.import_module(PARTS[part]), part)(arguments.data.absolute(), Path(scratch))
