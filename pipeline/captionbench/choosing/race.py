"""Rank encoders on a growing sample of the training photos, and drop those that fall behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any

import numpy as np

from captionbench.choosing.predictability import Fit, kernel_of, ridge_fit, summary_of, word_targets
from captionbench.core.deadline import Clock
from captionbench.core.errors import UserError, warn
from captionbench.core.hub import cause_of
from captionbench.core.storage import content_digest
from captionbench.datasets.prepared import ImageFile, read_image_groups
from captionbench.experiment.plan import Plan
from captionbench.experiment.steps.prepare import Data
from captionbench.features.records import Speed
from captionbench.reporting.ranking import Ranked

FEWEST_PHOTOS = 12
# The first round only finds the failures and the speeds. A later one may be cut to the time left.
ROUNDS = (32, 150, 450, 1350)
GROWTH, LEAST_GROWTH = 3, 1.2
SHARE_OF_TIME_PLANNED = 0.9
PHOTOS_READ_AT_ONCE = 128


@dataclass
class Entrant:
    """`fits` are by the number of photos. `start_up` is a round's seconds beyond its photos."""

    label: str
    fits: dict[int, Fit] = field(default_factory=dict)
    summaries: list[np.ndarray] = field(default_factory=list)
    record: dict[str, Any] = field(default_factory=dict)
    speed: Speed | None = None
    start_up: float = 0.0
    error: str | None = None

    @property
    def photos(self) -> int:
        return max(self.fits, default=0)

    def beats(self, other: "Entrant") -> bool:
        """On the most photos that both have had."""
        photos = min(self.photos, other.photos)
        return self.fits[photos].beats(other.fits[photos])


def sample_of(data: Data, seed: int) -> list[ImageFile]:
    """The training photos in a seeded order. Of a group, or of equal files, only the first is
    taken, since another would give its captions away.
    """
    groups, train = read_image_groups(data.folder / "groups.json"), data.captions("train")
    sample, seen = [], set[tuple[str, str]]()
    photos = (image for image in data.images if image.id in train)
    for image in sorted(photos, key=lambda image: content_digest([seed, image.id])):
        marks = {("file", image.sha256), ("group", groups.get(image.id) or f"/{image.id}")}
        if not marks & seen:
            sample.append(image)
        seen |= marks
    if len(sample) < FEWEST_PHOTOS:
        raise UserError(
            f"A ranking needs {FEWEST_PHOTOS} training photos that are not of one group or copies "
            f"of each other, and there are {len(sample)}. Add photos, or train each encoder."
        )
    return sample


class Race:
    """`keep` is how many encoders must clearly beat one for it to be dropped.

    Those in `to_download` are first loaded with the clock stopped.
    """

    def __init__(
        self,
        plan: Plan,
        sample: Sequence[ImageFile],
        most_photos: int,
        seconds: float,
        keep: int,
        to_download: Sequence[str] = (),
    ) -> None:
        self._plan, self._sample, self._keep = plan, sample[:most_photos], keep
        self._has_more = len(sample) > most_photos
        self._clock, self._to_download = Clock(seconds, monotonic()), set(to_download)
        self.entrants = [Entrant(label) for label in plan.params.encoders]

    def run(self) -> str:
        """Returns why it ended, as a sentence."""
        field, done, wanted = self.entrants, 0, ROUNDS[0]
        while True:
            photos = self._affordable(field, done, min(wanted, len(self._sample)))
            if photos < min(LEAST_GROWTH * done, len(self._sample)):
                return "The time ran out; more minutes would give the close ones more photos."
            print(f"rank: {len(field)} encoder(s) on {photos:,} photos", flush=True)
            targets = word_targets([self._words(image) for image in self._sample[:photos]])
            for entrant in field:
                self._advance(entrant, done, targets)
            field, done = [entrant for entrant in field if entrant.error is None], photos
            if done == len(self._sample) or not field:
                if self._has_more:
                    return f"It stopped at its limit of {done:,} photos; the data has more."
                return f"It used all {done:,} distinct training photos."
            if done >= ROUNDS[1]:
                behind = [sum(other.beats(one) for other in field) for one in field]
                if sorted(behind)[: self._keep] == list(range(min(self._keep, len(field)))):
                    return "It stopped once the first places were clear."
                field = [one for one, n in zip(field, behind, strict=True) if n < self._keep]
            wanted = next((size for size in ROUNDS if size >= LEAST_GROWTH * done), GROWTH * done)

    def ranked(self) -> list[Ranked]:
        """From the best down, and then those that failed."""
        scored = [entrant for entrant in self.entrants if entrant.error is None]
        rows = sorted((self._row(one, scored) for one in scored), key=lambda row: -(row.score or 0))
        quickest = float("inf")
        for place, row in enumerate(rows):
            if row.extraction_seconds and row.extraction_seconds < quickest:
                quickest, rows[place] = row.extraction_seconds, replace(row, on_frontier=True)
        return rows + [Ranked(one.label, error=one.error) for one in self.entrants if one.error]

    def _words(self, image: ImageFile) -> list[str]:
        data = self._plan.prepare.data
        return [w for text in data.captions("train")[image.id] for w in data.vocabulary.split(text)]

    def _affordable(self, field: Sequence[Entrant], done: int, wanted: int) -> int:
        if not done:
            return wanted
        left = SHARE_OF_TIME_PLANNED * self._clock.left
        left -= sum(entrant.start_up for entrant in field)
        each = sum(1 / entrant.speed.images_per_second for entrant in field if entrant.speed)
        return wanted if left >= each * (wanted - done) else done + int(left / (each or 1))

    def _advance(self, entrant: Entrant, done: int, targets: np.ndarray) -> None:
        if not done and self._clock.left < 0 and any(one.fits for one in self.entrants):
            entrant.error = "The time ran out before its turn. Allow more minutes."
            return
        try:
            if entrant.label in self._to_download and not done:
                with self._clock.stopped():
                    self._plan.features[entrant.label].check_source()
            self._extract(entrant, self._sample[done : len(targets)])
            summaries = np.concatenate(entrant.summaries)
            for other in (one for one in self.entrants if one.fits and not done):
                if np.array_equal(np.concatenate(other.summaries), summaries):
                    raise UserError(f"It gives the same features as {other.label}.")
            entrant.fits[len(targets)] = ridge_fit(kernel_of(summaries), targets)
        except Exception as error:  # A library's network can raise anything.
            cause = getattr(error, "problem", error) if isinstance(error, UserError) else None
            entrant.error = " ".join(str(cause or cause_of(error)).split())
            warn(f"{entrant.label} is not ranked: {entrant.error}")

    def _extract(self, entrant: Entrant, images: Sequence[ImageFile]) -> None:
        started = monotonic()
        step = self._plan.features[entrant.label].of_some(images)
        features, ids = step.features(), [image.id for image in images]
        cache, entrant.record = features.open(), dict(features.record)
        for start in range(0, len(ids), PHOTOS_READ_AT_ONCE):
            regions = cache.read("regions", ids[start : start + PHOTOS_READ_AT_ONCE])
            entrant.summaries.append(summary_of(regions))
        seconds = monotonic() - started
        if speed := step.speed():
            entrant.speed = max(speed, entrant.speed or speed, key=lambda own: own.images)
            seconds -= len(images) / speed.images_per_second
        entrant.start_up = max(0, seconds)

    def _row(self, entrant: Entrant, scored: Sequence[Entrant]) -> Ranked:
        fit, most = entrant.fits[entrant.photos], max(one.photos for one in scored)
        finishers = [one.fits for one in scored if one.photos == most]
        then, now = (sum(fits[n].score for fits in finishers) for n in (entrant.photos, most))
        scale = now / then if min(now, then) > 0 else 1
        better = [one for one in scored if one.beats(entrant)]
        worse = [one for one in scored if entrant.beats(one)]
        apart = {one.label for one in (entrant, *better, *worse)}
        rate = entrant.speed.images_per_second if entrant.speed else None
        return Ranked(
            entrant.label,
            score=round(scale * fit.score, 3),
            low=round(scale * (fit.score - fit.margin), 3),
            high=round(scale * (fit.score + fit.margin), 3),
            measured=round(fit.score, 3),
            photos=entrant.photos,
            best_place=1 + len(better),
            worst_place=len(scored) - len(worse),
            tied_with=[one.label for one in scored if one.label not in apart],
            weights=entrant.record["weights"],
            parameters=entrant.record.get("parameters"),
            top5_error=entrant.record.get("top5_error"),
            photos_per_second=rate and round(rate, 3),
            extraction_seconds=rate and round(len(self._plan.prepare.data.images) / rate, 3),
        )
