"""Reading conversations for `finetune` from JSON Lines. An error names the line that is wrong."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from gptcourse.files import decoded
from gptcourse.models.training.text_file import BYTE_ORDER_MARK, NO_BREAK_SPACE
from gptref import CourseError
from gptref.conversations import Chat

MAX_BYTES = 20_000_000
ROLES = ("system", "user", "assistant")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
JSON_START = re.compile(r'\s*\[?\s*\{\s*"')  # An object, or a list of them.
FORM = '{"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}'


def read_conversations(path: Path) -> dict[int, Chat] | None:
    """Return the conversations by line number, or None if the file is a plain text."""
    if path.stat().st_size > MAX_BYTES:
        raise CourseError(
            f"{path} is over 20 MB, which is more than a CPU can tune on: use a part."
        )
    text = decoded(path.read_bytes()).lstrip(BYTE_ORDER_MARK)
    is_json = path.suffix.lower() in JSON_SUFFIXES or JSON_START.match(text)
    if not is_json:
        return None
    chats = {}
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    for number, raw_line in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        line = raw_line.lstrip(BYTE_ORDER_MARK).strip()  # Joined files each keep their mark.
        if not line:
            continue
        try:
            chats[number] = _parse_conversation(line)
        except ValueError as error:
            raise CourseError(f"{path}, line {number}: {error}") from None
    if not chats:
        raise CourseError(f"{path} is empty. Give it a line for each conversation: {FORM}")
    return chats


def _parse_conversation(line: str) -> Chat:
    """Return the messages on a line, or raise ValueError with what is wrong."""
    record = _parse_json(line)
    messages = record.get("messages") if isinstance(record, dict) else None
    if not isinstance(messages, list):
        raise ValueError(f'it has no list of "messages". Write each line as {FORM}')
    chat = [_parse_message(number, message) for number, message in enumerate(messages, start=1)]
    roles = [message["role"] for message in chat]
    if "assistant" not in roles or "user" not in roles[: roles.index("assistant")]:
        raise ValueError('it needs a message of the "user", and after it one of the "assistant".')
    return chat


def _parse_json(line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        reason = f"{error.msg} at column {error.colno}"
    except RecursionError:
        reason = "too deep"
    raise ValueError(f"it is not JSON ({reason}). Put each conversation on one line: {FORM}")


def _parse_message(number: int, message: Any) -> dict[str, str]:
    """Return a message's role and content, normalized, or raise ValueError with what is wrong."""
    raw_role = message.get("role") if isinstance(message, dict) else None
    role = str(raw_role).strip().lower()
    if role not in ROLES:
        excerpt = json.dumps(raw_role)[:40]
        raise ValueError(f'message {number} has the "role" {excerpt}. Use {", ".join(ROLES)}.')
    content = message.get("content")
    if not isinstance(content, str) or not content.strip():
        raise ValueError(f'message {number} needs some text, in quotes, as its "content".')
    content = content.encode(errors="replace").decode()  # JSON can spell a lone surrogate.
    # Differences that nobody can see are removed, and the text is stripped as `chat` strips a line.
    content = content.replace("\r\n", "\n").replace(NO_BREAK_SPACE, " ")
    return {"role": role, "content": unicodedata.normalize("NFC", content).strip()}
