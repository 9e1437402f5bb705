"""The answer, for a reader who knows no statistics: the top of the page, and the terminal's end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from captionbench.reporting.analysis import Analysis
from captionbench.reporting.judging import Lead
from captionbench.reporting.next_step import NextStep, next_step
from captionbench.reporting.phrases import and_list
from captionbench.reporting.rows import Row, short_names
from captionbench.reporting.search import Search
from captionbench.scoring.verdict import Verdict

TYPICAL_PHOTOS, LONGEST_EXAMPLE = 3, 120  # the second in characters
ALONE = "No other model was tried."


@dataclass(frozen=True)
class Example:
    image: str
    caption: str
    reference: str


@dataclass(frozen=True)
class Answer:
    headline: str
    points: list[str]
    examples: list[Example]
    next_step: NextStep


def answer_of(
    analysis: Analysis,
    data: Mapping[str, Any],
    settings: Mapping[str, Any],
    examples: list[Example],
    remarks: Sequence[str] = (),
    search: Search | None = None,
) -> Answer:
    """`data` is the data set's summary, and `settings` are as in params.yaml."""
    names = short_names(analysis.rows)
    points = [settled(analysis, names), fitness(analysis), *remarks]
    if search and points[0] == ALONE:
        points[0] = search.summary() or ALONE
    points += search.missing if search else ()
    step = next_step(analysis, data, settings, search)
    return Answer(headline(analysis, names), list(filter(None, points)), examples, step)


def headline(analysis: Analysis, names: Mapping[Row, str]) -> str:
    name, verdict = names[analysis.choice], analysis.verdict
    if not analysis.tested or analysis.split != "test":
        return f"The best model so far is {name}, but there is no verdict."
    if analysis.is_useless:
        return f"The best model is {name}, but it is not fit to use."
    if not analysis.is_fit:
        return f"The best model is {name}, but it is not fit to use yet."
    beaten = verdict.worse if verdict and not analysis.lacks_seeds else []
    if set(_single(analysis.rows)) - {analysis.choice, *beaten}:
        return f"The model to use is {name}, but it is no clear winner."
    return f"Use {name}."


def settled(analysis: Analysis, names: Mapping[Row, str]) -> str:
    """What the test photos show of the choice against the other models, and what they do not."""
    if not analysis.tested:
        return (
            "Too many of the photos that should be new to the models repeat a photo or a subject "
            "from another part of the data. That makes the scores too high to judge by."
        )
    if analysis.split != "test":
        return "The models have not been tried on the test photos yet."
    verdict = analysis.verdict
    if not verdict or len(_single(analysis.rows)) == 1:
        return "It is the only single model in this run." if verdict else ALONE
    if analysis.lacks_seeds and not _single(verdict.better):
        sentences = ["Each model was trained only once, so any lead could be luck in training."]
    else:
        sentences = [_claim(analysis, verdict, names)]
    if analysis.leaked:
        sentences.append(
            f"This leaves out {analysis.leaked:,} test photos that repeat earlier ones."
        )
    return " ".join(sentences)


def fitness(analysis: Analysis) -> str:
    """Against what takes no training."""
    floors = {
        "copying the caption of the most similar photo": analysis.nearest,
        "the pretrained model before tuning": analysis.before_tuning,
        "giving every photo the same caption": analysis.constant,
    }
    by_standing: dict[str, list[str]] = {}
    for name, lead in floors.items():
        if lead:
            by_standing.setdefault(_standing(lead), []).append(name)
    return " ".join(form.format(and_list(names)) for form, names in by_standing.items())


def typical(
    scores: Mapping[str, float],
    captions: Mapping[str, str],
    references: Mapping[str, Sequence[str]],
) -> list[Example]:
    """The photos in the middle of one model's `scores`: neither its best work nor its worst."""
    ranked = sorted(scores, key=scores.__getitem__)
    start = max(0, (len(ranked) - TYPICAL_PHOTOS) // 2)
    images = ranked[start : start + TYPICAL_PHOTOS]
    return [Example(i, _shortened(captions[i]), _shortened(references[i][0])) for i in images]


def _claim(analysis: Analysis, verdict: Verdict[Row], names: Mapping[Row, str]) -> str:
    better, level, worse = map(_single, (verdict.better, verdict.level, verdict.worse))
    if better:
        why = f"the photos that were set aside for choosing favoured {names[analysis.choice]}"
        if not analysis.was_candidate(better[0]):
            why = "it had no captions for the photos that were set aside for choosing"
        return f"On the test photos {names[better[0]]} did clearly better, but {why}."
    if not level:
        single = "" if analysis.rows == _single(analysis.rows) else " single"
        return f"It clearly beats every other{single} model, on photos that none had seen."
    rivals = and_list([names[row] for row in level]) if len(level) < 3 else f"{len(level)} others"
    still_open = f"Not settled: whether it is better than {rivals}."
    if not worse:
        return f"{still_open} The difference could be luck."
    choice = analysis.choice
    for part in ("decoder", "encoder") if choice.is_ours else ():
        others = {getattr(row, part) for row in level + worse} - {getattr(choice, part)}
        if others and others.isdisjoint(getattr(row, part) for row in level):
            return f"Settled: it beats every model with another {part}. {still_open}"
    beaten = names[worse[0]] if len(worse) == 1 else f"{len(worse)} of the other models"
    return f"Settled: it beats {beaten}. {still_open}"


def _standing(lead: Lead) -> str:
    if lead.is_shown:
        return "It clearly beats {}."
    if lead.lead.points > 0:
        return "It scores above {}, but that could be luck."
    return "It scores below {}." if lead.lead.points < 0 else "It does no better than {}."


def _single(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.is_single]


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_EXAMPLE else f"{text[: LONGEST_EXAMPLE - 1].rstrip()}…"
