"""What an audit returns. Rates and scores are in 0 to 1."""

from dataclasses import dataclass

from ...models.encoders.measures import FeatureMeasures


@dataclass(frozen=True)
class StyleResult:
    """A classifier in one style. Its scores are None where the data has no labels.

    Args:
        name: The style's name in the translator.
        flip_rate: The share of images whose answer it changed.
        accuracy: The share of right answers.
        balanced_accuracy: The mean recall of the classes.
        look: How the style changes these images, in words.
    """

    name: str
    flip_rate: float
    accuracy: float | None
    balanced_accuracy: float | None
    look: str


@dataclass(frozen=True)
class ClassResult:
    """How well a classifier finds one class.

    Args:
        name: The class.
        images: How many images have that label.
        recall: The share of them that it gets right as scanned.
        restained_recall: The same over all styles.
        worst_recall: The same in the style that is worst for this class.
    """

    name: str
    images: int
    recall: float
    restained_recall: float
    worst_recall: float


@dataclass(frozen=True)
class Audit:
    """The audit of a classifier. Its scores are None where the data has no labels.

    Args:
        images: How many images were restained.
        flip_rate: The share of restained copies whose answer differs from the original's.
        images_flipped: The share of images whose answer changed in at least one style.
        accuracy: As scanned. It can rise while a model falls back on the commonest class.
        restained_accuracy: Over all styles.
        styles: Worst first.
        balanced_accuracy: The mean recall of the classes, as scanned.
        restained_balanced_accuracy: Over all styles.
        classes: Each class that the data has.
        verdict: The outcome in one sentence.
    """

    images: int
    flip_rate: float
    images_flipped: float
    accuracy: float | None
    restained_accuracy: float | None
    styles: list[StyleResult]
    balanced_accuracy: float | None
    restained_balanced_accuracy: float | None
    classes: list[ClassResult]
    verdict: str

    @property
    def most_affected_class(self) -> ClassResult | None:
        """The class whose recall falls most under restaining, if the data has labels."""
        return max(self.classes, key=lambda each: each.recall - each.restained_recall, default=None)


@dataclass(frozen=True)
class EncoderStyleResult:
    """An encoder in one style.

    Args:
        name: The style's name in the translator.
        feature_shift: As in `FeatureMeasures`, like the next two.
        cosine: Between a tile's features and its twin's.
        twin_found: The share of tiles that find their twin.
        look: How the style changes these images, in words.
    """

    name: str
    feature_shift: float
    cosine: float
    twin_found: float
    look: str


@dataclass(frozen=True, kw_only=True)
class EncoderAudit(FeatureMeasures):
    """The audit of an encoder: its measures over all styles, and each style's.

    `FeatureMeasures` defines `cosine`, `feature_shift`, `twin_found`, `spread`, `effective_rank`, `robustness_index`
    and `robustness_by_chance`.

    Args:
        images: How many images were restained.
        styles: Worst first.
        verdict: The outcome in one sentence.
    """

    images: int
    styles: list[EncoderStyleResult]
    verdict: str


@dataclass(frozen=True)
class SegmentationStyleResult:
    """A segmentation model in one style.

    Args:
        name: The style's name in the translator.
        flip_rate: The share of pixels whose class it changed.
        dice: As in `SegmentationAudit`.
        look: How the style changes these images, in words.
    """

    name: str
    flip_rate: float
    dice: float
    look: str


@dataclass(frozen=True)
class SegmentationAudit:
    """The audit of a segmentation model. It compares the model with itself, and so needs no true masks.

    Args:
        images: How many images were restained.
        flip_rate: The share of pixels whose class changed, over all styles.
        dice: The overlap of the masks as scanned and restained, averaged over styles and over the classes that the
            model draws, other than the first, which is the background.
        class_dice: That overlap for each of those classes.
        styles: Worst first.
        verdict: The outcome in one sentence.
    """

    images: int
    flip_rate: float
    dice: float
    class_dice: dict[str, float]
    styles: list[SegmentationStyleResult]
    verdict: str


AnyAudit = Audit | EncoderAudit | SegmentationAudit
