import pytest
import torch

from captionbench.choosing.lists import LISTS, expanded
from captionbench.core.errors import UserError
from captionbench.encoders import download_sizes
from captionbench.encoders.download_sizes import bytes_to_download
from captionbench.encoders.registry import is_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.encoders.sources import torchvision_models
from captionbench.project.studies.definition import read_study
from projects import ROOT


def test_the_lists_hold_encoders_and_the_papers_is_its_studys():
    assert all(map(is_encoder, expanded(LISTS)))
    assert sorted(expanded(["paper"])) == sorted(read_study(ROOT / "studies", "katiyar").encoders)


def test_a_pattern_gives_each_network_once_unless_it_asks_for_tags():
    assert expanded(["convnext_a*", "mine", "convnext_atto"])[:2] == [
        "convnext_atto",
        "convnext_atto_ols",
    ]
    assert expanded(["convnext_atto", "convnext_att?"]) == ["convnext_atto"]
    assert {"resnet50.a1_in1k", "resnet50.tv_in1k"} < set(expanded(["resnet50.*"]))
    with pytest.raises(UserError, match=r"No timm model .* fits 'nothing\*'"):
        expanded(["nothing*"])


def test_a_download_is_sized_by_its_host_until_it_is_at_hand(served, tmp_path, monkeypatch):
    folder, address = served
    monkeypatch.setattr(torchvision_models, "address", lambda model: f"{address}/alexnet.pth")
    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path / "hub"))
    assert bytes_to_download("alexnet", ExtractSettings()) is None
    (folder / "alexnet.pth").write_bytes(bytes(1234))
    assert bytes_to_download("alexnet", ExtractSettings()) == 1234
    assert bytes_to_download("alexnet", ExtractSettings("random")) == 0
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    (tmp_path / "hub/checkpoints/alexnet.pth").touch()
    assert bytes_to_download("alexnet", ExtractSettings()) == 0


def test_a_repository_of_several_files_is_sized_by_its_index(tmp_path, monkeypatch):
    pytest.importorskip("transformers", reason="needs the extra `hf`")
    index, cached = tmp_path / "index.json", set()
    index.write_text('{"metadata": {"total_size": 77}, "weight_map": {"a": "1", "b": "2"}}')

    def download(repository, file, dry_run=False):
        if (repository, file) != ("org/big", "model.safetensors.index.json"):
            raise FileNotFoundError(file)
        return index

    monkeypatch.setattr(download_sizes, "hf_hub_download", download)
    monkeypatch.setattr(download_sizes, "_is_cached", lambda repository, file: file in cached)
    assert bytes_to_download("hf:org/big", ExtractSettings()) == 77
    assert bytes_to_download("hf:org/absent", ExtractSettings()) is None
    cached |= {"1", "2"}
    assert bytes_to_download("hf:org/big", ExtractSettings()) == 0
