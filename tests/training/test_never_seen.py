"""No result calls data unseen that a tuned encoder or a translator learned from."""

import pytest
from support.encoders import write_tiny_vit
from support.samples import edited

import styleaugmix as sam


@pytest.fixture(scope="module")
def models(manifest, paper_folder, tmp_path_factory):
    """For each kind of model, the options that use one which has learned from every hospital but violet."""
    folder = tmp_path_factory.mktemp("models")
    tiny = write_tiny_vit(folder / "tiny")
    sam.tune_encoder(tiny, manifest, folder / "tuned", holdout="violet", steps=1)
    return {"encoder": (folder / "tuned", None), "translator": (tiny, paper_folder)}


def renamed(*columns):
    def edit(rows):
        for row in rows:
            row |= {column: row[column].replace("rose", "new") for column in columns}

    return edit


LEAKS = [
    ((), "rose", "held-out domain 'rose'"),
    (("hospital", "slide"), "new", "held-out images|images of the held-out slide"),
]


@pytest.mark.parametrize("what", ["encoder", "translator"])
@pytest.mark.parametrize(("columns", "holdout", "message"), LEAKS)
def test_training_on_images_refuses_it(models, manifest, tmp_path, what, columns, holdout, message):
    data, (encoder, translator) = edited(manifest, tmp_path, renamed(*columns)), models[what]
    options = {"backbone": encoder, "translator": translator, "adapt": "head"}
    sam.train_classifier(data, "", holdout="violet", dry_run=True, **options)
    with pytest.raises(sam.InputError, match=f"The {what} learned from .*({message})"):
        sam.train_classifier(data, tmp_path / "run", holdout=holdout, **options)
    with pytest.raises(sam.InputError, match=f"The {what} learned from"):
        sam.compare(data, tmp_path / "run", methods="styleaugmix", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("what", ["encoder", "translator"])
@pytest.mark.parametrize(("columns", "holdout", "message"), LEAKS)
def test_training_on_their_features_refuses_it(models, manifest, tmp_path, what, columns, holdout, message):
    def label_slides(rows):
        renamed(*columns)(rows)
        for n, row in enumerate(rows):
            row["label"] = n // 8 % 2

    data, (encoder, translator) = edited(manifest, tmp_path, label_slides), models[what]
    sam.embed(encoder, data, features := tmp_path / "features", translator=translator, copies=1)
    sam.train_classifier(features, "", labels=data, holdout="violet", dry_run=True)
    with pytest.raises(sam.InputError, match=f"The {what} learned from .*({message})"):
        sam.train_classifier(features, tmp_path / "run", labels=data, holdout=holdout)
    with pytest.raises(sam.InputError, match=f"The {what} learned from"):
        sam.compare(features, tmp_path / "run", labels=data)
    if what == "translator":  # without its copies, it has no part in the model
        sam.train_classifier(features, "", labels=data, holdout=holdout, method="erm", dry_run=True)


def test_other_patches_of_a_slide_that_an_encoder_was_tuned_on_are_refused(models, manifest, tmp_path):
    def as_rose_slides(rows):
        del rows[:32]
        for row in rows:
            row["split"] = "test" if row["hospital"] == "violet" else "train"
            row["slide"] = row["slide"].replace("violet", "rose")
            del row["hospital"]

    with pytest.raises(sam.InputError, match="The encoder learned from the held-out slide"):
        sam.train_classifier(
            edited(manifest, tmp_path, as_rose_slides), "", backbone=models["encoder"][0], dry_run=True
        )


def test_the_encoder_that_a_run_adapted_remembers_the_runs_rows(models, manifest, tmp_path):
    sam.train_classifier(manifest, tmp_path, holdout="violet", backbone=models["translator"][0], adapt="all", steps=1)
    with pytest.raises(sam.InputError, match="The encoder learned from the held-out domain 'rose'"):
        sam.train_classifier(manifest, "", holdout="rose", backbone=tmp_path / "encoder", dry_run=True)


def test_an_encoder_inherits_the_images_of_the_translator_that_tuned_it(models, manifest, tmp_path):
    tiny, translator = models["translator"]
    table = sam.read_table(manifest)
    sam.tune_encoder(
        tiny, table[table.columns["domain"].equals("violet")], tmp_path / "e", translator=translator, steps=1
    )
    data = edited(manifest, tmp_path, renamed("hospital", "slide"))
    with pytest.raises(sam.InputError, match=r"The encoder learned from .* held-out images"):
        sam.train_classifier(data, "", holdout="new", backbone=tmp_path / "e", dry_run=True)
