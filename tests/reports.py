"""Result folders as the score stage leaves them, for models of a known quality."""

from dataclasses import replace

import numpy as np
from PIL import Image

from captionbench.captioning.outside import describe_outside
from captionbench.core.storage import write_json
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.features.records import Speed
from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence, Repeat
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
    write_curve(folder / "curve.csv", [Epoch(n, n, 4 / n, 3 / n, 10.0 * n) for n in (1, 2, 3)])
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
                training = {"epochs": 3, "optimiser": "scaled_adam", "weight_decay": 0.1}
                training |= {"best": {"epoch": 2}, "val_loss_still_falling": not number}
                results[cell] = CellResult(
                    scores, 4000, "test", features, model, training, {"beam": 3}, scorer
                )
    curves = dict.fromkeys(results, folder / "curve.csv")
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
    evidence = Evidence(
        folders,
        Lines(text, {"constant": line}),
        {image: groups(n) for n, image in enumerate(ids)} if groups else {},
        references,
        {"train.jpg": [text]},
        build_vocabulary([text]),
        dict.fromkeys(ids, folder / "photo.png"),
        {
            label: Speed(500 / (sizes[0] or 1), 100, "CPU", "fp32")
            for label, sizes in encoders.items()
        },
        slices={"kind": {i: slices(n) for n, i in enumerate(ids)}} if slices else {},
        warnings=[f"A warning about {text}."],
        repeat=Repeat("captionbench run x", "dvc exp run -S x", f"text: {text}", "abc123", "today"),
    )
    data = {
        "dir": name,
        "images": {"test": images},
        "captions": {"test": 2 * images},
        **(data or {}),
    }
    data |= {"annotation_format": "table", "digest": "0", "vocabulary": 7}
    write_report(folder / "metrics", results, curves, next(iter(encoders)), data, evidence)
    return folder / "metrics"


def table_rows(text):
    """The cells of every table in some Markdown, without the rules under their titles."""
    lines = (line for line in text.splitlines() if line[:1] == "|" and line[:3] != "| -")
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
