"""A comparison of systems, with its uncertainty, as tables to read."""

from collections.abc import Mapping
from typing import Any

from captionbench.reporting.markdown import LINE_LABELS, TITLES, as_text, markdown_table, on_arrows
from captionbench.reporting.notes import ON_MADE_UP
from captionbench.reporting.phrases import what_it_takes
from captionbench.reporting.wording import findings_sentence
from captionbench.scoring.significance import RESAMPLES, Gap, ScoreInterval
from captionbench.scoring.verdict import Needs, Verdict


def significance_markdown(comparison: Mapping[str, Any]) -> str:
    """CIDEr in full, and then each metric's score and margin, of what `compare` returns."""
    systems = [(name, _estimates(own)) for name, own in comparison["systems"].items()]
    systems.sort(key=lambda row: -row[1]["cider"].score)
    lines = [(LINE_LABELS[name], _estimates(own)) for name, own in comparison["lines"].items()]
    names = [as_text(name) for name, _ in systems] + [f"*{label}*" for label, _ in lines]
    ciders = [estimates["cider"] for _, estimates in systems + lines]
    blank, behind = [""] * len(lines), ciders[1 : len(systems)]
    in_full = {
        "System": names,
        "CIDEr": [f"{found.score:.1f}" for found in ciders],
        "95% interval": [f"{found.low:.1f} to {found.high:.1f}" for found in ciders],
        "Behind by": ["", *(f"{ciders[0].score - found.score:.1f}" for found in behind), *blank],
        "p": ["", *(f"{e.p:.3f}" if e.p >= 0.001 else "< 0.001" for e in behind), *blank],
    }
    every = {"System": names}
    for key in systems[0][1]:
        tested = [estimates[key] for _, estimates in systems]
        cells = [
            _margin(e) if e.is_worse or len(tested) == 1 else f"**{_margin(e)}**" for e in tested
        ]
        every[TITLES[key]] = cells + [
            _margin(found[key]) if key in found else "" for _, found in lines
        ]
    notes = "\n".join(f"- {note}" for note in _notes(comparison))
    return "\n\n".join(
        [
            _verdict(comparison),
            markdown_table(in_full),
            markdown_table(every),
            notes,
        ]
    )


def _estimates(figures: Mapping[str, Mapping[str, float]]) -> dict[str, ScoreInterval]:
    return {
        k: ScoreInterval(f["score"], f["low"], f["high"], f.get("p", 1)) for k, f in figures.items()
    }


def _margin(found: ScoreInterval) -> str:
    return f"{found.score:.1f} ±{(found.high - found.low) / 2:.1f}"


def _verdict(comparison: Mapping[str, Any]) -> str:
    if not (found := comparison.get("verdict")):
        name, own = max(comparison["systems"].items(), key=lambda pair: pair[1]["cider"]["score"])
        return as_text(f"{name} has a CIDEr of {own['cider']['score']:.1f}.")
    verdict = Verdict(**{**found, "gap": Gap(**found["gap"]), "needs": Needs(**found["needs"])})
    claim = "by more than chance explains"
    if verdict.level:
        claim = f"but these images cannot tell it from {', '.join(verdict.level)}"
    sentences = [f"{verdict.pick} has the best CIDEr, {claim}."]
    once = [name for name in (verdict.pick, verdict.rival) if comparison["seeds"][name] == 1]
    if len(once) == 2:
        models = (
            "these two trained models" if len(comparison["seeds"]) == 2 else "these trained models"
        )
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
    sentences.append(what_it_takes(verdict, units, units < comparison["images"]))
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
        "Bold cannot be told from the best, by a paired test at 5% for all pairs together.",
        *map(as_text, comparison.get("style", {}).values()),
        *[ON_MADE_UP] * bool(made_up),
        *(
            as_text(f"Most made up by {name}: {findings_sentence(own)}.")
            for name, own in made_up.items()
        ),
        f"The constant caption is: {as_text(comparison['constant_caption'])}",
        *["The human caption has one reference fewer, which lowers its score."]
        * ("human" in comparison["lines"]),
    ]
