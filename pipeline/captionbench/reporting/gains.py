"""What tuning, a self-critical phase and an ensemble add to what each starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from captionbench.reporting.comparison import Cell, cells_by_row, members_of
from captionbench.reporting.judging import Lead
from captionbench.reporting.rows import Row
from captionbench.scoring.results import CellResult
from captionbench.scoring.significance import Resampled

UNTUNED = "(untuned)"  # in a decoder's place; no label has brackets


@dataclass(frozen=True)
class Gain:
    """A row's lead in CIDEr, with the interval of that one difference, and the table's p for it."""

    encoder: str
    decoder: str
    over_encoder: str
    over_decoder: str
    split: str
    points: float
    low: float
    high: float
    p: float
    over_seeds: int = 1


def gains_of(
    results: Mapping[Cell, CellResult], scored: Resampled[Row], ranked: Sequence[Row]
) -> list[Gain]:
    """`ranked` is by validation. A self-critical row has none if its first phase is no row."""
    starts: dict[Row, Row] = {}
    for cell, result in results.items():
        if members := members_of(result):
            rows = (Row(member["encoder"], member["decoder"]) for member in members)
            starts[cell.row(result)] = min(rows, key=ranked.index)
        elif "self_critical" in result.training:
            first_phase = {k: v for k, v in result.training.items() if k != "self_critical"}
            for other, theirs in results.items():
                alike = (theirs.model, theirs.training) == (result.model, first_phase)
                if alike and other.encoder == cell.encoder:
                    starts.setdefault(cell.row(result), other.row(theirs))
    return [
        Gain(
            *row,
            *start,
            next(iter(results.values())).split,
            **asdict(scored.gap(row, start)),
            p=scored.p(row, start),
            over_seeds=len(cells_by_row(results)[start]),
        )
        for row, start in starts.items()
    ]


def gain_of_tuning(row: Row, found: Lead, split: str) -> Gain:
    return Gain(*row, row.encoder, UNTUNED, split, **asdict(found.lead), p=found.p)
