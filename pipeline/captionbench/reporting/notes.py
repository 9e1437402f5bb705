"""What a reader of the tables must know of the data and settings."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from captionbench.datasets.leaks import on_leaked_scores
from captionbench.datasets.records import BAD_IMAGES, BEYOND_LIMIT
from captionbench.datasets.settings import DEMO_DIR
from captionbench.decoders.registry import LORA
from captionbench.encoders.origins import saw_web_pairs
from captionbench.reporting.comparison import Cell, cells_by_row, differences, members_of
from captionbench.reporting.markdown import as_text
from captionbench.reporting.phrases import and_list
from captionbench.reporting.rows import FINE_TUNED, WEB_MARK, is_judges_own
from captionbench.reporting.scores import on_arrows
from captionbench.reporting.table import LEVEL_MARK
from captionbench.scoring.results import CellResult

ON_UNCERTAINTY = (
    f"{LEVEL_MARK} cannot be told from the best in its column, at 5% and allowing for the number "
    "of rows. That and the intervals cover the choice of images, and the luck of training where "
    "seeds or folds show it."
)
ON_FITTED_WEIGHTS = "Weights that are fitted on validation make that score a little high."
ON_SELF_CRITICAL = (
    "Self-critical rows were trained on CIDEr itself, which flatters them on it. "
    "Check their other metrics too."
)
ON_WEB_PAIRS = (
    f'A "{WEB_MARK}" encoder learnt from photos and text from the web. If these photos are public, '
    "it may have seen them with their captions, which would flatter its rows and their ensembles."
)
ON_OWN_JUDGE = (
    'A row marked "judge\'s own" has the encoder that a photo metric judges with, or a close '
    "relative of it. That metric may favour it."
)
ON_MADE_UP = "Made-up is the share of captions that name a thing which no reference names."
ON_LONG_CAPTIONS = (
    "The captions are long, so CIDEr-long decides. It is CIDEr with a tolerance of length that "
    "grows with the captions, where CIDEr's own stays at six words."
)
ON_READY_MADE = (
    "A ready-made captioner's parameters and speed are those of the whole model. It may have been "
    "trained on public photos and their captions."
)


def notes_on(results: Sequence[tuple[Cell, CellResult]], data: Mapping[str, Any]) -> list[str]:
    first = results[0][1]
    ours = [(cell, result) for cell, result in results if cell.row(result).is_trained]
    seeds = list(dict.fromkeys(str(cell.seed) for cell, _ in ours))
    beams = dict.fromkeys(str(result.search["beam"]) for _, result in ours)
    weights = {
        cell.encoder: result.features["weights"].removesuffix(FINE_TUNED)
        for cell, result in results
        if cell.row(result).is_single
    }
    runs = f"seed {seeds[0]}" if len(seeds) == 1 else f"mean over seeds {', '.join(seeds)}"
    if len({len(own) for own in cells_by_row(dict(ours)).values()}) > 1:
        runs = f"up to {len(seeds)} seeds a row"
    folds = f"{data['folds']}-fold cross-validation, " if "folds" in data else ""
    name = "the generated demo set" if is_demo(data) else as_text(data["dir"])
    tokenizer = first.scorer["tokenizer"]
    return [
        f"Data: {name}, {folds}{first.split} split, {scored_images(data, first.split):,} images"
        + (" (a subset, by data.limit)." if is_subset(data) else "."),
        "Weights: " + as_text("; ".join(f"{label}: {tag}" for label, tag in weights.items())) + ".",
        (f"Beam {', '.join(beams)}; {runs}; tokenizer" if ours else "Tokenizer")
        + f": {tokenizer}"
        + (", a stand-in for PTB." if tokenizer == "regex" else "."),
        *caveats([result for _, result in results], data),
        *map(as_text, [*differences(results), *notes_on_methods(results)]),
        "Scores are x100. Bold marks the best in a column and the recommended row; B-n is BLEU-n.",
        *on_arrows(first.scores),
        *([ON_LONG_CAPTIONS] if "cider_long" in first.scores else []),
        *on_leaked_scores(data, first.split),
    ]


def notes_on_methods(results: Sequence[tuple[Cell, CellResult]]) -> list[str]:
    """What some kinds of row are, where these results have them."""
    notes = [
        f"The encoder {cell.encoder} is {and_list([p['encoder'] for p in parts])} side by side, "
        "and counts the parameters of all."
        for cell, result in results
        if (parts := result.features.get("parts"))
    ]
    notes += notes_on_ensembles(results)
    if any(result.model.get("fitted") for _, result in results):
        notes.append(ON_FITTED_WEIGHTS)
    if any("self_critical" in result.training for _, result in results):
        notes.append(ON_SELF_CRITICAL)
    if any(saw_web_pairs(cell.encoder, result.features["weights"]) for cell, result in results):
        notes.append(ON_WEB_PAIRS)
    for cell, result in results:
        if prompt := result.model.get("prompt"):
            notes.append(f"The prompt of {cell.encoder} is: {prompt}")
    if any("prompt" in result.model for _, result in results):
        notes.append(ON_READY_MADE)
    if any(is_judges_own(result.features, result.scores) for _, result in results):
        notes.append(ON_OWN_JUDGE)
    return list(dict.fromkeys(notes))


def notes_on_ensembles(results: Iterable[tuple[Cell, CellResult]]) -> list[str]:
    notes = []
    for cell, result in results:
        if members := members_of(result):
            parts = (
                f"{m['weight']:.0%} {m['encoder']} {m['decoder']} seed {m['seed']}" for m in members
            )
            notes.append(f"The ensemble {cell.encoder} is {', '.join(parts)}.")
    return list(dict.fromkeys(notes))


def caveats(results: Sequence[CellResult], data: Mapping[str, Any]) -> list[str]:
    scorer, is_lora = results[0].scorer, [one.model.get("decoder") == LORA for one in results]
    notes = [scorer["left_out"]] if "left_out" in scorer else []
    if skipped := data.get("left_out", {}).get(BAD_IMAGES):
        notes.append(f"Images skipped as missing or unreadable: {skipped:,}.")
    if (cut := data.get("captions_cut")) and not all(is_lora):
        notes.append(
            f"Training captions cut at {data['max_caption_words']} words: {cut:,} "
            f"({cut / data['captions']['train']:.1%})."
            + (" lora reads them whole." if any(is_lora) else "")
        )
    return notes


def scored_images(data: Mapping[str, Any], split: str) -> int:
    """In all folds together."""
    return data.get("scored", data["images"])[split]


def data_title(data: Mapping[str, Any]) -> str:
    title = "Generated demo set" if is_demo(data) else PurePath(data["dir"]).name or data["dir"]
    return f"{title} (a subset)" if is_subset(data) else title


def is_demo(data: Mapping[str, Any]) -> bool:
    return PurePath(data["dir"]) == PurePath(DEMO_DIR)


def is_subset(data: Mapping[str, Any]) -> bool:
    return bool(data.get("left_out", {}).get(BEYOND_LIMIT))
