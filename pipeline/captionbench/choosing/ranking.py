"""A shortlist of encoders, before any decoder is trained."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

from captionbench.choosing.lists import DEFAULT_LIST, LISTS, expanded
from captionbench.core.disk import size_text
from captionbench.core.errors import UserError, some_of
from captionbench.core.installation import as_command
from captionbench.core.settings import check_range
from captionbench.experiment.layout import Layout
from captionbench.experiment.options import as_overrides, refuse_grid
from captionbench.experiment.outputs import RANKING, refuse_strangers
from captionbench.experiment.params import Params, parse_params, without_ensembles
from captionbench.experiment.path_settings import command_with_last_names, without_folders
from captionbench.experiment.plan import Plan, planned
from captionbench.experiment.run_folder import (
    DEFAULT_OUT,
    PathLike,
    Source,
    listed,
    opened,
    random_numbers_restored,
    write_params_unless_run,
)
from captionbench.experiment.store.restoring import restore
from captionbench.reporting.ranking import Ranked, Ranking

MINUTES, MOST_PHOTOS, TOP = 10.0, 2000, 3


@dataclass(frozen=True)
class Request:
    encoders: Sequence[str]
    minutes: float
    photos: int
    top: int
    seed: int

    def __post_init__(self) -> None:
        check_range("minutes", self.minutes, 0, 1e6)
        check_range("photos", self.photos, 12, 10_000)  # The fit's time grows with their cube.
        check_range("top", self.top, 1, 1000)


def rank(
    source: Source = None,
    /,
    encoders: str | Iterable[str] = DEFAULT_LIST,
    out: PathLike = DEFAULT_OUT,
    *,
    minutes: float = MINUTES,
    photos: int = MOST_PHOTOS,
    top: int = TOP,
    seed: int = 0,
    plugins: PathLike | Iterable[PathLike] = (),
    **sections: Any,
) -> Ranking:
    """Order encoders by how well their features predict the captions of some training photos.

    `encoders` are names, patterns of timm's names, or the lists `modern` and `paper`. The data,
    `out` and `sections` are as for `run`, which finds the features in the same `out`.
    """
    request = Request(listed(encoders), minutes, photos, top, seed)
    found = rank_into(Path(out), source, request, {"plugins": plugins or None, **sections})
    assert found is not None
    return found


def rank_into(
    out: Path, source: Source, request: Request, changes: Mapping[str, Any], dry_run: bool = False
) -> Ranking | None:
    refuse_grid(changes)
    with (
        TemporaryDirectory() if dry_run else nullcontext(out) as folder,
        opened(source, changes, folder) as (values, layout),
    ):
        if dry_run and isinstance(source, Path) and not source.expanduser().exists():
            raise UserError(f"{source} does not exist. Name the folder of photos and captions.")

        def command(top: Sequence[str]) -> list[str]:
            words = ["captionbench", "run", values["data"]["dir"]]
            words += (word for name in top for word in ("--encoder", name))
            if out != Path(DEFAULT_OUT):
                words += ["--out", str(out)]
            return [*words, *as_overrides(values)]

        write_params_unless_run(values, layout)
        if found := rank_in(layout, values, request, command, dry_run):
            grid = {"encoder": found.top[0], "compare": found.top[1:]}
            write_params_unless_run({**values, **grid}, layout)
        return found


def rank_in(
    layout: Layout,
    values: Mapping[str, Any],
    request: Request,
    command: Callable[[Sequence[str]], list[str]],
    dry_run: bool = False,
) -> Ranking | None:
    """It is saved in the layout's metrics. With `dry_run`, only the downloads are told."""
    started = monotonic()
    from captionbench.choosing.race import Race, sample_of

    if not (labels := expanded(request.encoders)):
        raise UserError("encoders is empty. List at least one.")
    refuse_strangers(layout.root, RANKING)
    # The grid is no part of a ranking, so its faults are none either.
    values = {
        **without_ensembles(values),
        "encoder": "resnet18",
        "compare": [],
        "decoders": ["nic"],
    }
    with planned(values, layout) as first, random_numbers_restored():
        rows, refused = dict[str, Any](), []
        for label in labels:
            try:
                rows |= parse_params({**values, "encoder": label}, layout.work).encoders
            except UserError as error:
                meant = get_close_matches(label.lower(), LISTS, n=1, cutoff=0.8)
                why = f"Did you mean the list '{meant[0]}'?" if meant else str(error)
                refused.append(Ranked(label, error=why))
        if not rows:
            raise _none_ranked(refused)
        plan = Plan(replace(first.params, encoders=rows), first.bench)
        to_download = _tell_downloads(plan.params)
        if dry_run:
            print("\n".join([*rows, *(f"{row.encoder}: {row.error}" for row in refused)]))
            return None
        restore(plan.bench)
        sample = sample_of(plan.prepare.data, request.seed)
        seconds = 60 * request.minutes - (monotonic() - started)
        race = Race(plan, sample, request.photos, seconds, request.top, to_download)
        ended = race.run()
        ranked = race.ranked() + refused
    if not (top := [row.encoder for row in ranked if row.error is None][: request.top]):
        raise _none_ranked(ranked)
    digest = plan.prepare.data.training_digest
    words = command(top)
    ranking = Ranking(ranked, top, as_command(*words), request.seed, digest, ended, layout.metrics)
    # The files are passed on, and only the caller needs the folders.
    cut = [replace(r, error=r.error and without_folders(r.error, values, layout)) for r in ranked]
    told = as_command(*command_with_last_names(words, layout))
    replace(ranking, encoders=cut, command=told).save()
    return ranking


def _none_ranked(failed: Iterable[Ranked]) -> UserError:
    causes = "".join(f"\n- {row.encoder}: {row.error}" for row in failed)
    return UserError(f"No encoder could be ranked.{causes}")


def _tell_downloads(params: Params) -> list[str]:
    """Returns the labels whose weights are not at hand."""
    from captionbench.encoders.download_sizes import bytes_to_download

    rows = {k: own for k, own in params.encoders_and_parts.items() if own.networks == [own]}
    networks = [own.networks[0] for own in rows.values()]
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda one: bytes_to_download(one.name, one.extract), networks)
        sizes = {label: size for label, size in zip(rows, found, strict=True) if size != 0}
    known = [size for size in sizes.values() if size]
    parts = [f"{size_text(sum(known))} for {len(known)} encoder(s)"] if known else []
    if unknown := [label for label, size in sizes.items() if size is None]:
        parts.append(f"an unknown amount for {some_of(unknown, 3)}, whose host does not answer")
    print(f"To download: {', and '.join(parts) or 'nothing'}.", flush=True)
    lacking = [rows[label] for label in sizes]
    return [k for k, row in params.encoders.items() if any(n in lacking for n in row.networks)]
