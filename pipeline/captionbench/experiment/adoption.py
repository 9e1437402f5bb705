"""Take a project's outputs into the store: those that DVC pulled, and those of release 0.1.

It is done before any stage runs, since DVC deletes a stage's outputs before it starts it.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from captionbench.core.errors import UserError
from captionbench.core.storage import link_or_copy, renamed_when_whole
from captionbench.decoders.settings import MODEL_FILE
from captionbench.experiment.inputs import FEATURES_FILE, SPEED_FILE, Features
from captionbench.experiment.plan import FEATURE_KINDS, Plan
from captionbench.experiment.released import adopt_models, timing_of
from captionbench.experiment.signs import file_digests
from captionbench.experiment.store import (
    MODEL_KINDS,
    STEP_FILE,
    Finished,
    Step,
    Store,
    distrust,
    linking,
)


def adopt(plan: Plan) -> list[Finished]:
    """Returns the store's copies of the outputs. A damaged file is left for DVC to notice."""
    layout, store = plan.layout, plan.store.unforced()
    # Also those whose output was deleted, or DVC would restore a damaged one from its cache.
    store.finished(*MODEL_KINDS)
    known = store.finished(*FEATURE_KINDS)
    stored = {_inode(one.folder / FEATURES_FILE): one for one in known}
    found, unkeyed, features = [], [], {}
    for place in (*layout.stored_outputs, *layout.unfinished.stored_outputs):
        for parent, _, names in os.walk(place):
            folder = Path(parent)
            for file in (folder / name for name in names if name.endswith(".h5")):
                features[file] = stored.get(_inode(file)) or _features(plan, store, file)
            if STEP_FILE in names:
                found.append(_folder(store, folder, layout.work))
            elif MODEL_FILE in names:
                unkeyed.append(folder)
    if unkeyed:
        found += adopt_models(plan, unkeyed, {file: f for file, f in features.items() if f})
    # One feature file may have several keys.
    files = [one.files[FEATURES_FILE] for one in features.values() if one]
    found += (one for one in known if one.files[FEATURES_FILE] in files)
    outputs = [one for one in (*found, *features.values()) if one]
    for one in outputs:
        store.user.note_use(one.folder)
    return outputs


def _folder(store: Store, folder: Path, memos: Path) -> Finished | None:
    output = Finished.read(folder)
    # A file that came from a remote may name any path.
    if not output or not output.step.kind.isidentifier() or not _are_inside(output.files):
        distrust(folder / STEP_FILE)
        return None
    stored = store.whole(store.folder_of(output.step))
    files = {name: folder / name for name in output.files}
    apart = [
        name
        for name, file in files.items()
        if file.is_file() and not (stored and _inode(stored.folder / name) == _inode(file))
    ]
    digests = file_digests(folder, apart, memos) if apart else {}
    for name, digest in digests.items():
        if digest != output.files[name]:
            distrust(files[name])
        elif stored and stored.files.get(name) == digest:
            _share(files[name], stored.folder / name)
    if stored or digests != output.files:
        return stored
    return store.get(Step(output.step.kind, output.step.inputs, partial(linking, files)))


def _features(plan: Plan, store: Store, file: Path) -> Finished | None:
    from captionbench.features.cache import FeatureCache

    try:
        made_for = json.loads(FeatureCache(file).step or "{}")
    except (UserError, ValueError):
        distrust(file)
        return None
    digest = file_digests(file.parent, [file.name], plan.layout.work)[file.name]
    for known in store.finished(*FEATURE_KINDS):
        if known.files[FEATURES_FILE] == digest:
            _share(file, known.folder / FEATURES_FILE)
            return known

    def make(folder: Path, progress: Path) -> None:
        link_or_copy(file, folder / FEATURES_FILE)
        Features.index(folder)
        if not made_for and (timing := timing_of(plan, file)):
            link_or_copy(timing, folder / SPEED_FILE)

    # Without a key, it is one more earlier file, which extraction checks before it copies from it.
    step = Step("extract", {"encoder": None, "file": digest}, make)
    if made_for.get("kind") in FEATURE_KINDS:
        step = Step(made_for["kind"], made_for["inputs"], make)
    earlier = Finished.read(store.folder_of(step))
    if earlier and earlier.files[FEATURES_FILE] != digest:
        distrust(file)
        return store.whole(earlier.folder)
    with suppress(OSError):  # damaged inside
        return store.get(step)
    distrust(file)
    return None


def _share(output: Path, stored: Path) -> None:
    """DVC may have linked the output to an equal file of its own. The store lets go of its copy."""
    with suppress(OSError), renamed_when_whole(stored) as scratch:
        os.link(output, scratch)


def _inode(file: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = file.stat()
        return status.st_dev, status.st_ino
    return None


def _are_inside(names: Iterable[str]) -> bool:
    return not any(Path(name).anchor or ".." in Path(name).parts for name in names)
