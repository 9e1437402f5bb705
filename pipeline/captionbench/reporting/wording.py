"""What bears on the answer, in plain sentences for the tables and the page alike."""

from collections.abc import Iterable, Mapping, Sequence

from captionbench.reporting.analysis import PREDICTORS, Analysis
from captionbench.reporting.gains import Gain
from captionbench.reporting.headline import counted
from captionbench.reporting.phrases import and_list, interval, lead, p_value
from captionbench.reporting.rows import Row
from captionbench.reporting.slices import Slice
from captionbench.scoring.correlation import RankCorrelation
from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST, LEVEL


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


def findings_sentence(found: Mapping[str, int]) -> str:
    return ", ".join(f"{word} ({count:,})" for word, count in found.items()) or "none"


def correlation_sentences(correlations: Mapping[str, RankCorrelation]) -> list[str]:
    return [
        f"Rank correlation of CIDEr with {PREDICTORS[predictor]}, over {found.points} encoders: "
        f"{found.rho:z.2f} (95% interval {found.low:z.2f} to {found.high:z.2f}; "
        f"{p_value(found.p)})."
        for predictor, found in correlations.items()
    ]


def gain_sentences(gains: Iterable[Gain], rows: Iterable[Row]) -> list[str]:
    """Of those `rows` that have a gain."""
    by_row, sentences = {(gain.encoder, gain.decoder): gain for gain in gains}, []
    for row in rows:
        if gain := by_row.get(row):
            start = row.start_name(Row(gain.over_encoder, gain.over_decoder), gain.over_seeds)
            sentences.append(
                f"On the {'validation' if gain.split == 'val' else gain.split} split, {row.name} "
                f"scores {gain.points:+z.1f} CIDEr against {start} "
                f"({interval(gain.low, gain.high)}; {p_value(gain.p)})."
            )
    return sentences
