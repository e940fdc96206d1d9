"""Turns chats into the tokens that a model is trained on, and marks which of them it should learn."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, Final, TypedDict

from jinja2 import TemplateError

from gridwright.errors import InputError
from gridwright.finetuning.chats import Chat

IGNORED: Final = -100  # the label of a token that is read and not learnt


class Example(TypedDict):
    input_ids: list[int]
    labels: list[int]


def shared_length(sequences: Sequence[Sequence[int]]) -> int:
    """How many tokens all the sequences start with."""
    return sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*sequences, strict=False)))


def examples_of(chats: Sequence[Chat], tokenizer: Any, context_tokens: int) -> list[Example]:
    """A chat is never cut to fit the context, because its end is the answer."""
    try:
        examples = [example for chat in chats for example in _examples(chat, tokenizer)]
    except TemplateError as error:
        raise InputError(f"--model: its chat template refuses these chats ({error}). Choose another model.") from error
    if (longest := max(len(example["input_ids"]) for example in examples)) > context_tokens:
        raise InputError(f"--model: its context is {context_tokens} tokens, and a chat has {longest}. Choose another.")
    return examples


def _examples(chat: Chat, tokenizer: Any) -> Iterator[Example]:
    """One for the whole chat, unless the template rewrites earlier turns: each answer must follow its real prompt."""
    messages, tools = chat.model_dump(exclude_none=True)["messages"], chat.tools

    def text(count: int, **options: bool) -> str:
        return str(tokenizer.apply_chat_template(messages[:count], tools=tools, tokenize=False, **options))

    example = Example(input_ids=[], labels=[])
    for number, message in enumerate(messages):
        if not chat.messages[number].is_learnt:
            continue
        asked, answered = text(number, add_generation_prompt=True), text(number + 1)
        offered, called = ([each["function"]["name"] for each in of or ()] for of in (tools, message.get("tool_calls")))
        if any(name not in asked for name in offered) or any(answered.count(n) <= asked.count(n) for n in called):
            raise InputError(
                "--model: its chat template leaves out tools or tool calls, and these chats have them. "
                "Choose a model that was made for tool calling."
            )
        prompt, whole = tokenizer([asked, answered], add_special_tokens=False, verbose=False)["input_ids"]
        start, earlier = shared_length([prompt, whole]), example["labels"]
        if whole[: len(earlier)] != example["input_ids"]:
            yield example
            earlier = []
        example = Example(input_ids=whole, labels=[*earlier, *[IGNORED] * (start - len(earlier)), *whole[start:]])
    yield example
