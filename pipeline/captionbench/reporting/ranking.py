"""A ranking of encoders: its file, its table and its plot."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from captionbench.core.errors import some_of
from captionbench.core.progress import duration
from captionbench.core.storage import StoredFormat, write_text
from captionbench.reporting.charts import Chart, Measure, Point, Series
from captionbench.reporting.markdown import as_text, bullets, document, markdown_table
from captionbench.reporting.rows import encoder_label
from captionbench.reporting.table import (
    INTERVAL,
    PARAMS,
    Entries,
    Entry,
    Table,
    estimate,
    millions,
    number,
)

if TYPE_CHECKING:
    import pandas as pd

RANKING, RANKING_FILE, PLOT_FILE = StoredFormat("ranking", 1), "ranking.json", "ranking.png"
EXTRACTION = Measure(
    "ranking",
    "extraction_seconds",
    "Minutes to extract all the photos on this machine (log scale)",
    "a timing",
    unit=60,
)
MEANING = (
    "The score is the share of the variance in the captions' words that a linear model of the "
    "features explains, × 100, on training photos that it was not fitted to. It orders encoders, "
    "and is no CIDEr. A range of places covers the encoders that a paired test cannot tell apart."
)
CARRIED = (
    "An encoder with fewer photos was dropped early. Scores grow with the photos, so its own is "
    "scaled by as much as the remaining encoders' grew."
)


@dataclass(frozen=True)
class Ranked:
    """`measured` is the score on its own `photos`, and `score` that for the most that any had.

    One that could not be scored has only its `error`. `extraction_seconds` is for all the data.
    """

    encoder: str
    score: float | None = None
    low: float | None = None
    high: float | None = None
    measured: float | None = None
    photos: int = 0
    best_place: int | None = None
    worst_place: int | None = None
    tied_with: Sequence[str] = ()
    weights: str = ""
    parameters: int | None = None
    top5_error: float | None = None
    photos_per_second: float | None = None
    extraction_seconds: float | None = None
    on_frontier: bool = False
    error: str | None = None

    @property
    def places(self) -> str:
        ends = dict.fromkeys([self.best_place, self.worst_place])
        return "–".join(str(place) for place in ends if place)


@dataclass(frozen=True, repr=False)
class Ranking:
    """`encoders` run from the best down. `command` trains the `top` ones.

    `data` is a digest of the training photos and captions, and `folder` is where it is saved.
    """

    encoders: list[Ranked]
    top: list[str]
    command: str
    seed: int
    data: str
    ended: str
    folder: Path = field(default=Path(), compare=False)

    @property
    def scored(self) -> list[Ranked]:
        return [row for row in self.encoders if row.error is None]

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(map(asdict, self.encoders))

    @property
    def plot(self) -> Path:
        return self.folder / PLOT_FILE

    @property
    def notes(self) -> list[str]:
        carried = [CARRIED] if len({row.photos for row in self.scored}) > 1 else []
        return [MEANING, *carried, self.ended]

    @property
    def failures(self) -> list[str]:
        return [f"{row.encoder} is not ranked: {row.error}" for row in self.encoders if row.error]

    @property
    def cautions(self) -> list[str]:
        if not any(row.low and row.low > 0 for row in self.scored):
            return ["No score is clearly above 0, so this order may be chance."]
        last = self.scored[len(self.top) - 1]
        if close := [name for name in last.tied_with if name not in self.top]:
            return [f"The shortlist ends in a tie: {last.encoder} with {some_of(close)}."]
        return []

    @property
    def text(self) -> str:
        table = ranking_table(self)
        return document(
            "# Ranking",
            markdown_table(table),
            bullets(as_text(failure.replace("`", "")) for failure in self.failures),
            " ".join(map(as_text, table.notes)),
            *map(as_text, self.cautions),
            f"To train the shortlist:\n\n    {self.command}",
        )

    def stored(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "folder"}

    def save(self) -> None:
        from captionbench.reporting.plots import plot_ranking  # Matplotlib is slow to import.

        RANKING.write_json(self.folder / RANKING_FILE, self.stored())
        write_text(self.folder / "ranking.md", self.text)
        plot_ranking(_chart(self.scored), self.plot)

    def __repr__(self) -> str:
        return f"{self.text}\nThe plot of score against cost is {self.plot}."

    def _repr_markdown_(self) -> str:
        return self.text


def read_ranking(folder: Path) -> Ranking | None:
    if not (path := folder / RANKING_FILE).is_file():
        return None
    stored = RANKING.read_json(path)
    try:
        rows = [Ranked(**row) for row in stored["encoders"]]
        return Ranking(**{**stored, "encoders": rows, "folder": folder})
    except (KeyError, TypeError) as error:
        raise RANKING.unreadable(path, repr(error)) from error


def ranking_table(ranking: Ranking) -> Table:
    rows = [_entries(place, row) for place, row in enumerate(ranking.scored)]
    return Table(rows, notes=ranking.notes, name_columns=2)


def _entries(place: int, row: Any) -> Entries:
    score = estimate(row.score, row.low, row.high)
    return {
        "Place": Entry(row.places, place),
        "Encoder": encoder_label(row.encoder, row.weights),
        "Score": score,
        INTERVAL: score.span(),
        "Photos": number(row.photos, ",.0f"),
        PARAMS: millions(row.parameters),
        "Photos/s": number(row.photos_per_second, ",.1f"),
        "Full extraction": Entry(duration(row.extraction_seconds), row.extraction_seconds),
        "Frontier": "yes" if row.on_frontier else "",
    }


def _chart(rows: Sequence[Any]) -> Chart:
    points = [
        Point(
            row.encoder,
            encoder_label(row.encoder, row.weights),
            place,
            row.extraction_seconds / EXTRACTION.unit,
            row.score,
            row.low,
            row.high,
            is_beaten=not row.on_frontier,
        )
        for place, row in enumerate(rows, 1)
        if row.extraction_seconds
    ]
    front = sorted((point for point in points if not point.is_beaten), key=lambda p: (p.x, p.y))
    untimed = [row.encoder for row in rows if not row.extraction_seconds]
    y_title = "Ranking score, with 95% interval"
    return Chart(EXTRACTION, y_title, [Series("", points, front)], untimed)
