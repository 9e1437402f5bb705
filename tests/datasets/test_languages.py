"""Captions in other scripts, and long reports, from the vocabulary to the scores."""

import json
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import captionbench as cb
from builders import make_training_data
from captionbench.datasets.vocabulary import UNK, build_vocabulary
from captionbench.datasets.words import split_words
from captionbench.decoders.settings import ModelSettings
from captionbench.scoring.tools import Tools
from captionbench.training.loop import train_decoder
from captionbench.training.settings import TrainSettings
from data_folders import NAMES, SPLIT_OF, as_csv, write_files, write_photos
from projects import NO_JAVA

BANGLA = ["একটি কুকুর ঘাসে দৌড়াচ্ছে", "দুটি বিড়াল ছাদে ঘুমাচ্ছে", "একজন লোক নৌকা চালাচ্ছে"]
HINDI = ["एक कुत्ता घास में है", "दो बिल्लियाँ छत पर हैं", "लड़की नाव चला रही है"]
ARABIC = ["كَلْب يركض في الحديقة", "قطتان تنامان على السطح", "رجل يقود قاربا صغيرا"]
CHINESE = ["一只狗在草地上奔跑", "两只猫在屋顶睡觉", "男人穿着t恤划船"]
REPORTS = [
    " ".join(f"{kind}{n} sign{n} is seen." for n in range(15)) for kind in ("left", "right", "mid")
]
ENGLISH = {
    "sentences": ["A dog runs on the grass.", "Two children play football", "A woman is cooking"],
    "terse": ["a dog", "a van", "red star", "man rides bike", "zebra", "photo 7"],
    "medical": ["Mild cardiomegaly.", "Hiatal hernia", "Situs inversus", "Adenocarcinoma in situ"],
    "technical": ["M8 hex bolt, zinc plated", "SEM micrograph 500x", "Quercus robur leaf"],
    "tags": ["1girl, solo, long hair", "kimono, sakura, outdoors", "cat, sofa, indoor"],
    "products": ["Puma Men Grey T-shirt", "Alfa Romeo Giulia", "Nike Air Max 270 men"],
    "borrowed": ["chili con carne", "beef tacos with salsa verde", "Rio de Janeiro at night"],
}
FOREIGN = {
    "Swahili": ["Mbwa anakimbia kwenye nyasi", "Watoto wawili wanacheza mpira"],
    "Tagalog": ["Isang aso ang tumatakbo sa damuhan", "May babae na nagluluto sa kusina"],
    "Spanish": ["Un perro corre por la hierba", "Un hombre monta en bicicleta"],
    "Hausa": ["Kare yana gudu a kan ciyawa", "Yara biyu suna wasan kwallo"],
    "Finnish": ["Koira juoksee nurmikolla", "Kaksi lasta pelaa jalkapalloa"],
    "Hindi": HINDI,
}


def signature_for(references):
    """Without Java, METEOR is not computed, and so this takes only the time to judge them."""
    with cb.Scorer(tools=Tools(None, None), metrics="meteor") as scorer:
        return scorer.score({1: references}, {1: "a dog"}).signature


def is_foreign(references):
    return "in another language" in signature_for(references).get("left_out", "")


@pytest.mark.parametrize(
    ("captions", "tokenizer"),
    [
        (["A dog runs on the grass.", "A café in São Paulo"], "ptb"),
        (["red cotton shirt", "blue denim jeans"], "ptb"),
        (["a dog runs"] * 20 + ["A sign says 出口"], "ptb"),
        (["Ein Hund läuft auf der Wiese", "Eine Katze schläft"], "words"),
        (["un chien court dans le parc"], "words"),
        (BANGLA, "words"),
        (HINDI, "words"),
        (ARABIC, "words"),
        (CHINESE, "characters"),
        (["犬が草の上を走っている"], "characters"),
        (["สุนัขวิ่งบนสนามหญ้า"], "characters"),
        (["一只 狗 在 草地 上 奔跑"], "words"),
    ],
)
def test_the_tokenizer_follows_from_the_captions(captions, tokenizer):
    assert signature_for(captions)["tokenizer"] == ("regex" if tokenizer == "ptb" else tokenizer)


@pytest.mark.parametrize(
    ("tokenizer", "tokens", "written"),
    [
        ("words", "a t-shirt 红色 কি", "a t-shirt 红色 কি"),
        ("characters", "a t s h i r t 红 色 কি", "a tshirt 红色 কি"),
        ("whitespace", "a t-shirt, 红色 কি", "a t-shirt, 红色 কি"),
    ],
)
def test_what_each_tokenizer_makes_of_a_caption(tokenizer, tokens, written):
    caption = "A T-shirt, 红色 কি ."
    assert split_words(caption, tokenizer=tokenizer) == tokens.split()
    vocabulary = build_vocabulary([caption], tokenizer=tokenizer)
    assert vocabulary.decode(vocabulary.encode(caption)) == written


@given(
    st.lists(st.sampled_from([*"ab 狗猫。.!,-1<>", "কি", "كَ", "<end>", "'s"])).map("".join),
    st.sampled_from(["ptb", "words", "characters", "whitespace"]),
)
def test_a_decoded_caption_scores_as_the_one_that_was_encoded(text, tokenizer):
    caption = f"a {text}"
    vocabulary = build_vocabulary([caption], tokenizer=tokenizer)
    numbers = vocabulary.encode(caption)
    assert min(numbers[:-1]) > UNK
    decoded = vocabulary.decode(numbers)
    assert split_words(decoded, tokenizer=tokenizer) == split_words(caption, tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("texts", "tokenizer"),
    [
        (BANGLA, "words"),
        (HINDI, "words"),
        (ARABIC, "words"),
        (CHINESE, "characters"),
        (REPORTS, "ptb"),
    ],
    ids=["Bangla", "Hindi", "Arabic", "Chinese", "reports of sixty words"],
)
def test_a_model_learns_to_write_them_whole(tmp_path, texts, tokenizer):
    data = make_training_data(tmp_path / "features.h5", images=30)
    train, val = ({n: [texts[int(n[:-4]) % 3]] for n in split} for split in (data.train, data.val))
    data = replace(data, train=train, val=val, vocabulary=build_vocabulary(texts))
    sizes = ModelSettings(hidden_size=48, dropout=0, feature_dropout=0)
    settings = TrainSettings(epochs=25, batch_images=6, learning_rate=0.03, stop_on="loss")
    train_decoder("attention", data, sizes, settings)[0].save(tmp_path / "model")

    model = cb.load_model(tmp_path / "model")
    written = model.caption(model.read_features(data.cache, list(val)))
    assert model.vocabulary.tokenizer == tokenizer
    assert [[split_words(text)] for text in written] == [[split_words(t)] for (t,) in val.values()]
    assert written[0].count(".") == texts[0].count(".")
    with cb.Scorer("none", Tools(None, None)) as scorer:
        assert scorer.score(val, dict(zip(val, written, strict=True))).corpus["bleu4"] > 99.9


@pytest.mark.parametrize(
    ("texts", "candidate", "tokenizer", "bleu1"),
    [
        (BANGLA, "একটি কুকুর ঘাসে ঘুমাচ্ছে।", "words", 75),
        (CHINESE, "一只猫在草地上奔跑。", "characters", 800 / 9),
    ],
)
def test_scoring_counts_their_words_and_says_why_english_metrics_are_absent(
    texts, candidate, tokenizer, bleu1
):
    with cb.Scorer("spacy") as scorer:
        scores = scorer.score({n: [t] for n, t in enumerate(texts)}, {0: candidate, 1: texts[1]})
    assert scores.per_image[0]["bleu1"] == pytest.approx(bleu1)
    assert not {"meteor", "spice_spacy"} & scores.corpus.keys()
    assert scores.signature["tokenizer"] == tokenizer
    assert "METEOR and SPICE are left out" in scores.signature["left_out"]


@pytest.mark.parametrize("kind", ENGLISH)
def test_english_of_any_kind_and_amount_is_english(kind):
    captions = ENGLISH[kind]
    for some in (*([caption] for caption in captions), captions, captions * 1000):
        assert not is_foreign(some)


@pytest.mark.parametrize("language", FOREIGN)
@pytest.mark.parametrize("percent", [100, 30, 15])
def test_other_languages_and_mixtures_get_no_english_metrics(language, percent):
    draw = random.Random(0).choices
    texts = draw(FOREIGN[language], k=percent) + draw(ENGLISH["sentences"], k=100 - percent)
    with cb.Scorer("spacy") as scorer:
        scores = scorer.score({n: [t] for n, t in enumerate(texts)}, dict(enumerate(texts)))
    assert not {"meteor", "spice_spacy"} & scores.corpus.keys()
    assert "in another language" in scores.signature["left_out"]
    assert percent == 100 or f"{percent}%" in scores.signature["left_out"]


@pytest.mark.parametrize(
    "captions",
    [
        ["coche rojo", "perro negro", "un perro corre", "una mujer cocina"],
        [text.title() for text in FOREIGN["Swahili"]],
        [text.upper() for text in FOREIGN["Tagalog"]],
        ["a dog runs on the grass", FOREIGN["Spanish"][0]] * 2000,
    ],
    ids=["terse", "in title case", "in capitals", "in turns"],
)
def test_other_languages_that_are_easy_to_miss(captions):
    assert is_foreign(captions)


def test_flickr8k_and_coco_are_english_in_any_part(shared):
    lines = (shared / "flickr8k-224/Flickr8k.token.txt").read_text().splitlines()
    coco = json.loads((shared / "formats/coco_captions_val2017.json").read_text())["annotations"]
    for texts in ([line.split("\t")[1] for line in lines], [one["caption"] for one in coco]):
        parts = [texts, *(texts[start : start + 5] for start in range(0, 2000, 5))]
        assert not any(map(is_foreign, parts))


def test_compare_judges_the_references_once_for_all_of_its_lines():
    texts = [ENGLISH["sentences"][0], FOREIGN["Spanish"][0]]
    references = {"a": texts, "b": texts, "c": texts[::-1], "d": texts[::-1]}
    for images in ("ab", "cd"):
        found = cb.compare(references, {"mine": dict.fromkeys(images, "a dog")})
        assert "another language" in found["signature"]["left_out"]
        assert not any("spice_spacy" in line for line in found["lines"].values())


@pytest.mark.parametrize("foreign", ["train", "test"])
def test_a_run_gets_no_english_metrics_if_any_split_is_foreign(tmp_path, monkeypatch, foreign):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    by_split = {foreign: FOREIGN["Swahili"]}
    rows = [(n, t, s) for n, s in SPLIT_OF.items() for t in by_split.get(s, ENGLISH["sentences"])]
    write_photos(tmp_path / "photos", NAMES)
    files = {"photos/a.csv": as_csv([("image", "caption", "split"), *rows])}
    write_files(tmp_path, files | {"theirs.json": dict.fromkeys(NAMES, "a dog")})
    results = cb.run("photos", [], [], variants={"theirs": {"captions": "theirs.json"}})
    assert "spice_spacy" not in results.table
    assert "METEOR and SPICE are left out" in results.text
