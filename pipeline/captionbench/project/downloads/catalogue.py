"""The data sets that `captionbench download` knows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Archive:
    """`members` is a pattern for the files in it that are wanted."""

    address: str
    size: int
    md5: str | None
    members: str = "*"

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]


@dataclass(frozen=True)
class PublicData:
    """The captions come last, so that a folder that is half fetched is no data set."""

    archives: tuple[Archive, ...]
    licence: str


_FLICKR8K = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
# COCO's host has no certificate of its own, so the checksums are what vouches for the files.
_COCO = "http://images.cocodataset.org"
_COCO_TRAIN = Archive(
    f"{_COCO}/zips/train2017.zip", 19_336_861_798, "cced6f7f71b7629ddf16f17bbcfab6b2"
)
_COCO_VAL = Archive(f"{_COCO}/zips/val2017.zip", 815_585_330, "442b8da7639aecaf257c1dceb8ba8c80")
_COCO_CAPTIONS = Archive(
    f"{_COCO}/annotations/annotations_trainval2017.zip",
    252_907_541,
    "f4bbac642086de4f52a3fdda2de5fa2c",
    "annotations/captions_*.json",
)
_COCO_LICENCE = (
    "COCO's captions are the COCO Consortium's, under CC BY 4.0. The photos belong to their "
    "owners, under Flickr's terms of use; see https://cocodataset.org/#termsofuse."
)

PUBLIC_DATA = {
    "flickr8k": PublicData(
        (
            Archive(
                f"{_FLICKR8K}/Flickr8k_Dataset.zip",
                1_115_419_746,
                "f18a1e2920de5bd84dae7cf08ec78978",
            ),
            Archive(
                f"{_FLICKR8K}/Flickr8k_text.zip", 2_340_801, "bf6c1abcb8e4a833b7f922104de18627"
            ),
        ),
        "Flickr8k is for non-commercial research and education only, and the photos belong to "
        "their owners. Cite Hodosh, Young and Hockenmaier, JAIR 47 (2013).",
    ),
    "coco": PublicData((_COCO_TRAIN, _COCO_VAL, _COCO_CAPTIONS), _COCO_LICENCE),
    "coco-val": PublicData((_COCO_VAL, _COCO_CAPTIONS), _COCO_LICENCE),
}
