"""An analysis in plain sentences, for the tables and the page alike."""

from collections.abc import Iterable, Mapping

import pandas as pd

from captionbench.core.errors import some_of
from captionbench.reporting.analysis import PREDICTORS, Analysis
from captionbench.reporting.choice import Rival
from captionbench.reporting.gains import Gain
from captionbench.scoring.correlation import RankCorrelation
from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST, LEVEL, Gap


def answer(analysis: Analysis) -> str:
    """One sentence."""
    choice, rival = analysis.choice, analysis.choice.rival
    rows = analysis.table[analysis.table["members"] == 0].set_index(["encoder", "decoder"])
    best = rows.loc[choice.encoder, choice.decoder]
    name, score = f"{choice.encoder} with {choice.decoder}", f"CIDEr {best['val_cider']:.1f}"
    top = "best" if len(rows) == len(analysis.table) else "the best single model"
    score += ", which it was trained on" * bool(best["self_critical"])
    if rival is None:
        interval = _interval(best["val_cider_low"], best["val_cider_high"])
        verb = f"is {top}" if len(rows) > 1 else "is the only model, so it is best"
        return f"{name} {verb} on validation ({score}, {interval}); no other encoder was compared."
    opening = f"{name} is {top} on validation ({score})"
    if choice.smallest != choice.encoder:
        return (
            f"{opening}, and the smallest encoder that is not measurably worse is "
            f"{rival.encoder}, {_behind(rival)}."
        )
    if rival.p < LEVEL:
        return (
            f"{opening}, and every other encoder is measurably worse: the nearest, "
            f"{rival.encoder}, is {_behind(rival)}."
        )
    if pd.notna(best["encoder_params"]):
        opening += " and the smallest of the leading encoders"
    return f"{opening}; the runner-up, {rival.encoder}, is {_behind(rival)}, which can be chance."


def support(analysis: Analysis) -> list[str]:
    """What else bears on the answer."""
    choice, rival, table = analysis.choice, analysis.choice.rival, analysis.table
    best = table.set_index(["encoder", "decoder"]).loc[choice.encoder, choice.decoder]
    sentences = []
    if rival:
        share = min(choice.share_first, 0.99)
        sentences.append(
            f"{choice.encoder} comes first in {'over ' * (share < choice.share_first)}{share:.0%} "
            "of the resamples of the validation images."
        )
    if len(choice.level_encoders) > 1:
        sentences.append(f"Not measurably worse: {some_of(choice.level_encoders, 8)}.")
    if choice.level_decoders:
        others = some_of(choice.level_decoders, 8)
        sentences.append(f"Under this encoder, {choice.decoder} cannot be told from {others}.")
    elif (table["encoder"] == choice.encoder).sum() > 1:
        sentences.append("Under this encoder, every other decoder is measurably worse.")
    if best["split"] == "test":
        sentences.append(
            f"On the test split, which had no part in the choice, it scores {best['cider']:.1f} "
            f"({_interval(best['cider_low'], best['cider_high'])})"
            + (f", {_lead(rival.on_test, rival.encoder)}." if rival and rival.on_test else ".")
        )
        rows = table[table["decoder"] == choice.decoder]
        leader = rows.loc[rows["cider"].idxmax()]
        if rival and leader["encoder"] not in (choice.encoder, rival.encoder):
            sentences.append(f"The highest there is {leader['encoder']}, at {leader['cider']:.1f}.")
    if rival and best["seeds"] == 1:
        sentences.append("Each model was trained once, and another seed would move its score too.")
    return sentences


def doubts(analysis: Analysis) -> list[str]:
    found = []
    if not analysis.beats_the_constant:
        found.append(
            "No model beats one constant caption on CIDEr, so none has shown that it uses the "
            "photo. Train on more images, or check that the captions belong to their photos."
        )
    if analysis.units < LEAST_UNITS_TO_TRUST:
        noun = "groups" if analysis.units < analysis.images else "images"
        found.append(
            f"With only {analysis.units} {noun} scored, the intervals are somewhat too narrow; "
            f"they hold from about {LEAST_UNITS_TO_TRUST}."
        )
    return found


def correlation_sentences(correlations: Mapping[str, RankCorrelation]) -> list[str]:
    return [
        f"Rank correlation of CIDEr with {PREDICTORS[predictor]}, over {found.points} encoders: "
        f"{found.rho:z.2f} (95% interval {found.low:z.2f} to {found.high:z.2f}; "
        f"{p_value(found.p)})."
        for predictor, found in correlations.items()
    ]


def gain_sentences(gains: Iterable[Gain]) -> list[str]:
    sentences = []
    for gain in gains:
        row, start = f"{gain.encoder} with {gain.decoder}", f"its first phase, {gain.over_decoder}"
        if gain.encoder != gain.over_encoder:
            row = f"the ensemble {gain.encoder}"
            start = f"its best member on validation, {gain.over_encoder} with {gain.over_decoder}"
        sentences.append(
            f"On the {'validation' if gain.split == 'val' else gain.split} split, {row} scores "
            f"{gain.points:+z.1f} CIDEr against {start} "
            f"({_interval(gain.low, gain.high)}; {p_value(gain.p)})."
        )
    return sentences


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def _interval(low: float, high: float) -> str:
    return f"95% interval {low:z.1f} to {high:z.1f}"


def _behind(rival: Rival) -> str:
    # No interval: that of one difference may leave out zero where the corrected test does not.
    return f"{rival.on_validation.points:.1f} points behind ({p_value(rival.p)})"


def _lead(gap: Gap, other: str) -> str:
    if gap.points < 0:
        return f"{-gap.points:.1f} behind {other} ({-gap.high:z.1f} to {-gap.low:z.1f})"
    return f"{gap.points:.1f} ahead of {other} ({gap.low:z.1f} to {gap.high:z.1f})"
