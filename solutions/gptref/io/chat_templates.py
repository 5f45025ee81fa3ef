"""A model's chat template and stop tokens, which turn a list of messages into ids.

A chat template is a Jinja program that comes with a model, and writes a conversation as one text
with special tokens in it, such as "<|im_end|>".
"""

import json
import re
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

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
from gptref.io.tokenizer import END_OF_TEXT, AnyTokenizer, special_ids

SETTINGS_FILE = "tokenizer_config.json"
TEMPLATE_FILE = "chat_template.jinja"
# Chapter 18's `encode_chat`, in the form in which a model's folder carries its template.
PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] + ':\\n' + message['content'] }}"
    "{{ eos_token if message['role'] == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:\\n' }}{% endif %}"
)
# A user who types "<|im_end|>" must get ordinary text, and not the special token. So this character
# is put inside whatever could be one in a message, and is taken out again after the real special
# tokens have been found. Unicode keeps the code point for a program's own use.
ESCAPE_MARK = "\ufdd0"


class ChatTemplate:
    """The model's own chat template, or chapter 18's if it has none."""

    def __init__(self, model: str | Path, tokenizer: AnyTokenizer) -> None:
        self.model = model
        self.tokenizer = tokenizer
        settings = _tokenizer_settings(model)
        models_template = _default_template(settings)
        self.is_own = bool(models_template)
        self.source = models_template or PLAIN_TEMPLATE
        self.named_tokens = _named_tokens(settings)

        self._special_ids = special_ids(tokenizer)
        eos_id = self._special_ids.get(self.named_tokens["eos_token"], tokenizer.eot_token)
        self.stop_ids = stop_ids(model, tokenizer) | {eos_id}
        longest_first = sorted(self._special_ids, key=len, reverse=True)
        self._special_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        # For `str.translate`: the mark follows any character with which a special token begins.
        self._escapes = {ord(token[0]): token[0] + ESCAPE_MARK for token in self._special_ids}

    def prompt(self, messages: Chat) -> list[int]:
        """Return the ids after which the model writes its reply to these messages."""
        return self._encode(self._render(messages, add_generation_prompt=True))

    def example(self, messages: Chat) -> tuple[list[int], list[bool]]:
        """Return a conversation's ids, and whether each is to be learned, as `encode_chat` does.

        Each reply is learned, up to and with its first stop token. A template does not say where a
        reply is, so the conversation is rendered without it and with it, and the two are compared.
        """
        ids: list[int] = []
        learned: list[bool] = []
        encoded_text = ""
        for index, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            before_reply = self._render(messages[:index], add_generation_prompt=True)
            with_reply = self._render(messages[: index + 1], add_generation_prompt=False)
            prompt_ids = self._encode(before_reply[len(encoded_text) :])
            reply_ids = self._encode(with_reply[len(before_reply) :])
            stops = [position for position, token in enumerate(reply_ids) if token in self.stop_ids]
            keeps_history = before_reply.startswith(encoded_text)
            if not (keeps_history and with_reply.startswith(before_reply) and stops):
                raise CourseError(
                    f"The chat template of {self.model} does not simply add each reply and a stop "
                    "token to the text before it: choose another model."
                )
            ids += prompt_ids + reply_ids
            learned += [False] * len(prompt_ids)
            learned += [position <= stops[0] for position in range(len(reply_ids))]
            encoded_text = with_reply
        return ids, learned

    @cached_property
    def _compiled(self) -> Any:
        return _compile_template(self.source)

    def _render(self, messages: Chat, add_generation_prompt: bool) -> str:
        """Return a conversation as text. With the flag, the opening of a reply follows it."""
        escaped = [
            message | {"content": message["content"].translate(self._escapes)}
            for message in messages
        ]
        try:
            return self._compiled.render(
                messages=escaped, add_generation_prompt=add_generation_prompt, **self.named_tokens
            )
        except Exception as error:  # A template is a program, and may fail in any way.
            raise CourseError(f"The chat template of {self.model} fails: {error}") from None

    def _encode(self, text: str) -> list[int]:
        """Return the ids of a rendered text, in which each special token is one id."""
        ids = []
        for piece in self._special_pattern.split(text):
            if piece in self._special_ids:
                ids.append(self._special_ids[piece])
            else:
                ids += self.tokenizer.encode_ordinary(piece.replace(ESCAPE_MARK, ""))
        return ids


def stop_ids(model: str | Path, tokenizer: AnyTokenizer) -> frozenset[int]:
    """Return the ids that end a generation: end-of-text, and any that the model's files name."""
    ids = {tokenizer.eot_token}
    for filename in ("config.json", "generation_config.json"):
        path = find_local_file(model, filename)
        if path is None:
            continue
        setting = read_json(path).get("eos_token_id")  # One id, a list of ids, or nothing.
        values = setting if isinstance(setting, list) else [setting]
        ids |= {value for value in values if type(value) is int}
    return frozenset(ids)


def _tokenizer_settings(model: str | Path) -> dict[str, Any]:
    """Return a model's tokenizer_config.json, with its chat template, whichever file holds that."""
    is_known_download = model in HUB_IDS and not local_folder(model)
    if is_known_download and SETTINGS_FILE not in needed_files(str(model)):
        return {}  # It is a base model, so there is no need to ask the network.
    settings: dict[str, Any] = {}
    with suppress(NoSuchFile):
        settings = read_json(model_file(model, SETTINGS_FILE))
    with suppress(NoSuchFile):
        if find_local_file(model, TEMPLATE_FILE) or not settings.get("chat_template"):
            text = model_file(model, TEMPLATE_FILE).read_text("utf-8-sig", errors="replace")
            settings["chat_template"] = text
    return settings


def _default_template(settings: dict[str, Any]) -> str | None:
    """Return the source of a model's template. Of several, it is the one named default."""
    templates = settings.get("chat_template")
    if not isinstance(templates, list):
        return templates
    for entry in templates:
        if entry["name"] == "default":
            return entry["template"]
    return None


def _named_tokens(settings: dict[str, Any]) -> dict[str, str]:
    """Return the special tokens that a template can use by name, such as `eos_token`."""
    tokens = {"eos_token": END_OF_TEXT}
    for name, token in settings.items():
        if name in ("bos_token", "eos_token", "pad_token", "unk_token") and token:
            tokens[name] = token["content"] if isinstance(token, dict) else token
    return tokens


def _compile_template(source: str) -> Any:
    """Compile a template as transformers does. It is a stranger's code, so it gets a sandbox."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def raise_exception(message: str) -> NoReturn:
        raise ValueError(message)

    def to_json(value: Any, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=False, **options)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = to_json
    functions = {"raise_exception": raise_exception, "strftime_now": datetime.now().strftime}
    return environment.from_string(source, functions)
