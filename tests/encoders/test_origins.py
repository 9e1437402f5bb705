import pytest

from captionbench.encoders.catalogue import CATALOGUE
from captionbench.encoders.origins import saw_web_pairs, stated_licence


@pytest.mark.parametrize(
    ("encoder", "weights"),
    [
        ("hf:google/siglip2-base-patch16-224", "google/siglip2-base-patch16-224@75de2d55ec2d"),
        ("my_variant", "vit_base_patch16_clip_224.openai"),
        ("convnext_base", "convnext_base.clip_laion2b_augreg_ft_in1k, fine-tuned"),
        ("hf:HuggingFaceTB/SmolVLM-256M-Instruct", "copy sha256:0123456789ab"),
        ("hf:kakaobrain/align-base", "kakaobrain/align-base@0123456789ab"),
    ],
)
def test_encoders_of_web_pairs_are_known_by_either_name(encoder, weights):
    assert saw_web_pairs(encoder, weights)
    assert not saw_web_pairs(encoder, "random")


def test_other_encoders_are_not_taken_for_them():
    names = [f"{name}.{listed.tag}" for name, listed in CATALOGUE.items()]
    names += ["facebook/dinov2-base", "eclipse_net", "aligned_xception"]
    assert not [name for name in names if saw_web_pairs(name, name)]


def test_a_licence_is_that_of_the_published_weights_and_not_of_a_users_file():
    assert stated_licence({"encoder": "resnet18", "weights": "resnet18.a1_in1k"}) == "apache-2.0"
    assert stated_licence({"encoder": "resnet18", "weights": "mine.pth sha256:0123"}) is None
