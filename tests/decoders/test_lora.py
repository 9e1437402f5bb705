"""`lora` on cached tokens and packed captions, against transformers on each sample alone."""

from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from benchmarks.tiny_model import TURN
from captionbench import UserError
from captionbench.decoders.pretrained import language_model, suitability
from captionbench.decoders.pretrained.adapters import adapter_size, with_adapters
from captionbench.decoders.pretrained.lora import Lora
from captionbench.decoders.pretrained.search import TEMPERATURE, generation_settings
from captionbench.decoders.pretrained.source import Source
from captionbench.decoders.pretrained.suitability import drawn_photos, image_tokens_of
from captionbench.decoders.registry import decoder_facts
from captionbench.decoders.settings import (
    CaptionSettings,
    DecoderConfig,
    LoraSettings,
    ModelSettings,
)
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.records import located
from captionbench.training.recipe import DataSizes, choose_setup
from captionbench.training.settings import TrainSettings
from language_models import FAMILIES, SIZE, save_language_model

CPU, RANK, PROMPT = torch.device("cpu"), 4, "Say it."
CAPTIONS = [
    [
        "A Dog, running.",
        "Ein Hund läuft über die große, grüne Wiese.",
        "犬",
        "A Dog",
        "A Dog, red.",
    ],
    ["Two cats", "Two cats"],
]


def tuned(folder, prompt=PROMPT, full_gradient=False):
    """With an adapter that does something, as one does after training."""
    encoder = load_encoder("hf:org/tiny", ExtractSettings(str(folder), size=SIZE))
    config = DecoderConfig(0, 0, own=asdict(LoraSettings(prompt, RANK, full_gradient)))
    torch.manual_seed(1)
    decoder = Lora.untrained(config, None, located(encoder.record, folder))
    for weights, _ in decoder.parameter_rates():
        weights.data.normal_(std=0.2)
    return encoder, decoder


@pytest.fixture(scope="module", params=FAMILIES)
def pair(request, tmp_path_factory):
    """Ours, and the whole model with the same adapter, as transformers and PEFT run it."""
    folder = save_language_model(request.param, tmp_path_factory.mktemp(request.param))
    encoder, decoder = tuned(folder)
    whole = decoder.source.network()
    with_adapters(whole, RANK)
    assert not whole.load_state_dict(decoder.adapter_state(), strict=False).unexpected_keys
    photos = drawn_photos(SIZE)
    return SimpleNamespace(
        folder=folder,
        encoder=encoder,
        decoder=decoder,
        whole=whole,
        tokens=image_tokens_of(encoder, photos),
        questions=[decoder.tokenizer.question(photo) for photo in photos],
        captions=[list(map(decoder.tokenizer.encode, own)) for own in CAPTIONS],
    )


def output_alone(whole, question, caption):
    """With the model's own `labels`, from pixels."""
    numbers, inputs = torch.tensor([caption]), dict(question)
    is_suffix = int(whole.config.model_type == "paligemma")
    after = {"attention_mask": 1, "token_type_ids": is_suffix, "mm_token_type_ids": 0}
    for key in after.keys() & inputs.keys():
        inputs[key] = F.pad(inputs[key], (0, len(caption)), value=after[key])
    inputs["input_ids"] = torch.cat([question["input_ids"], numbers], dim=1)
    labels = F.pad(numbers, (question["input_ids"].shape[1], 0), value=-100)
    return whole(**inputs, labels=labels, use_cache=False)


def loss_alone(whole, question, caption):
    return output_alone(whole, question, caption).loss * len(caption)


def gradients(loss, network):
    trained = {name: one for name, one in network.named_parameters() if one.requires_grad}
    return dict(zip(trained, torch.autograd.grad(loss, list(trained.values())), strict=True))


@contextmanager
def taken_as_given(whole, tokens):
    """No gradient passes the keys and values of so many first tokens."""

    def cut(_module, _inputs, output):
        return torch.cat([output[:, :tokens].detach(), output[:, tokens:]], dim=1)

    with ExitStack() as hooks:
        for name, module in whole.get_decoder().named_modules():
            if name.endswith(("k_proj", "v_proj")):
                hooks.enter_context(module.register_forward_hook(cut))
        yield


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("in_parts", [False, True])
def test_the_loss_and_gradients_are_those_of_transformers(pair, in_parts, is_full, monkeypatch):
    if in_parts:
        monkeypatch.setattr(language_model, "MOST_ACTIVATIONS", {"other": 1})
    decoder = tuned(pair.folder, full_gradient=True)[1] if is_full else pair.decoder
    ours = decoder.caption_loss(pair.tokens, pair.captions, 0.0).cross_entropy
    samples = zip(pair.questions, pair.captions, strict=True)
    with taken_as_given(pair.whole, 0 if is_full else len(decoder.model.prefix) - 1):
        theirs = sum(loss_alone(pair.whole, asked, one) for asked, own in samples for one in own)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    found, due = gradients(ours, decoder.model.network), gradients(theirs, pair.whole)
    assert (
        len(due) == 2 * 7 * 2
    )  # both halves, on seven layers of two blocks, and none in the tower
    torch.testing.assert_close(found, due, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("each", "is_full"), [(1, True), (4, True), (5, False)])
def test_by_default_only_photos_of_many_captions_go_without_a_gradient(tmp_path, each, is_full):
    folder = save_language_model("llava", tmp_path)

    def found(full_gradient):
        encoder, decoder = tuned(folder, full_gradient=full_gradient)
        tokens = image_tokens_of(encoder, drawn_photos(SIZE))
        captions = [[decoder.tokenizer.encode(f"A dog {n}") for n in range(each)]] * 2
        loss = decoder.caption_loss(tokens, captions, 0.0).cross_entropy
        return gradients(loss, decoder.model.network)

    torch.testing.assert_close(found(LoraSettings.full_gradient), found(is_full), rtol=0, atol=0)


@pytest.mark.parametrize("search", [(1,), (3,), (4, 0.0, 2), (2, 2.0, 1)], ids=str)
def test_the_captions_are_those_of_transformers(pair, search, monkeypatch):
    search, decoder, text = CaptionSettings(*search), pair.decoder, pair.decoder.tokenizer
    # A token that it writes now and then, so that captions end at different lengths.
    (drawn,), _ = decoder.sample_captions(pair.tokens, 1, greedy=True)
    monkeypatch.setattr(text, "end", drawn.tokens[len(drawn.tokens) // 3])
    settings = generation_settings(search, decoder.limits)
    due = [
        text.decode(pair.whole.generate(**asked, **settings)[0, asked["input_ids"].shape[1] :])
        for asked in pair.questions
    ]
    assert [found.text for found in decoder.search_captions(pair.tokens, search)] == due


def test_samples_come_with_the_probabilities_of_transformers(pair):
    torch.manual_seed(0)
    samples = [[one.tokens for one in own] for own in pair.decoder.sample_captions(pair.tokens, 3)]
    found = pair.decoder.sample_log_probabilities(pair.tokens, samples)
    assert len({tuple(one) for own in samples for one in own}) == 6
    image = pair.whole.config.image_token_id  # The whole model would want a photo for each.
    for asked, own, values in zip(pair.questions, samples, found.tolist(), strict=True):
        for one, value in zip(own, values, strict=True):
            if image not in one:
                logits = output_alone(pair.whole, asked, one).logits[0, -len(one) - 1 : -1]
                due = F.cross_entropy(logits / TEMPERATURE, torch.tensor(one), reduction="sum")
                assert value == pytest.approx(-due.item(), rel=1e-4)


def test_bf16_stays_close_to_fp32(pair):
    _, reduced = tuned(pair.folder)
    reduced.set_precision("bf16")
    losses = [d.caption_loss(pair.tokens, pair.captions, 0.0)[0] for d in (reduced, pair.decoder)]
    assert losses[0].item() == pytest.approx(losses[1].item(), rel=0.02)
    both = map(gradients, losses, (reduced, pair.decoder))
    found, due = (torch.cat([one.flatten() for one in own.values()]) for own in both)
    assert F.cosine_similarity(found, due, dim=0) > 0.98


def test_it_stores_only_the_adapter(pair):
    stored = pair.decoder.stored_state()
    assert sum(map(torch.numel, stored.values())) == 1 + adapter_size(
        pair.decoder.source.outline(), RANK
    )


def test_the_trial_before_extraction_passes_it_and_notices_other_tokens(pair, monkeypatch):
    monkeypatch.setenv("CAPTIONBENCH_AUTO_PRECISION", "fp32")
    suitability.check_family(pair.decoder.source, pair.encoder, CPU)
    monkeypatch.setattr(suitability, "image_tokens_of", lambda *_: pair.tokens[1:].flip(2))
    with pytest.raises(UserError, match="lora cannot tune hf:org/tiny: its language model reads"):
        suitability.check_family(pair.decoder.source, pair.encoder, CPU)


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    return save_language_model("llava", tmp_path_factory.mktemp("llava"))


def test_a_caption_is_learnt_as_it_was_written(llava):
    text = tuned(llava)[1].tokenizer
    for caption in [*CAPTIONS[0], "An <image> and a <turn> in the text.", "Word, " * 299 + "end."]:
        numbers = text.encode(caption)
        assert text.decode(numbers) == caption
        assert numbers.index(TURN) == len(numbers) - 1


def test_it_may_write_as_much_as_the_training_captions(llava):
    decoder = tuned(llava)[1]
    decoder.start_from_data(None, [[[9] * 400]] * 199 + [[[9] * 5000]])
    assert decoder.limits.most_tokens == 500


def test_a_prompt_with_one_of_the_models_marks_is_refused(llava):
    with pytest.raises(UserError, match=r"model\.prompt holds <image>.*Leave it out"):
        tuned(llava, "<image> Say it.")


def test_a_model_that_needs_its_tiles_is_refused_by_name(tmp_path):
    with pytest.raises(UserError, match="lora cannot tune hf:org/tiny, which gives no fixed"):
        tuned(save_language_model("llava_next", tmp_path))


def test_a_model_that_is_too_large_is_refused_from_its_configuration_alone(llava, tmp_path):
    config = Source("hf:org/tiny", str(llava)).outline().config
    suitability.check_memory(Source("hf:org/tiny", str(llava)), CPU)
    config.text_config.intermediate_size = 10**11
    config.save_pretrained(tmp_path)
    with pytest.raises(UserError, match=r"19200\.0 billion parameters.* GB.*not downloaded"):
        suitability.check_memory(Source("hf:org/huge", str(tmp_path)), CPU)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_gpu_gives_the_loss_of_the_cpu_and_writes(pair, precision):
    _, there = tuned(pair.folder)
    there.to("cuda").set_precision(precision)
    tokens, due = pair.tokens.cuda(), pair.decoder.caption_loss(pair.tokens, pair.captions, 0.0)[0]
    assert there.caption_loss(tokens, pair.captions, 0.0)[0].item() == pytest.approx(
        due.item(), 0.02
    )
    assert len(there.search_captions(tokens, CaptionSettings())) == len(tokens)


@pytest.mark.parametrize(
    ("each", "asked", "photos"), [(1, "auto", 10), (5, "auto", 4), (1, 32, 32)]
)
def test_an_automatic_batch_has_at_most_ten_photos(each, asked, photos):
    own, sizes = asdict(LoraSettings()), DataSizes(6000, 6000 * each, 0, {"tokens": 8})
    train = TrainSettings(batch_images=asked)
    setup = choose_setup(decoder_facts("lora", own), ModelSettings(), train, own, sizes, "fp32")
    assert setup.recipe.batch_images == photos


def test_the_most_epochs_are_counted_in_the_batches_that_are_used():
    own, sizes = asdict(LoraSettings()), DataSizes(1000, 1000, 0, {"tokens": 8})
    facts = decoder_facts("lora", own)
    recipe = choose_setup(facts, ModelSettings(), TrainSettings(), own, sizes, "fp32").recipe
    assert recipe.epochs * sizes.images / recipe.batch_images == 1500
