"""`data.group: auto` and `data.folds: auto`."""

from random import Random

import pytest

from captionbench.datasets.problems import DataError
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.table import read_dataset
from data_folders import as_csv, checked, read, splits_of, write_files, write_photos

NAMES = [f"p{n}.jpg" for n in range(100)]


def subject(n):
    return n // 5


def age(n):
    return Random(n).randrange(20, 45)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    write_photos(folder, NAMES)
    return folder


def table(**columns):
    """A subject's captions share three words. Each column gives a photo's value from its number."""
    rows = [("image", "caption", *columns)]
    for n, name in enumerate(NAMES):
        words = " ".join(
            "".join(Random(3 * subject(n) + k).sample("abcdefghijklmnop", 5)) for k in range(3)
        )
        rows.append((name, f"Photo {n} shows {words}.", *(own(n) for own in columns.values())))
    return {"captions.csv": as_csv(rows)}


def divided(dataset):
    splits = splits_of(dataset)
    return len({(subject(n), splits[name]) for n, name in enumerate(NAMES)}) > 20


@pytest.mark.parametrize(
    "heading",
    ["patient_id", "Patient ID", "PatientID", "patientid", "subject", "SKU", "MRN", "video name"],
)
def test_a_column_of_subjects_keeps_each_in_one_split(folder, heading):
    dataset = read(folder, table(**{heading: subject, "age": age}))
    assert (dataset.group_column, divided(dataset)) == (heading, False)
    assert divided(read(folder, group="none"))


def test_of_nested_columns_the_widest_is_taken(folder):
    columns = {"study_id": lambda n: f"{subject(n)}-{n % 2}", "patient_id": subject}
    assert read(folder, table(**columns)).group_column == "patient_id"


def test_an_id_that_seldom_repeats_is_seen_too(folder):
    dataset = read(folder, table(patient_id=lambda n: max(n, 3)))
    assert len({splits_of(dataset)[name] for name in NAMES[:4]}) == 1
    assert dataset.group_column == "patient_id"


@pytest.mark.parametrize(
    "columns",
    [
        {"who": subject},
        {"name": lambda n: f"Person {n % 20}"},
        {"batch_no": lambda n: n % 20},
        {"subject": lambda n: ["sea", "town"][n % 2]},
        {"patient_id": subject, "video_id": lambda n: n % 20},
    ],
)
def test_an_unclear_column_is_a_question(folder, columns):
    heading = next(iter(columns))
    with pytest.raises(
        DataError, match=f"unclear whether the column .{heading}.*data.group to none"
    ):
        read(folder, table(**columns))
    assert read(folder, group=heading if heading != "subject" else "none").images


def test_measures_categories_and_ids_of_photos_are_no_groups(folder):
    columns = {"patient_age": age, "category_id": lambda n: n % 25, "id": str, "patient": str}
    assert read(folder, table(**columns)).groups == {}


def test_with_the_datas_own_splits_nothing_is_asked_and_a_known_subject_has_leaked(folder):
    def split(n):
        return "test" if n == 0 or n >= 80 else "val" if n >= 60 else "train"

    assert read(folder, table(who=subject, split=split)).groups == {}
    write_files(folder, table(patient_id=subject, split=split))
    assert checked(folder)["leaked"] == {"val": [], "test": ["p0.jpg"]}


@pytest.mark.parametrize(
    ("columns", "settings", "most", "folds"),
    [
        ({}, {}, 100, 5),
        ({}, {}, 99, 0),
        ({}, {"folds": "none"}, 100, 0),
        ({}, {"limit": 50}, 100, 0),
        ({"patient_id": lambda n: n // 10}, {}, 100, 0),
        ({"split": lambda n: "test" if n < 20 else "train"}, {}, 100, 0),
    ],
)
def test_only_small_data_with_no_splits_gets_folds_unasked(folder, columns, settings, most, folds):
    write_files(folder, table(**columns))
    assert len(read_dataset(folder, DataSettings(**settings), 1, most).folds) == folds
