"""The answer as Markdown to pass on, and as the last lines in a terminal."""

from importlib.util import find_spec

from captionbench.core.installation import extra_command
from captionbench.datasets.problems import printable
from captionbench.reporting.answer import Answer
from captionbench.reporting.evidence import Repeat
from captionbench.reporting.markdown import as_text, bullets


def answer_markdown(answer: Answer, repeat: Repeat) -> list[str]:
    """Its paragraphs."""
    step = answer.next_step
    return [
        *map(as_text, [answer.headline, *answer.points]),
        "Typical captions:" if answer.examples else "",
        bullets(as_text(f"{example.image}: {example.caption}") for example in answer.examples),
        as_text(f"Next step: {step.advice_to_pass_on}"),
        f"    {printable(repeat.command_with(step.changes))}",
    ]


def answer_for_terminal(answer: Answer, repeat: Repeat) -> str:
    step = answer.next_step
    command = repeat.command_here(step.changes)
    if step.needs_hf and not find_spec("peft"):
        command = f"{extra_command('hf')} && {command}"
    lines = [
        *("## The answer", "", answer.headline, *answer.points),
        *(("", "Typical captions:") if answer.examples else ()),
        *(f"  {example.image}: {example.caption}" for example in answer.examples),
        *("", f"Next step: {step.advice}", f"  {command}", ""),
    ]
    return "\n".join(map(printable, lines))
