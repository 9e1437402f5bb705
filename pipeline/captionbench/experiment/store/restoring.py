"""Take a project's outputs into the store: those that DVC pulled, and those of earlier releases.

It is done before any stage runs, since DVC deletes a stage's outputs before it starts it.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from captionbench.core.errors import UserError
from captionbench.core.storage import link_or_copy, renamed_when_whole
from captionbench.decoders.settings import MODEL_FILE
from captionbench.experiment.steps.features import (
    FEATURE_KINDS,
    FEATURES_FILE,
    SPEED_FILE,
    Features,
)
from captionbench.experiment.store.keeping import (
    STEP_FILE,
    Finished,
    Key,
    Store,
    distrust,
)
from captionbench.experiment.store.old_keys import MODEL_KINDS
from captionbench.experiment.store.release_0_1 import restore_models, timing_of
from captionbench.experiment.workbench import Workbench


def restore(bench: Workbench) -> list[Finished]:
    """Returns the store's copies of the outputs. A damaged file is left for DVC to notice."""
    layout, store = bench.layout, bench.store.unforced()
    # Also those whose output was deleted, or DVC would restore a damaged one from its cache.
    store.finished(*MODEL_KINDS)
    known = store.finished(*FEATURE_KINDS)
    stored = {_inode(one.folder / FEATURES_FILE): one for one in known}
    found, unkeyed, features = [], [], {}
    for place in (*layout.stored_outputs, *layout.unfinished.stored_outputs):
        for parent, _, names in os.walk(place):
            folder = Path(parent)
            for file in (folder / name for name in names if name.endswith(".h5")):
                features[file] = stored.get(_inode(file)) or _features(bench, store, file)
            if STEP_FILE in names:
                found.append(_folder(bench, store, folder))
            elif MODEL_FILE in names:
                unkeyed.append(folder)
    if unkeyed:
        found += restore_models(layout, store, unkeyed, {k: f for k, f in features.items() if f})
    # One feature file may have several keys.
    files = [one.files[FEATURES_FILE] for one in features.values() if one]
    found += (one for one in known if one.files[FEATURES_FILE] in files)
    outputs = [one for one in (*found, *features.values()) if one]
    bench.store.old_folders.clear()  # Some may have been taken in.
    for one in outputs:
        store.user.note_use(one.folder)
    return outputs


def _folder(bench: Workbench, store: Store, folder: Path) -> Finished | None:
    output = Finished.read(folder)
    # A file that came from a remote may name any path.
    if not output or not output.key.kind.isidentifier() or not _are_inside(output.files):
        distrust(folder / STEP_FILE)
        return None
    stored = store.whole(store.folder_of(output.key))
    files = {name: folder / name for name in output.files}
    apart = [
        name
        for name, file in files.items()
        if file.is_file() and not (stored and _inode(stored.folder / name) == _inode(file))
    ]
    digests = bench.file_digests(folder, apart) if apart else {}
    for name, digest in digests.items():
        if digest != output.files[name]:
            distrust(files[name])
        elif stored and stored.files.get(name) == digest:
            _share(files[name], stored.folder / name)
    if stored or digests != output.files:
        return stored
    return store.take_in(output.key, files)


def _features(bench: Workbench, store: Store, file: Path) -> Finished | None:
    from captionbench.features.cache import FeatureCache

    try:
        made_for = json.loads(FeatureCache(file).step or "{}")
    except (UserError, ValueError):
        distrust(file)
        return None
    digest = bench.file_digests(file.parent, [file.name])[file.name]
    for known in store.finished(*FEATURE_KINDS):
        if known.files[FEATURES_FILE] == digest:
            _share(file, known.folder / FEATURES_FILE)
            return known

    def make(folder: Path, progress: Path) -> None:
        link_or_copy(file, folder / FEATURES_FILE)
        Features.index(folder)
        if not made_for and (timing := timing_of(bench.layout, file)):
            link_or_copy(timing, folder / SPEED_FILE)

    # Without a key, it is one more earlier file, which extraction checks before it copies from it.
    key = Key("extract", {"encoder": None, "file": digest})
    if made_for.get("kind") in FEATURE_KINDS:
        key = Key(made_for["kind"], made_for["inputs"])
    earlier = Finished.read(store.folder_of(key))
    if earlier and earlier.files[FEATURES_FILE] != digest:
        distrust(file)
        return store.whole(earlier.folder)
    with suppress(OSError):  # damaged inside
        return store.get(key, make)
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
