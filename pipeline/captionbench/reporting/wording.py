"""The statistics behind the answer as sentences, for the tables and the page alike."""

from collections.abc import Iterable, Mapping, Sequence

from captionbench.reporting.analysis import PREDICTORS, Analysis
from captionbench.reporting.gains import UNTUNED, Gain
from captionbench.reporting.phrases import and_list, interval, lead, ordinal, p_value, what_it_takes
from captionbench.reporting.rows import Row
from captionbench.reporting.slices import Slice
from captionbench.scoring.correlation import RankCorrelation
from captionbench.scoring.results import DECIMALS
from captionbench.scoring.significance import LEAST_UNITS_TO_TRUST, LEVEL


def finding(analysis: Analysis) -> str:
    """The figures behind the answer, and the photos that they rest on."""
    best, verdict, title = analysis.choice, analysis.verdict, analysis.title
    own, sentences = analysis.figures(best), []
    tuned = ", the measure that it was tuned for," if own["self_critical"] else ""
    if analysis.val_images:
        photos = counted(analysis.val_images, analysis.val_units, "validation")
        chose = "scores" if len(analysis.table) == 1 else "was chosen for its"
        sentences.append(f"{best.name} {chose} {own['val_cider']:.1f} {title}{tuned} on {photos}.")
    if analysis.split == "test" and analysis.tested:
        tested = analysis.tested[analysis.measure]
        low, high = (round(end, DECIMALS) for end in tested.interval(best))  # as in the table
        subject = "it" if analysis.val_images else best.name
        against = f", {lead(verdict.gap, verdict.rival.name, verdict.p)}" if verdict else ""
        sentences.append(
            f"On {judged_on(analysis)} {subject} scores {round(tested.scores[best], DECIMALS):.1f} "
            f"({interval(low, high)}){against}."
        )
    if analysis.folds:
        sentences.append(f"The photos took those parts in turn, in {analysis.folds} folds.")
    if verdict and verdict.place > 1:
        sentences.append(f"There it comes {ordinal(verdict.place)} of {len(analysis.rows)}.")
    if verdict and not analysis.val_images:
        sentences.append("With no validation captions, the highest was taken; p allows for that.")
    floors = {
        "the constant caption": analysis.constant,
        "the nearest photo's caption": analysis.nearest,
        "the model before tuning": analysis.before_tuning,
    }
    if leads := [lead(own.lead, name, own.p) for name, own in floors.items() if own]:
        photos = "Without the leaked photos, it" if analysis.leaked else "It"
        sentences.append(f"{photos} is {'; and '.join(leads)}.")
    return " ".join(sentences)


def limits(analysis: Analysis) -> str:
    """What the verdict is about, and what it would take to show the gap."""
    if not (verdict := analysis.verdict):
        return ""
    about = "The verdict allows for both the choice of photos and the luck of training."
    if analysis.lacks_seeds:
        about = (
            "With one seed, the verdict is about these trained models: another training run could "
            "turn it round."
        )
    elif not any(row.is_ours for row in analysis.rows):
        about = "The verdict allows for the choice of photos."
    are_grouped = analysis.units < analysis.images - analysis.leaked
    return (
        f"{about} {what_it_takes(verdict, analysis.units, are_grouped, not analysis.lacks_seeds)}"
    )


def counted(images: int, units: int, split: str) -> str:
    return f"{images:,} {split} photos" + (f" in {units:,} groups" if units < images else "")


def judged_on(analysis: Analysis) -> str:
    kind = f"unleaked {analysis.split}" if analysis.leaked else analysis.split
    return counted(analysis.images - analysis.leaked, analysis.units, kind)


def doubts(analysis: Analysis) -> list[str]:
    found, few = [], {}
    if analysis.tested and not analysis.beats_the_constant:
        trained = "trained " if len({row.is_ours for row in analysis.rows}) > 1 else ""
        found.append(
            f"No {trained}model beats one constant caption on {analysis.title}, so none has shown "
            "that it uses the photo. Train on more images, or check that the captions belong to "
            "their photos."
        )
    if 0 < analysis.val_units < LEAST_UNITS_TO_TRUST:
        few["choice"] = counted(analysis.val_images, analysis.val_units, "validation")
    if analysis.split == "test" and analysis.tested and analysis.units < LEAST_UNITS_TO_TRUST:
        few["verdict"] = judged_on(analysis)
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


def correlation_sentences(correlations: Mapping[str, RankCorrelation], title: str) -> list[str]:
    return [
        f"Rank correlation of {title} with {PREDICTORS[predictor]}, over {found.points} encoders: "
        f"{found.rho:z.2f} (95% interval {found.low:z.2f} to {found.high:z.2f}; "
        f"{p_value(found.p)})."
        for predictor, found in correlations.items()
    ]


def gain_sentences(gains: Iterable[Gain], rows: Iterable[Row], title: str) -> list[str]:
    """Of those `rows` that have a gain."""
    listed, sentences = list(gains), []
    for row in rows:
        for gain in (gain for gain in listed if (gain.encoder, gain.decoder) == row):
            start = row.start_name(Row(gain.over_encoder, gain.over_decoder), gain.over_seeds)
            start = "the model before tuning" if gain.over_decoder == UNTUNED else start
            sentences.append(
                f"On the {'validation' if gain.split == 'val' else gain.split} split, {row.name} "
                f"scores {gain.points:+z.1f} {title} against {start} "
                f"({interval(gain.low, gain.high)}; {p_value(gain.p)})."
            )
    return sentences
