"""What stands around a caption and is no part of it: reasoning, a chat's frame, markers, HTML."""

import html
import re

_REASONING = "think|thinking|thoughts?|reason|reasoning|analysis|reflection|scratchpad"
_ANSWER = "answer|final|final_answer|conclusion|solution|response|output"
_MARKERS = (
    "s|start|beg|end|stop|go|[bse]o[sct]|cls|sep|pad|(?:start|end|begin)(?:_[a-z_]{1,20}|seq|of[a-z]+)|"
    f"image(?:_\\d+)?|caption|{_ANSWER}"
)
_BLOCKS = "p|br|div|li|ul|ol|h[1-6]|table|tbody|tr|td|th"
_INLINE = "a|b|i|u|em|strong|span|sup|sub|font"


def _tags(
    names: str, opening: str = "", closing: str = ""
) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The opening and the closing one, as <think>, [THINK], ◁think▷ or <|begin_of_thought|>."""
    plain = rf"(?:\w{{1,12}}:)?(?:{names})[>\]▷]"
    return (
        re.compile(
            rf"(?:[<◁]|(?=(?-i:\[[A-Z]+\]))\[){plain}|<\|(?:begin|start)_(?:of_)?(?:{names})\|>"
            + opening,
            re.I,
        ),
        re.compile(rf"[<◁\[]/{plain}|<\|end_(?:of_)?(?:{names})\|>" + closing, re.I),
    )


# With MedGemma's and Ollama's own.
_THINKS, _HAS_THOUGHT = _tags(
    _REASONING, r"|<unused94>|\AThinking\.\.\.\n", r"|<unused95>|\.\.\.done thinking\."
)
_ANSWERS, _HAS_ANSWERED = _tags(_ANSWER)
# Where a model's own turn begins, in a text that repeats the prompt or has several channels.
_TURN = re.compile(
    r"(?:<\|im_start\|>|<start_of_turn>|<\|start_header_id\|>|<\|start\|>)(?:assistant|model)\b"
    r"|<\|assistant\|>|\[/INST\]|\bASSISTANT:|\nassistant\n|\nAssistant:|assistantfinal"
    r"|<\|channel\|>final<\|message\|>|<channel\|>|(?s:\A\s*user\n.*?\nmodel\n)"
)
_OTHER_CHANNEL = re.compile(r"<\|channel\|?>")
_INLINE_TAG = re.compile(rf"</?(?:{_INLINE})(?:\s[\w-]+=[^<>]*)?>", re.I)
_MARKER = re.compile(
    rf"(?:<|&lt;) ?/? ?(?:{_MARKERS}) ?(?:>|&gt;)|(?-i:\b(?:_?START_|_END_?)\b)"
    r"|<[|｜][^<>\s]{1,40}[|｜]>|\[(?:[bse]os|cls|sep|pad)\]"
    rf"|(?-i:\[(?:START|END)\])|\A\s*\[start\]|\[end\]|\b(?:start|begin|end)_?(?:of_?)?(?:seq|sequence|sen|token)\b"
    rf"|</?(?:{_BLOCKS})(?:\s[\w-]+=[^<>]*)?\s?/?>",
    re.I,
)
_END = re.compile(r"<(?:end|eos|/s|endseq|\|endoftext\|)>|\bendseq\b", re.I)
_FENCED = re.compile(r"\s*```(?:\w*\n)?(.*?)```\s*", re.S)
# These are words too, so only a pair of them marks anything.
_BARE_MARKERS = re.compile(r"\s*(?:start|START|[bs]os|[BS]OS) (.*) (?:end|END|eos|EOS)\s*", re.S)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{1,6}|#x[0-9a-fA-F]{1,5});")
_ANY_SIGN = re.compile(r"[<\[◁&`]|assistant|model\n|thinking|start|begin|end|eos", re.I)


def bare_caption(text: str) -> str:
    """A text without any of that is as it was. Reasoning that was cut short leaves nothing."""
    if not _ANY_SIGN.search(text):
        return text
    bare = _OTHER_CHANNEL.split(_TURN.split(text)[-1])[0]
    *ended, rest = _HAS_THOUGHT.split(bare)
    # A chat template may have written the opening tag, so a lone closing one ends reasoning too.
    said = [parts[0] for parts in map(_THINKS.split, ended) if len(parts) > 1]
    bare = " ".join([*said, _THINKS.split(rest)[0]])
    bare = _HAS_ANSWERED.split(_ANSWERS.split(bare)[-1])[0]
    *written, after_the_end = _END.split(bare)  # A decoder that is not stopped goes on.
    if _MARKER.sub("", "".join(written)).strip():
        bare = bare.removesuffix(after_the_end)
    bare = _MARKER.sub(" ", _INLINE_TAG.sub("", bare))
    if fenced := _FENCED.fullmatch(bare):
        bare = fenced[1]
    if marked := _BARE_MARKERS.fullmatch(bare):
        bare = marked[1]
    bare = _ENTITY.sub(lambda entity: html.unescape(entity[0]), bare)
    return text if bare == text else bare.strip()
