"""Result folders as the score stage leaves them, for models of a known quality."""

from dataclasses import replace

import numpy as np
from PIL import Image

from captionbench.captioning.outside import describe_outside
from captionbench.core.storage import write_json
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.experiment.params import default_values
from captionbench.features.records import Speed
from captionbench.reporting.analysis import analyse
from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence, Repeat
from captionbench.reporting.judging import Judge
from captionbench.reporting.report import write_report
from captionbench.scoring.lines import Lines
from captionbench.scoring.results import (
    ATTENTION_FILE,
    STATISTICS_FILE,
    CellResult,
    Statistics,
    write_attention,
    write_statistics,
)
from captionbench.scoring.totals import mean_statistics
from captionbench.training.curves import Epoch, write_curve


def write_toy_report(
    folder,
    encoders,
    decoders=("nic", "attention"),
    seeds=(0,),
    images=200,
    text="a dog runs",
    constant=5,
    groups=None,
    name="photos",
    resize="squash",
    side=2,
    plugins=(),
    records=None,
    outside=None,
    ensemble=False,
    slices=None,
    shades=(100, 255),
    data=None,
    changes=None,
):
    """`encoders` gives each one's millions of parameters, validation CIDEr and test CIDEr.

    A later decoder adds 5 points, and a later seed 1. Word n attends to region n alone.
    The metrics in `plugins` score as CIDEr does. `records` adds to each encoder's features.
    `outside` has such rows' test CIDEr. `slices` gives a photo's kind from its number.
    `changes` has fields of some cells' results, by encoder, decoder and seed.
    """
    random = np.random.default_rng(0)
    ids = [f"{n} {text}.jpg" for n in range(images)]
    difficulty = random.uniform(-15, 15, images)

    def rows(score):
        values = difficulty + random.uniform(-15, 15, images)
        return mean_statistics((values - values.mean() + score) / 100)

    Image.fromarray(random.integers(*shades, (200, 400, 3), np.uint8)).save(folder / "photo.png")
    # Only the first encoder's loss keeps falling. The others' last epoch is lowest by a hair.
    for file, losses in (("falling.csv", [3, 1.5, 1, 0.75]), ("curve.csv", [2, 1.5, 2.1, 1.49])):
        write_curve(
            folder / file, [Epoch(n, n, 4 / n, v, 10.0 * n) for n, v in enumerate(losses, 1)]
        )
    results, folders, words = {}, {}, text.split()
    for number, (encoder, (size, val, test)) in enumerate(encoders.items()):
        for place, decoder in enumerate(decoders):
            for seed in seeds:
                cell, gain = Cell(encoder, decoder, seed), 5 * place + seed
                scores = {"rouge_l": 45.0, "cider": test + gain, "val_cider": val + gain}
                scores |= dict.fromkeys(plugins, test + gain)
                own = folders[cell] = folder / f"{number}-{place}-{seed}"
                statistics = Statistics(ids, {key: rows(scores[key]) for key in scores}, ids)
                write_statistics(own / STATISTICS_FILE, statistics)
                write_json(own / "captions.json", [{"image_id": i, "caption": text} for i in ids])
                if decoder == "attention":
                    maps = np.eye(side * side)[np.arange(len(words)) % side**2]
                    write_attention(own / ATTENTION_FILE, dict.fromkeys(ids, (words, maps)))
                features = {
                    "weights": "random" if encoder == "untrained" else f"{encoder}.v1",
                    "parameters": size and int(size * 1e6),
                    "top5_error": size and 30 / size**0.4,
                    "preprocessing": {"resize": resize, "size": 224},
                    **(records or {}).get(encoder, {}),
                }
                scorer = {"tokenizer": "ptb"}
                model = {"decoder": decoder, "hidden_size": 64, "deep_output": True}
                training = {"epochs": 4, "optimiser": "scaled_adam", "weight_decay": 0.1}
                training |= {"best": {"epoch": 2}}
                results[cell] = CellResult(
                    scores, 4000, "test", features, model, training, {"beam": 3}, scorer
                )
    curves = {
        c: folder / ("falling.csv" if c.encoder == next(iter(encoders)) else "curve.csv")
        for c in results
    }
    others = {Cell(label, "outside", 0): score for label, score in (outside or {}).items()}
    for cell, score in (others | {Cell("both", "ensemble", 0): 50} if ensemble else others).items():
        scores, own = {"rouge_l": 45.0, "cider": score}, folder / cell.encoder
        description = describe_outside("theirs.json", None, {})
        if cell.decoder == "ensemble":
            scores["val_cider"] = score
            description["model"] = {"members": [{**c._asdict(), "weight": 0.5} for c in curves][:2]}
        statistics = Statistics(ids, {key: rows(scores[key]) for key in scores}, ids)
        write_statistics(own / STATISTICS_FILE, statistics)
        write_json(own / "captions.json", [{"image_id": i, "caption": text} for i in ids])
        folders[cell] = own
        results[cell] = CellResult(
            scores, split="test", search={}, scorer={"tokenizer": "ptb"}, **description
        )
    for cell, fields in (changes or {}).items():
        results[cell] = replace(results[cell], **fields)
    line = Statistics(
        ids, {"rouge_l": rows(20), **{key: rows(constant) for key in ("cider", *plugins)}}
    )
    references = {image: [text, f"photo number {n}"] for n, image in enumerate(ids)}
    leaked = frozenset((data or {}).get("leaked", {}).get("test", ()))
    evidence = Evidence(
        folders,
        Lines(text, {"constant": line}),
        Judge({image: groups(n) for n, image in enumerate(ids)} if groups else {}, leaked),
        references,
        {"train.jpg": [text]},
        build_vocabulary([text]),
        dict.fromkeys(ids, folder / "photo.png"),
        {
            label: Speed(500 / (sizes[0] or 1), 100, "CPU", "fp32")
            for label, sizes in encoders.items()
        },
        toy_repeat(text),
        slices={"kind": {i: slices(n) for n, i in enumerate(ids)}} if slices else {},
        warnings=[f"A warning about {text}."],
    )
    data = {
        "dir": name,
        "images": {"test": images},
        "captions": {"test": 2 * images},
        **(data or {}),
    }
    data |= {"annotation_format": "table", "digest": "0", "vocabulary": 7}
    data |= {"subjects": images, "drawn_splits": [], "scored": {"test": images}}
    write_report(folder / "metrics", results, curves, next(iter(encoders)), data, evidence)
    return folder / "metrics"


def analysed(values, sizes=None, groups=None, on_test=None, labels=None, leaked=(), **lines):
    """From each row's CIDEr by image, or by seed and image. `lines` may have `nearest` likewise.

    A row is an encoder, or an encoder and a decoder.
    """
    results, statistics = {}, {}

    def statistics_of(test, **val):
        ids = list(map(str, range(len(test))))
        rows = {key: mean_statistics(own) for key, own in {"cider": test, **val}.items()}
        return Statistics(ids, rows, [f"val {image}" for image in ids])

    for row, own in values.items():
        runs = zip(*map(np.atleast_2d, (own, (on_test or {}).get(row, own))), strict=True)
        for seed, (val, test) in enumerate(runs):
            cell = Cell(*[*row.split(), "nic"][:2], seed)
            scores = {"cider": 100 * test.mean(), "val_cider": 100 * val.mean()}
            record = {"weights": "v1", "parameters": (sizes or {}).get(cell[0]), "top5_error": None}
            model, scorer = {"decoder": cell.decoder}, {"tokenizer": "ptb"}
            results[cell] = CellResult(scores, 1, "test", record, model, {}, {}, scorer)
            statistics[cell] = statistics_of(test, val_cider=val)
    by_encoder = {
        name: {cell.encoder: statistics_of(own) for cell in results} for name, own in lines.items()
    }
    constant, judge = {"constant": statistics_of(0 * test)}, Judge(groups or {}, frozenset(leaked))
    return analyse(results, statistics, Lines("", constant), judge, labels=labels, **by_encoder)


def near(score, seed):
    noise = np.random.default_rng(seed).uniform(-0.3, 0.3, 100)
    return noise - noise.mean() + score / 100


def toy_repeat(text=""):
    def command(changes):
        return " ".join(["dvc exp run", *(f"-S {key}={value}" for key, value in changes.items())])

    return Repeat(
        "captionbench run x", default_values(), f"text: {text}", command, command, "abc123", "today"
    )


def table_rows(text):
    """The cells of every table in some Markdown, without the rules under their titles."""
    lines = (line for line in text.splitlines() if line[:1] == "|" and line[:3] != "| -")
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
