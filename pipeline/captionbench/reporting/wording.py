"""An analysis in plain sentences, for the tables and the page alike: the answer, then the rest."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from captionbench.reporting.analysis import PREDICTORS, Analysis
from captionbench.reporting.gains import UNTUNED, Gain
from captionbench.reporting.phrases import and_list, interval, lead, ordinal, p_value, what_it_takes
from captionbench.reporting.rows import Row
from captionbench.reporting.slices import Slice
from captionbench.scoring.correlation import RankCorrelation
from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST, LEVEL

SMALLER_BY, FASTER_BY = 1.1, 1.2  # A lesser difference is not worth a word.


def answer(analysis: Analysis, rates: Mapping[str, float] | None = None) -> str:
    """One recommendation. `rates` are the encoders' speeds, which only the page may show."""
    best, verdict = analysis.choice.row, analysis.verdict
    if len(analysis.table) == 1:
        return f"{best.name} is the only model, so nothing is compared."
    if verdict is None:
        return (
            f"{best.name} is best on validation. There is no verdict yet, as the test photos were "
            "not scored: set score.split to test."
        )
    better, level = _single(verdict.better), _single(verdict.level)
    if better and pd.isna(analysis.figures(better[0]).get("val_cider")):
        return (
            f"{better[0].name} is better on the test photos than validation's choice, {best.name}, "
            "by more than chance explains. With no validation captions, it could not be chosen."
        )
    if better:
        return (
            f"Validation chose {best.name}, but the test photos disagree: {better[0].name} is "
            "better there, by more than chance explains."
        )
    are_all_single = all(row.is_single for row in analysis.rows)
    place = f"{ordinal(verdict.place)} of {len(analysis.rows)}{'' if are_all_single else ' rows'}"
    if not level and not _single(verdict.worse):
        return f"{best.name} is the only single model. On the test photos it comes {place}."
    if not level:
        single = "" if are_all_single else " single"
        return f"Use {best.name}. On the test photos it beats every other{single} model."
    advice = f"{_close_call(analysis, level)}; {_tie_break(analysis, level, rates or {})}."
    if verdict.place > 1:
        advice += f" Validation's choice, {best.name}, comes {place} on the test photos."
    return advice


def finding(analysis: Analysis) -> str:
    """The figures behind the answer, and the photos that they rest on."""
    best, verdict = analysis.choice.row, analysis.verdict
    own, sentences = analysis.figures(best), []
    tuned = ", which it was trained on," if own["self_critical"] else ""
    if analysis.val_images:
        photos = counted(analysis.val_images, analysis.val_units, "validation")
        chose = "scores" if len(analysis.table) == 1 else "was chosen for its"
        sentences.append(f"{best.name} {chose} {own['val_cider']:.1f} CIDEr{tuned} on {photos}.")
    if analysis.split == "test":
        photos = counted(analysis.images, analysis.units, "test")
        subject = "it" if analysis.val_images else best.name
        against = f", {lead(verdict.gap, verdict.rival.name, verdict.p)}" if verdict else ""
        sentences.append(
            f"On {photos} {subject} scores {own['cider']:.1f} "
            f"({interval(own['cider_low'], own['cider_high'])}){against}."
        )
    if verdict and not analysis.val_images:
        sentences.append("With no validation captions, the highest was taken; p allows for that.")
    return " ".join(sentences)


def limits(analysis: Analysis) -> str:
    """What the verdict is about, and what it would take to show the gap."""
    if not (verdict := analysis.verdict):
        return ""
    rows = [verdict.pick, verdict.rival]
    seeds = max(int(analysis.figures(row)["seeds"]) for row in rows)
    about = f"The verdict allows for both the choice of photos and the luck of {seeds} seeds."
    if seeds == 1:
        about = "The verdict allows for the choice of photos."
    if seeds == 1 and any(row.is_ours for row in rows):
        about = (
            "With one seed, the verdict is about these two trained models: another training run "
            "could turn it round."
        )
    return f"{about} {what_it_takes(verdict, analysis.units, analysis.units < analysis.images)}"


def wants_seeds(analysis: Analysis) -> bool:
    seeds = {analysis.figures(row)["seeds"] for row in analysis.rows if row.is_ours}
    return bool(analysis.verdict) and seeds == {1}


def counted(images: int, units: int, split: str) -> str:
    return f"{images:,} {split} photos" + (f" in {units:,} groups" if units < images else "")


def doubts(analysis: Analysis) -> list[str]:
    found, nearest = [], analysis.nearest
    if not analysis.beats_the_constant:
        trained = "trained " if len({row.is_ours for row in analysis.rows}) > 1 else ""
        found.append(
            f"No {trained}model beats one constant caption on CIDEr, so none has shown that it "
            "uses the photo. Train on more images, or check that the captions belong to their "
            "photos."
        )
    if nearest and (nearest.lead.points <= 0 or nearest.p >= LEVEL):
        how = "better" if nearest.p < LEVEL else "about as well, or better"
        found.append(
            f"Copying the caption of the nearest training photo does {how}: "
            f"{analysis.choice.row.name} is {lead(nearest.lead, 'that', nearest.p)}."
        )
    few = {}
    if 0 < analysis.val_units < LEAST_UNITS_TO_TRUST:
        few["choice"] = counted(analysis.val_images, analysis.val_units, "validation")
    if analysis.split == "test" and analysis.units < LEAST_UNITS_TO_TRUST:
        few["verdict"] = counted(analysis.images, analysis.units, "test")
    if few:
        rests = " and ".join(f"the {what} rests on only {photos}" for what, photos in few.items())
        found.append(
            f"Small sample: {rests}. With under {LEAST_UNITS_TO_TRUST}, luck plays a large part."
        )
    return found


def slice_sentence(column: str, slices: Sequence[Slice], chosen: Row) -> str:
    """Where the winner changes."""
    changed = [one for one in slices if one.p is not None]
    real = [
        f"{one.scores[0].row.name} is better on {one.value} ({p_value(one.p)})"
        for one in slices
        if one.p is not None and one.p < LEVEL
    ]
    if real:
        return f"The winner changes with {column}: {'; '.join(real)}."
    if changed:
        values = and_list([one.value for one in changed])
        return f"By {column}, another model leads on {values}, but that can be chance."
    return f"{chosen.name} leads on every value of {column}."


def correlation_sentences(correlations: Mapping[str, RankCorrelation]) -> list[str]:
    return [
        f"Rank correlation of CIDEr with {PREDICTORS[predictor]}, over {found.points} encoders: "
        f"{found.rho:z.2f} (95% interval {found.low:z.2f} to {found.high:z.2f}; "
        f"{p_value(found.p)})."
        for predictor, found in correlations.items()
    ]


def gain_sentences(gains: Iterable[Gain], rows: Iterable[Row]) -> list[str]:
    """Of those `rows` that have a gain."""
    listed, sentences = list(gains), []
    for row in rows:
        for gain in (gain for gain in listed if (gain.encoder, gain.decoder) == row):
            start = row.start_name(Row(gain.over_encoder, gain.over_decoder), gain.over_seeds)
            start = "the model before tuning" if gain.over_decoder == UNTUNED else start
            sentences.append(
                f"On the {'validation' if gain.split == 'val' else gain.split} split, {row.name} "
                f"scores {gain.points:+z.1f} CIDEr against {start} "
                f"({interval(gain.low, gain.high)}; {p_value(gain.p)})."
            )
    return sentences


def _single(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.is_single]


def _close_call(analysis: Analysis, level: list[Row]) -> str:
    """What is settled, and what is not."""
    best, rows = analysis.choice.row, [analysis.choice.row, *level]
    singles = _single(analysis.rows)
    too_close = "are too close to call on the test photos"
    for settled, open_one in (("decoder", "encoder"), ("encoder", "decoder")):
        name = getattr(best, settled)
        if best.is_ours and all(getattr(row, settled) == name for row in level):
            names = [getattr(row, open_one) for row in rows]
            everyones = [getattr(row, settled) for row in singles]
            is_all = len(names) == everyones.count(name)
            use = f"Use {name}. " if len(set(everyones)) > 1 else ""
            return f"{use}The {open_one}s {'' if is_all else f'{and_list(names)} '}{too_close}"
    if len(rows) == 2:
        return f"There is no clear winner. {best.name} and {level[0].name} {too_close}"
    some = f"All {len(rows)}" if len(rows) == len(singles) else f"{len(rows)} of the {len(singles)}"
    return f"There is no clear winner. {some} models {too_close}"


def _tie_break(analysis: Analysis, level: list[Row], rates: Mapping[str, float]) -> str:
    """The smallest encoder that neither split finds worse, or else the best on validation."""
    best = analysis.choice.row
    small = next((row for row in level if row == (analysis.choice.smallest, best.decoder)), best)
    others = [row for row in (best, *level) if row.decoder == best.decoder and row != small]
    is_one_table = all(row.decoder == best.decoder for row in level)
    name = small.encoder if is_one_table else small.name
    key = "val_cider" if analysis.val_images else "cider"
    is_tied = any(analysis.figures(row)[key] == analysis.figures(best)[key] for row in level)
    was_best = "was joint best" if is_tied else "was best"
    if analysis.val_images:
        was_best += " on validation"
    if not others or not (size := _relative_size(*map(analysis.figures, (small, others[0])))):
        if all(row.encoder == best.encoder for row in level):
            return f"take {best.decoder}, which {was_best}"
        return f"take {best.encoder if is_one_table else best.name}, which {was_best}"
    merits = f"is {size} of {others[0].encoder}"
    if rates.get(small.encoder, 0) > FASTER_BY * rates.get(others[0].encoder, float("inf")):
        merits += " and faster"
    return f"take {name}, which {f'{was_best} and {merits}' if small == best else merits}"


def _relative_size(small: Any, other: Any) -> str:
    """Empty unless it is known to be smaller."""
    sizes = small["encoder_params"], other["encoder_params"]
    if any(map(pd.isna, sizes)) or not sizes[1] or SMALLER_BY * sizes[0] > sizes[1]:
        return ""
    share = sizes[0] / sizes[1]
    return "half the size" if 0.45 <= share <= 0.55 else f"{max(share, 0.01):.0%} of the size"
