"""Writing tensors, which takes no copy of them."""

import errno
import sys

import pytest
import torch

from captionbench.core.storage import StoredFormat
from captionbench.core.tensor_files import read_tensors, write_tensors

KIND = StoredFormat("trial", 1)


def test_tied_weights_and_views_come_back_in_a_file_of_the_usual_permissions(tmp_path):
    whole, other = torch.arange(12.0).view(3, 4), torch.arange(6.0)
    tensors = {"whole": whole, "tied": whole, "row": whole[1], "turned": whole.T, "end": other[4:]}
    write_tensors(tmp_path / "file", KIND, {}, tensors)
    torch.testing.assert_close(read_tensors(tmp_path / "file", KIND)[1], tensors)
    (tmp_path / "plain").touch()
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_is_the_systems_own_error_and_keeps_the_earlier_file(tmp_path):
    import resource

    write_tensors(file := tmp_path / "file", KIND, {}, {"a": torch.ones(2)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="file") as raised:
            write_tensors(file, KIND, {}, {"a": torch.ones(1000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert list(tmp_path.iterdir()) == [file]
    assert len(read_tensors(file, KIND)[1]["a"]) == 2
