"""A model's chat template and stop tokens: from messages to ids."""

import json
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import tiktoken

from gptref.conversations import Chat
from gptref.errors import CourseError
from gptref.io.hub import (
    HUB_IDS,
    NoSuchFile,
    find_local_file,
    local_folder,
    model_file,
    needed_files,
    read_json,
)
from gptref.io.tokenizer import END_OF_TEXT, HubTokenizer, special_ids

AnyTokenizer = tiktoken.Encoding | HubTokenizer
SETTINGS, TEMPLATE_FILE = "tokenizer_config.json", "chat_template.jinja"
# Chapter 18's `encode_chat`, in the form in which a model's folder carries its template.
PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] + ':\\n' + message['content'] }}"
    "{{ eos_token if message['role'] == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)
# Unicode keeps this code point for a program's own use. Inside a typed "<|im_end|>", it keeps that
# from being found as a special token.
TYPED = "\ufdd0"


def stop_ids(model: str | Path, tokenizer: AnyTokenizer) -> frozenset[int]:
    """End-of-text, and every token that the model's files name as its end."""
    found = {tokenizer.eot_token}
    for name in ("config.json", "generation_config.json"):
        named = (
            read_json(path).get("eos_token_id") if (path := find_local_file(model, name)) else None
        )
        found |= {
            each for each in (named if isinstance(named, list) else [named]) if type(each) is int
        }
    return frozenset(found)


def tokenizer_settings(model: str | Path) -> dict[str, Any]:
    """A model's tokenizer_config.json, with its template wherever that is kept."""
    if model in HUB_IDS and not local_folder(model) and SETTINGS not in needed_files(str(model)):
        return {}  # A base model, so there is no need of the network.
    settings: dict[str, Any] = {}
    with suppress(NoSuchFile):
        settings = read_json(model_file(model, SETTINGS))
    with suppress(NoSuchFile):
        if find_local_file(model, TEMPLATE_FILE) or not settings.get("chat_template"):
            text = model_file(model, TEMPLATE_FILE).read_text("utf-8-sig", errors="replace")
            settings["chat_template"] = text
    return settings


class ChatTemplate:
    """The model's own template, or chapter 18's if it has none."""

    def __init__(self, model: str | Path, tokenizer: AnyTokenizer) -> None:
        self.model, self.tokenizer, settings = model, tokenizer, tokenizer_settings(model)
        own = settings.get("chat_template")
        if isinstance(own, list):  # Several, by name.
            own = next((each["template"] for each in own if each["name"] == "default"), None)
        self.is_own, self.source = bool(own), own or PLAIN_TEMPLATE
        self.named_tokens = {"eos_token": END_OF_TEXT} | {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in settings.items()
            if name in ("bos_token", "eos_token", "pad_token", "unk_token") and token
        }
        self._special = special_ids(tokenizer)
        ending = self._special.get(self.named_tokens["eos_token"], tokenizer.eot_token)
        self.stop_ids = stop_ids(model, tokenizer) | {ending}
        longest_first = sorted(self._special, key=len, reverse=True)
        self._splitter = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        self._openings = {ord(text[0]): text[0] + TYPED for text in self._special}
        self._template: Any = None

    def prompt(self, messages: Chat) -> list[int]:
        """The ids after which the model writes its reply."""
        return self._ids(self._text(messages, then_a_reply=True))

    def example(self, messages: Chat) -> tuple[list[int], list[bool]]:
        """As `encode_chat`: the ids, and whether each belongs to a reply or is its stop token."""
        ids: list[int] = []
        learned: list[bool] = []
        done = ""
        for at in (i for i, message in enumerate(messages) if message["role"] == "assistant"):
            asked, answered = self._text(messages[:at], True), self._text(messages[: at + 1], False)
            given, reply = self._ids(asked[len(done) :]), self._ids(answered[len(asked) :])
            ends = [place for place, token in enumerate(reply, 1) if token in self.stop_ids]
            if not (asked.startswith(done) and answered.startswith(asked) and ends):
                raise CourseError(
                    f"The chat template of {self.model} does not simply add each reply and a stop "
                    "token to the text before it: choose another model."
                )
            ids += given + reply
            learned += [False] * len(given) + [place < ends[0] for place in range(len(reply))]
            done = answered
        return ids, learned

    def _text(self, messages: Chat, then_a_reply: bool) -> str:
        typed = [each | {"content": each["content"].translate(self._openings)} for each in messages]
        try:
            self._template = self._template or _compiled(self.source)
            return self._template.render(
                messages=typed, add_generation_prompt=then_a_reply, **self.named_tokens
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise CourseError(f"The chat template of {self.model} fails: {error}") from None

    def _ids(self, text: str) -> list[int]:
        ids = []
        for place, piece in enumerate(self._splitter.split(text)):
            if place % 2:
                ids.append(self._special[piece])
            else:
                ids += self.tokenizer.encode_ordinary(piece.replace(TYPED, ""))
        return ids


def _compiled(source: str) -> Any:
    """With the settings that templates are written for. A stranger's code, so in a sandbox."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **how: json.dumps(
        value, ensure_ascii=False, **how
    )
    functions = {"raise_exception": refuse, "strftime_now": datetime.now().strftime}
    return environment.from_string(source, functions)
