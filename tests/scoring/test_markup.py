"""What is no caption is never scored as one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import captionbench as cb
from captionbench.scoring import tools
from data_folders import CAPTIONS, NAMES, as_csv, write_files

RESULTS = {name: f"a dog runs with toy {n}" for n, name in enumerate(NAMES)}
FORMS = [
    "<think>\nA cat? No.\n</think>\n\n{}",
    "<thinking>A cat?</thinking>{}",
    "<Reasoning>A cat?</Reasoning> <answer>{}</answer> I hope that helps.",
    "A cat? No.\n</think>\n{}",
    "{}<think>Was that right?</think>",
    "[THINK]A cat?[/THINK]{}",
    "◁think▷A cat?◁/think▷{}",
    "<seed:think>A cat?</seed:think>{}",
    "<|begin_of_thought|>A cat?<|end_of_thought|><|begin_of_solution|>{}<|end_of_solution|>",
    "<think>A cat?</think><answer><|begin_of_box|>{}<|end_of_box|></answer>",
    "<SUMMARY>Look.</SUMMARY><REASONING>A cat?</REASONING><CONCLUSION>{}</CONCLUSION>",
    "<|channel|>analysis<|message|>A cat?<|end|><|start|>assistant<|channel|>final<|message|>{}"
    "<|return|>",
    "analysisA cat? No.assistantfinal{}",
    "<|im_start|>user\nDescribe it.<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>",
    "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    "<bos><start_of_turn>user\nDescribe it.<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>",
    "USER: <image>\nDescribe it. ASSISTANT: {}</s>",
    "[INST] Describe it. [/INST] {}",
    "system\nBe brief.\nuser\nDescribe it.\nassistant\n{}",
    "<start> {} <end> <pad> <pad>",
    "<START>{}<END>",
    "startseq {} endseq",
    "<startseq> {} <endseq>",
    "</s><s>{}</s>",
    "[CLS] {} [SEP] [PAD]",
    "[start] {} [end]",
    "<|startoftext|>{}<|endoftext|>",
    "<SOS> {} <EOS>",
    "sos {} eos",
    "startofseq {} endofseq",
    "<start_token> {} <end_token>",
    "User: Describe it.<end_of_utterance>\nAssistant: {}",
    "<start_of_text>{}<end_of_text>",
    "user\n\n\nDescribe the image.\nmodel\n{}",
    "Thinking...\nA cat? No.\n...done thinking.\n\n{}",
    "<unused94>thought\nA cat?<unused95>{}",
    "START_ {} _END",
    "_START_ {} _END_",
    "< start > {} < end >",
    "&lt;start&gt; {} &lt;end&gt;",
    "<BEG> {} <END>",
    "<start> {} <end> dog dog <pad>",
    "```text\n{}\n```",
    "{}<｜end▁of▁sentence｜>",
    '<p class="a"><b>{}</b>&nbsp;</p><br/>',
]
PLUGIN = """
import captionbench as cb

@cb.register_metric("seen")
class Seen(cb.Metric):
    def statistics(self, captions):
        return [0]

    def findings(self, captions):
        return [captions.candidates]
"""


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """From a result to the text that a metric is given for it."""
    (plugin := tmp_path_factory.mktemp("metric") / "seen.py").write_text(PLUGIN)

    def seen(text):
        scores = cb.score({1: "a dog"}, {1: text}, metrics="seen", plugins=plugin, tokenizer="ptb")
        (found,) = scores["findings"]["seen"]
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tools, "available_tools", lambda: tools.Tools(None, None))
        yield seen


@pytest.mark.parametrize("form", FORMS)
def test_only_the_caption_is_left(scored, form):
    assert scored(form.format("A dog runs.")) == "A dog runs."


@pytest.mark.parametrize(
    "text",
    [
        "Runners at the start of a race near its end",
        "A shop assistant holds a sign that says SOS",
        "A chest X-ray [analysis pending] with a mass <3 cm and >1 cm",
        "a <unk> with R&D on it ",
        "A button marked [stop]",
        "A man sits thinking...",
        "A scale\nmodel\nof a ship, with WEST_END on its side",
        "{A dog} in braces",
    ],
)
def test_a_caption_keeps_its_own_words(scored, text):
    assert scored(text) == text


@pytest.mark.parametrize("text", ["<think>A cat? Or", "<|channel|>analysis<|message|>A cat? Or"])
def test_reasoning_that_was_cut_short_is_no_caption(scored, text):
    assert scored(text) == ""


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "<think>A cat?</think>{}"])
def test_a_record_in_a_captions_place_is_refused(scored, form, tmp_path):
    record = form.format('{"caption": "A dog runs.", "tags": "dog"}')
    with pytest.raises(cb.UserError, match="a record, and not text"):
        scored(record)
    write_files(tmp_path, {"refs.csv": as_csv([("image", "caption"), ("a.jpg", f"<s>{record}")])})
    with pytest.raises(cb.UserError, match="a record, and not text"):
        cb.score(tmp_path / "refs.csv", {"a.jpg": "a dog"})


@given(st.text("ab .,\n", min_size=1).filter(str.strip), st.sampled_from(FORMS))
def test_any_plain_caption_comes_back(scored, text, form):
    assert scored(form.format(text)) == text.strip()


@pytest.mark.parametrize(
    "form",
    [f"<think>{'Hm. ' * 3000}</think>{{}}", "startseq {} endseq"],
    ids=["reasoning", "markers"],
)
def test_references_and_results_in_python_and_in_files(form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tools, "available_tools", lambda: tools.Tools(None, None))
    references = {name: [*map(form.format, texts)] for name, texts in CAPTIONS.items()}
    results = {name: form.format(text) for name, text in RESULTS.items()}
    listed = [{"image_id": name, "caption": text} for name, text in results.items()]
    table = as_csv([("image", "prediction"), *results.items()])
    write_files(tmp_path, {"refs.json": references, "a.json": listed, "a.csv": table})
    right = cb.score(CAPTIONS, RESULTS)
    for pair in [(references, results), ("refs.json", "a.json"), (references, "a.csv")]:
        assert cb.score(*pair) == right
