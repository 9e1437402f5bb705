import pytest

from data_folders import NAMES, write_photos


@pytest.fixture
def folder(tmp_path):
    write_photos(tmp_path / "my phötos", NAMES)
    return tmp_path
