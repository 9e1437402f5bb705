"""A comparison of systems, with its uncertainty, as tables to read."""

from collections.abc import Mapping
from typing import Any

from captionbench.reporting.markdown import LINE_LABELS, TITLES, as_text, markdown_table, on_arrows
from captionbench.scoring.significance import RESAMPLES, Estimate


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
            _verdict(names, ciders[: len(systems)]),
            markdown_table(in_full),
            markdown_table(every),
            notes,
        ]
    )


def _estimates(figures: Mapping[str, Mapping[str, float]]) -> dict[str, Estimate]:
    return {k: Estimate(f["score"], f["low"], f["high"], f.get("p", 1)) for k, f in figures.items()}


def _margin(found: Estimate) -> str:
    return f"{found.score:.1f} ±{(found.high - found.low) / 2:.1f}"


def _verdict(names: list[str], ciders: list[Estimate]) -> str:
    if len(ciders) == 1:
        return f"{names[0]} has a CIDEr of {ciders[0].score:.1f}."
    level = [name for name, found in zip(names[1:], ciders[1:], strict=False) if not found.is_worse]
    if not level:
        return f"{names[0]} has the best CIDEr, by more than chance explains."
    return (
        f"{names[0]} has the best CIDEr, but these images cannot tell it from {', '.join(level)}."
    )


def _notes(comparison: Mapping[str, Any]) -> list[str]:
    images, units = comparison["images"], comparison["units"]
    grouped = f" in {units:,} groups" if units < images else ""
    return [
        f"{images:,} images{grouped}, resampled {RESAMPLES:,} times; tokenizer: "
        f"{comparison['signature']['tokenizer']}. Scores are x100, and ± is half the 95% interval.",
        *on_arrows(comparison["lines"]["constant"]),
        "An interval covers the choice of images, not that of a training seed.",
        "Bold cannot be told from the best, by a paired test at 5% for all systems together.",
        f"The constant caption is: {as_text(comparison['constant_caption'])}",
        *["The human caption has one reference fewer, which lowers its score."]
        * ("human" in comparison["lines"]),
    ]
