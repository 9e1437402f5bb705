"""A comparison of systems, with its uncertainty, as tables to read."""

from collections.abc import Mapping
from typing import Any

from captionbench.reporting.markdown import as_text, bullets, markdown_table
from captionbench.reporting.notes import ON_LONG_CAPTIONS, ON_MADE_UP
from captionbench.reporting.phrases import findings_sentence, what_it_takes
from captionbench.reporting.scores import NAME, estimates_row, line_rows, on_arrows, titles_of
from captionbench.reporting.table import INTERVAL, Entries, Table, number
from captionbench.scoring.significance import RESAMPLES, Gap, ScoreInterval
from captionbench.scoring.verdict import Needs, Verdict

ON_THE_HUMAN = "The human caption has one reference fewer, which lowers its score."


def significance_markdown(comparison: Mapping[str, Any]) -> str:
    """CIDEr in full, and then each metric's score and margin, of what `compare` returns."""
    key = comparison["measure"]
    ranked = sorted(comparison["systems"].items(), key=lambda pair: -pair[1][key]["score"])
    systems = {name: _estimates(own) for name, own in ranked}
    lines = {name: _estimates(own) for name, own in comparison["lines"].items()}
    best = next(iter(systems.values()))
    rows = [estimates_row(name, own, are_tested=len(systems) > 1) for name, own in systems.items()]
    table = Table(rows, line_rows(lines), {NAME: "System", **titles_of(best)})
    gaps = (_behind(key, best[key], own[key]) for own in systems.values())
    in_full = table.only(NAME, key, INTERVAL).beside(gaps)
    tables = markdown_table(in_full), markdown_table(table.only(NAME, *best), margins=True)
    return "\n\n".join([_verdict(comparison), *tables, bullets(_notes(comparison))])


def _estimates(figures: Mapping[str, Mapping[str, float]]) -> dict[str, ScoreInterval]:
    return {
        k: ScoreInterval(f["score"], f["low"], f["high"], f.get("p", 1)) for k, f in figures.items()
    }


def _behind(key: str, best: ScoreInterval, own: ScoreInterval) -> Entries:
    gap = number(best.score - own.score), number(own.p, ".3f") if own.p >= 0.001 else "< 0.001"
    behind, p = ("", "") if own is best else gap
    return {key: number(own.score, "z.1f"), "Behind by": behind, "p": p}


def _verdict(comparison: Mapping[str, Any]) -> str:
    title = titles_of([key := comparison["measure"]])[key]
    if not (found := comparison.get("verdict")):
        name, own = next(iter(comparison["systems"].items()))
        return as_text(f"{name} has a {title} of {own[key]['score']:.1f}.")
    verdict = Verdict(**{**found, "gap": Gap(**found["gap"]), "needs": Needs(**found["needs"])})
    claim = "by more than chance explains"
    if verdict.level:
        claim = f"but these images cannot tell it from {', '.join(verdict.level)}"
    sentences = [f"{verdict.pick} has the best {title}, {claim}."]
    once = [name for name in (verdict.pick, verdict.rival) if comparison["seeds"][name] == 1]
    if len(once) == 2:
        models = f"these {'two ' if len(comparison['seeds']) == 2 else ''}trained models"
        sentences.append(
            f"With one run of each, the verdict is about {models}, and not about how they were "
            "made: another seed could turn it round. To allow for that, give each system several "
            "seeds: as NAME=FILE,FILE,FILE, or in an experiment by `seeds`."
        )
    elif once:
        sentences.append(
            f"There is one run of {once[0]}, so the luck of its seed is not allowed for."
        )
    units = comparison["units"]
    sentences.append(what_it_takes(verdict, units, units < comparison["images"], verdict.seeds > 1))
    return as_text(" ".join(sentences))


def _notes(comparison: Mapping[str, Any]) -> list[str]:
    images, units = comparison["images"], comparison["units"]
    grouped = f" in {units:,} groups" if units < images else ""
    seeds = ", ".join(f"{n} of {name}" for name, n in comparison.get("seeds", {}).items() if n > 1)
    made_up = comparison.get("findings", {}).get("made_up", {})
    return [
        f"{images:,} images{grouped}, resampled {RESAMPLES:,} times; tokenizer: "
        f"{comparison['signature']['tokenizer']}. Scores are x100, and ± is half the 95% interval.",
        *on_arrows(comparison["lines"]["constant"]),
        f"Scores are means over seeds ({as_text(seeds)}), and intervals and tests cover those too."
        if seeds
        else "An interval covers the choice of images, not that of a training seed.",
        "Bold cannot be told from the best, by paired tests at 5% for the whole column.",
        *([ON_LONG_CAPTIONS] if comparison["measure"] == "cider_long" else []),
        *map(as_text, comparison.get("style", {}).values()),
        *([ON_MADE_UP] if made_up else []),
        *(
            as_text(f"Most made up by {name}: {findings_sentence(own)}.")
            for name, own in made_up.items()
        ),
        f"The constant caption is: {as_text(comparison['constant_caption'])}",
        *([ON_THE_HUMAN] if "human" in comparison["lines"] else []),
    ]
