"""What a reader of the tables must know of the data and settings."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from captionbench.datasets.records import BAD_IMAGES, BEYOND_LIMIT
from captionbench.datasets.settings import DEMO_DIR
from captionbench.reporting.comparison import FINE_TUNED, Cell, differences, members_of
from captionbench.reporting.markdown import LEVEL_MARK, as_text, on_arrows
from captionbench.scoring.results import CellResult

ON_UNCERTAINTY = (
    f"{LEVEL_MARK} cannot be told from the best, by a paired test at 5% for its whole column. The "
    "test and the intervals cover the choice of images, not of seeds."
)
ON_FITTED_WEIGHTS = "Weights that are fitted on validation make that score a little high."
ON_SELF_CRITICAL = (
    "Self-critical rows were trained on CIDEr itself, which flatters them on it. "
    "Check their other metrics too."
)


def notes_on(results: Sequence[tuple[Cell, CellResult]], data: Mapping[str, Any]) -> list[str]:
    first = results[0][1]
    seeds = list(dict.fromkeys(str(cell.seed) for cell, _ in results))
    beams = dict.fromkeys(str(result.search["beam"]) for _, result in results)
    weights = {
        cell.encoder: result.features["weights"].removesuffix(FINE_TUNED)
        for cell, result in results
        if not members_of(result)
    }
    name = "the generated demo set" if is_demo(data) else as_text(data["dir"])
    tokenizer = first.scorer["tokenizer"]
    return [
        f"Data: {name}, {first.split} split, {data['images'][first.split]:,} images"
        + (" (a subset, by data.limit)." if is_subset(data) else "."),
        "Weights: " + as_text("; ".join(f"{label}: {tag}" for label, tag in weights.items())) + ".",
        f"Beam {', '.join(beams)}; "
        + (f"seed {seeds[0]}" if len(seeds) == 1 else f"mean over seeds {', '.join(seeds)}")
        + f"; tokenizer: {tokenizer}"
        + (", a stand-in for PTB." if tokenizer == "regex" else "."),
        *caveats(first, data),
        *map(as_text, [*differences(results), *notes_on_methods(results)]),
        "Scores are x100. The best in each column is bold; B-n is BLEU-n.",
        *on_arrows(first.scores),
    ]


def notes_on_methods(results: Sequence[tuple[Cell, CellResult]]) -> list[str]:
    """What ensembles and self-critical rows are, where these results have them."""
    fitted = any(result.model.get("fitted") for _, result in results)
    tuned = any("self_critical" in result.training for _, result in results)
    return notes_on_ensembles(results) + [ON_FITTED_WEIGHTS] * fitted + [ON_SELF_CRITICAL] * tuned


def notes_on_ensembles(results: Iterable[tuple[Cell, CellResult]]) -> list[str]:
    notes = []
    for cell, result in results:
        if members := members_of(result):
            parts = (
                f"{m['weight']:.0%} {m['encoder']} {m['decoder']} seed {m['seed']}" for m in members
            )
            notes.append(f"The ensemble {cell.encoder} is {', '.join(parts)}.")
    return list(dict.fromkeys(notes))


def caveats(result: CellResult, data: Mapping[str, Any]) -> list[str]:
    notes = [result.scorer["left_out"]] if "left_out" in result.scorer else []
    if skipped := data.get("left_out", {}).get(BAD_IMAGES):
        notes.append(f"Images skipped as missing or unreadable: {skipped:,}.")
    if cut := data.get("captions_cut"):
        notes.append(
            f"Training captions cut at {data['max_caption_words']} words: {cut:,} "
            f"({cut / data['captions']['train']:.1%})."
        )
    return notes


def data_title(data: Mapping[str, Any]) -> str:
    title = "Generated demo set" if is_demo(data) else PurePath(data["dir"]).name or data["dir"]
    return title + " (a subset)" * is_subset(data)


def is_demo(data: Mapping[str, Any]) -> bool:
    return PurePath(data["dir"]) == PurePath(DEMO_DIR)


def is_subset(data: Mapping[str, Any]) -> bool:
    return bool(data.get("left_out", {}).get(BEYOND_LIMIT))
