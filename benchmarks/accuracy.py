"""Accuracy at an unseen hospital on PatchCamelyon, in both directions. It resumes, and prints Markdown.

    python benchmarks/accuracy.py DATA OUT

DATA holds pcam/ and stains-tcga/. Strengths are chosen on the other hospital's train split, and results are
scored on its val split, which nothing else reads.
"""

import argparse
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import styleaugmix as sam
from styleaugmix.runtime.executor import run_tasks
from styleaugmix.study.comparison_report import mean_and_spread
from styleaugmix.study.differences import PairedSet, paired_difference
from styleaugmix.training.classifier.planning import prepare_parts

OTHER = {"radboud": "utrecht", "utrecht": "radboud"}
STRENGTHS = {
    "he-jitter": (0.1, 0.2, 0.35),
    "he-jitter-unit": (0.2, 0.4, 0.7, 1),
    "randaugment": (2, 4, 8),
    "grayscale": (0.8, 0.9, 1),
    "colour-stats": (0.5, 0.75, 1),
    "styleaugmix": (0.5, 0.75, 1),
}
USUAL = ("he-jitter", "he-jitter-unit", "randaugment", "grayscale")
CONSISTENCIES = (4, 12)
CROP, TUNING_STEPS, SEEDS = 64, 1500, 3
RESNET = {"backbone": "resnet18.a1_in1k", "pretrained": True, "steps": 500}
RESNET_RATES = (3e-4, 1e-3, 2e-3)


@dataclass(frozen=True)
class Job:
    data: Path
    folder: Path
    hospital: str
    options: dict = field(hash=False)
    tuning: bool

    def table(self, hospital, split):
        return sam.read_table(self.data / "pcam" / f"{hospital}-{split}.parquet")


def run(job):
    """The labels and the run's answers, for each test. Tuning never reads a val split."""
    # Called for finished runs too: it refuses a folder that was made with other settings.
    sam.train_classifier(job.table(job.hospital, "train"), job.folder, crop=CROP, **job.options)
    if not (saved := job.folder.with_name(f"{job.folder.name}.json")).exists():
        tests = {"development": job.table(OTHER[job.hospital], "train")}
        if not job.tuning:
            tests |= {"own": job.table(job.hospital, "val"), "unseen": job.table(OTHER[job.hospital], "val")}
        rows = {name: sam.predict(job.folder, table).to_pydict() for name, table in tests.items()}
        if job.tuning and job.options["method"] == "styleaugmix":
            rows["views"] = sam.predict(job.folder, tests["development"], views=4).to_pydict()
        saved.write_text(json.dumps({name: [r["label"], r["prediction"]] for name, r in rows.items()}))
    return {name: np.array(pair, int) for name, pair in json.loads(saved.read_text()).items()}


def run_all(arguments, groups, tuning=False):
    """`groups` maps a name to options and seeds. Gives name -> hospital -> seed -> test -> (labels, answers)."""
    jobs = {
        Job(
            arguments.data, arguments.out / name / f"{hospital}-{seed}", hospital,
            {"seed": seed} | {key: v[hospital] if isinstance(v, dict) else v for key, v in options.items()},
            tuning,
        ): (name, hospital, seed)
        for seed in range(SEEDS)
        for name, (options, seeds) in groups.items()
        for hospital in OTHER
        if seed < seeds
    }  # fmt: skip
    results = {name: {hospital: [None] * seeds for hospital in OTHER} for name, (_, seeds) in groups.items()}
    for job, result in run_tasks(run, list(jobs), arguments.workers):
        if isinstance(result, Exception):
            raise result
        name, hospital, seed = jobs[job]
        results[name][hospital][seed] = result
    return results


def scores(result, test):
    """Balanced accuracy, by training hospital and seed."""

    def balanced(labels, answers):
        return np.mean([(answers[labels == label] == label).mean() for label in (0, 1)])

    return np.array([[balanced(*seed[test]) for seed in seeds] for seeds in result.values()])


def development_score(result):
    return 100 * scores(result, "development").mean()


def difference(first, second, test):
    sets = []
    for hospital in OTHER:
        labels = first[hospital][0][test][0]
        pairs = zip(first[hospital], second[hospital], strict=True)
        gains = [1.0 * (one[test][1] == labels) - (other[test][1] == labels) for one, other in pairs]
        sets.append(PairedSet(labels, np.array(gains)))
    return paired_difference(sets)


def points(difference):
    return f"{100 * difference.mean:+.1f} ± {100 * difference.margin:.1f}"


def tune(arguments):
    """Each method's best strength, and then its best consistency weight."""
    tried = {}

    def attempt(candidates):
        groups = {
            f"tune/{method}-{strength}-{weight}": (
                {"method": method, "strength": strength, "consistency": weight, "steps": TUNING_STEPS}, 1
            )
            for method, strength, weight in candidates
        }  # fmt: skip
        tried.update(zip(candidates, run_all(arguments, groups, tuning=True).values(), strict=True))

    def best(method):
        return max((key for key in tried if key[0] == method), key=lambda key: development_score(tried[key]))

    attempt([(method, strength, CONSISTENCIES[0]) for method, strengths in STRENGTHS.items() for strength in strengths])
    attempt([(method, best(method)[1], weight) for method in STRENGTHS for weight in CONSISTENCIES[1:]])
    for key, result in sorted(tried.items()):
        views = f", with 4 views {100 * scores(result, 'views').mean():.1f}" if key[0] == "styleaugmix" else ""
        print(f"{key}: {development_score(result):.1f}{views}{' (chosen)' * (key == best(key[0]))}")
    return {name: dict(zip(("method", "strength", "consistency"), best(name), strict=True)) for name in STRENGTHS}


def other_translators(arguments):
    tcga = arguments.out / "translators" / "tcga"
    sam.train_translator(arguments.data / "stains-tcga", tcga, licence="CC-BY-NC-4.0")
    sources = {hospital: arguments.out / "translators" / hospital for hospital in OTHER}
    for hospital, folder in sources.items():
        train = prepare_parts(sam.read_table(arguments.data / "pcam" / f"{hospital}-train.parquet"), None)["train"]
        sam.train_translator(train, folder)
    return {"styleaugmix-tcga": {"translator": tcga}, "styleaugmix-source": {"translator": sources}}


def trained_at_target(results):
    """For each direction, the answers of the best method trained at its target, laid out as a method's result."""
    best = {}
    for source, target in OTHER.items():
        own = {name: scores({target: result[target]}, "own").mean() for name, result in results.items()}
        name = max(own, key=own.get)
        print(f"Best at {target}: {name}, {100 * own[name]:.1f}")
        best[source] = [{"unseen": seed["own"]} for seed in results[name][target]]
    return best


def measure(arguments, chosen):
    # Ours runs with the product's defaults, whatever tuning preferred.
    methods = {"erm": {"method": "erm"}, **chosen, "styleaugmix": {}}
    methods |= other_translators(arguments)
    groups = {f"measure/{name}": (options, SEEDS) for name, options in methods.items()}
    results = dict(zip(methods, run_all(arguments, groups).values(), strict=True))
    best = trained_at_target(results)
    shortfalls = {name: difference(best, result, "unseen") for name, result in results.items()}
    print(f"\nTrained at the target hospital: {100 * scores(best, 'unseen').mean():.1f}\n")
    print("| Method | Own hospital | Unseen | To Utrecht | To Radboud | Shortfall | Ours minus it |")
    print("|---" * 7 + "|")
    for name, result in results.items():
        own, unseen = scores(result, "own"), scores(result, "unseen")
        cells = [
            *map(mean_and_spread, (own.mean(0), unseen.mean(0), *unseen)),
            points(shortfalls[name]).removeprefix("+"),
            points(difference(results["styleaugmix"], result, "unseen")),
        ]
        print(f"| {name} | {' | '.join(cells)} |")
    print()
    for first, second, test in (("styleaugmix", "erm", "own"), ("styleaugmix-tcga", "styleaugmix-source", "unseen")):
        print(f"{first} minus {second}, {test}: {points(difference(results[first], results[second], test))}")
    for name in USUAL:
        print(f"Our shortfall is {shortfalls['styleaugmix'].mean / shortfalls[name].mean:.2f} of that of {name}")
    return min(USUAL, key=lambda name: shortfalls[name].mean)


def resnet(arguments, baseline):
    """Methods prefer different learning rates, so each gets the one that does best on the development data."""
    for method in ({"method": "styleaugmix"}, baseline, {"method": "erm"}):
        groups = {
            f"resnet/{method['method']}-{rate}": (method | RESNET | {"learning_rate": rate}, 1) for rate in RESNET_RATES
        }
        results = run_all(arguments, groups)
        best = max(results.values(), key=development_score)
        for name, result in results.items():
            own, unseen = (100 * scores(result, test) for test in ("own", "unseen"))
            print(
                f"{name}: development {development_score(result):.1f}{' (chosen)' * (result is best)}, "
                f"own {own.mean():.1f}, unseen {unseen.mean():.1f} {unseen.ravel().round(1)}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--until", choices=["tune", "measure", "resnet"], default="resnet")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    chosen = tune(arguments)
    if arguments.until != "tune":
        best_usual = measure(arguments, chosen)
        if arguments.until == "resnet":
            resnet(arguments, chosen[best_usual])
