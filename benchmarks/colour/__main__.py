"""How believable restaining is, and how exact normalising is. DATA holds `stains-tcga/` and `mitoses/`."""

import argparse
import os
import warnings
from pathlib import Path

import measures
import numpy as np
import samples
import torch
from sheets import write_sheets

import styleaugmix as sam

MARKS = {"blood": (175, 35, 45), "blue pen": (30, 65, 165), "green pen": (30, 115, 80), "black pen": (35, 35, 38)}


def show(*cells):
    print("|", " | ".join(cell if isinstance(cell, str) else f"{cell:.2f}" for cell in cells), "|", flush=True)


def random_styles(translator, sets):
    import albumentations

    usual = albumentations.Compose([albumentations.HEStain(p=1)], seed=0)
    methods = {"ours": sam.Restain(translator), "HEStain": lambda x: np.stack([usual(image=i)["image"] for i in x])}
    taken = measures.clipped, measures.new_edges, measures.tissue_change, measures.glass_change
    show("Random styles", "Clipped, %", "New edges, %", "Tissue changes by", "Glass changes by at most")
    for name, images in sets.items():
        for method, restain in methods.items():
            before = np.concatenate([images] * 3)
            after = restain(before)
            show(f"{name}, {method}", *(measure(before, after) for measure in taken))


def company(translator, sets):
    show("Tissue differs from itself alone, beside", "black", "transparent", *MARKS, "Black changes by at most")
    for name, images in sets.items():
        styles, width = translator.sample_styles(len(images)), images.shape[2]
        black = samples.padded(images, width - 1)
        alpha = samples.padded(np.full_like(images[..., :1], 255), width - 1)
        transparent = np.concatenate([np.where(alpha, black, np.uint8(99)), alpha], -1)
        marked = [
            np.concatenate([samples.marked(images, ink, 1)[:, :, : width // 3], images], 2) for ink in MARKS.values()
        ]
        alone, results = translator(images, styles), [translator(x, styles) for x in (black, transparent, *marked)]
        moved = [measures.difference(result[:, -width:, -width:, :3], alone).mean() for result in results]
        show(name, *moved, results[0][:, :, : width - 1].max())


def torchstain_method(kind):
    def normalise(image, reference):
        import torchstain

        normaliser = getattr(torchstain.normalizers, kind)(backend="numpy")
        try:
            with warnings.catch_warnings(action="ignore"):
                normaliser.fit(reference)
                result = normaliser.normalize(image)
        except (np.linalg.LinAlgError, IndexError):  # Macenko's method finds no stain in the palest images
            return image
        return result[0] if isinstance(result, tuple) else result

    return normalise


def normalising(translator, sets):
    methods = {
        "before": lambda image, reference: image,
        "ours": lambda image, reference: sam.StainNormalizer(reference, translator)(image),
        "Reinhard": torchstain_method("ReinhardNormalizer"),
        "Macenko": torchstain_method("MacenkoNormalizer"),
    }
    show("Colour distance: all pixels, tissue alone (most change of glass)", *methods, "Ours, from itself")
    for name, images in sets.items():
        ordered, others = samples.by_darkness(images), np.roll(images, len(images) // 3, 0)
        pale, dark, some = ordered[:20], ordered[-20:], others[:40]
        pairs = {
            "between slides": (images, others),
            "the 20 palest to the 20 darkest": (pale, dark),
            "the 20 darkest to the 20 palest": (dark, pale),
            "synthetic pale scans": (samples.with_density(images[:40], 0.4), some),
            "synthetic dark scans": (samples.with_density(images[:40], 1.7), some),
        }
        for title, (sources, references) in pairs.items():
            cells = [
                closeness(sources, np.stack(list(map(m, sources, references))), references) for m in methods.values()
            ]
            itself = np.stack(list(map(methods["ours"], sources, sources)))
            show(f"{name}, {title}", *cells, measures.difference(itself, sources).mean())


def closeness(sources, results, references):
    everywhere, in_tissue = np.mean(
        [
            (
                measures.colour_distance(result.reshape(-1, 3), reference.reshape(-1, 3)),
                measures.colour_distance(result[~samples.is_glass(source)], reference[~samples.is_glass(reference)]),
            )
            for source, result, reference in zip(sources, results, references, strict=True)
        ],
        0,
    )
    return f"{everywhere:.2f}, {in_tissue:.2f} ({measures.glass_change(sources, results)})"


def main():
    parts = {part.__name__: part for part in (random_styles, company, normalising)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--translator", help="Default: the shipped one.")
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    parser.add_argument("--sheets", type=Path, help="A folder for sheets of 100 random styles.")
    arguments = parser.parse_args()
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    torch.manual_seed(0)
    rng, translator = np.random.default_rng(1), sam.Translator.load(arguments.translator)
    sets = {
        "stains-tcga": samples.tcga_crops(arguments.data, rng),
        "mitoses": samples.mitosis_patches(arguments.data, rng),
    }
    for name in arguments.only:
        parts[name](translator, sets)
    for name, images in sets.items() if arguments.sheets else ():
        write_sheets(translator, images, name, arguments.sheets)


main()
