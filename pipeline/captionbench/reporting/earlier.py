"""What has changed since the report that a folder had before its number of photos changed."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from captionbench.reporting.choice import ranked_rows
from captionbench.scoring.registry import measure_among

Run = Mapping[str, Any]  # the content of a provenance.json


def earlier_of(run: Run, last: Run) -> dict[str, Any] | None:
    """The figures of the `last` report, or those that it kept, so that a repeat says the same."""
    if not last.get("cells") or last["data"]["dir"] != run["data"]["dir"]:
        return None
    before, now = _figures(last), _figures(run)
    earlier = last.get("earlier") if before["photos"] == now["photos"] else before
    return earlier if earlier and earlier["scored_by"] == now["scored_by"] else None


def changes_since(earlier: Mapping[str, Any], run: Run) -> str:
    now = _figures(run)
    model = "The best model is still the same"
    if earlier["model"] != now["model"]:
        model = f"The best model was then {earlier['model']}"
    is_alike = earlier["judged_on"] == now["judged_on"]
    return (
        f"The earlier report had {earlier['photos']:,} photos, and this one has {now['photos']:,}. "
        f"{model}, and the score went from {earlier['score']:.1f} to {now['score']:.1f}"
        + ("." if is_alike else ", though partly on other photos.")
    )


def _figures(run: Run) -> dict[str, Any]:
    (row, seeds), *_ = ranked_rows(run["cells"]).items()
    measure, split = measure_among(seeds[0]["scores"]), seeds[0]["split"]
    return {
        "photos": sum(run["data"]["images"].values()),
        "model": row.name,
        "score": round(fmean(cell["scores"][measure] for cell in seeds), 1),
        "scored_by": [measure, split],
        "judged_on": run["data"].get("digests", {}).get(split),
    }
