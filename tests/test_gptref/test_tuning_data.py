"""The data of chapters 18 and 19, and the batched decoding that tests models on it."""

import re

import pytest
import torch

import gptref
from gptref.io.chat_templates import ChatTemplate
from support import FOLLOWED_BY_INSTRUCT

INSTRUCTIONS = gptref.checkable_instructions()


def runs_of_words(text, length):
    words = re.findall(r"[a-z0-9']+", text.lower())
    return {tuple(words[at : at + length]) for at in range(len(words) - length + 1)}


def test_the_conversations_are_whole_distinct_and_as_many_as_the_chapter_says():
    training, validation = gptref.varied_chats()
    assert (len(training), len(validation)) == (919, 43)
    assert len({conversation[0]["content"] for conversation in training + validation}) == 962
    for conversation in training + validation:
        roles = [message["role"] for message in conversation]
        assert roles == ["user", "assistant"] * (len(roles) // 2)
        assert all(message["content"].strip() for message in conversation)
    by_kind = gptref.conversations_by_kind()
    assert all(len(conversation) >= 4 for conversation in by_kind["turns"])
    assert all("\n" in conversation[1]["content"] for conversation in by_kind["poem"])


def test_no_instruction_shares_four_words_in_a_row_with_a_conversation():
    training, validation = gptref.varied_chats()
    seen = set()
    for conversation in training + validation:
        for message in conversation:
            seen |= runs_of_words(message["content"], 4)
    assert len(INSTRUCTIONS) == 60
    assert [each.text for each in INSTRUCTIONS if runs_of_words(each.text, 4) & seen] == []


def test_an_instruction_is_followed_by_its_example_and_by_no_lazy_reply():
    for each in INSTRUCTIONS:
        assert each.is_followed_by(each.example), each.text
        for lazy in ("", "It is a thing.", each.text, f"{each.text}\n{each.example}"):
            assert not each.is_followed_by(lazy), (each.text, lazy)


@pytest.mark.parametrize(
    ("start", "reply"),
    [
        ("Jot down three fruits", "Apples and pears."),
        ("Jot down three fruits", "Apple, apple, apple."),
        ("Jot down three fruits", "Apple, pear, plum and fig."),
        ("Using a single word", "It is April."),
        ("Compose a verse of two lines", "The moon is out tonight."),
        ("Pick out only the price", "The kettle in aisle nine is $24."),
        ("I'd like these words in block capitals", "Quiet please"),
    ],
)
def test_a_reply_that_breaks_one_rule_fails(start, reply):
    [instruction] = [each for each in INSTRUCTIONS if each.text.startswith(start)]
    assert not instruction.is_followed_by(reply)


def test_new_pairs_share_no_prompt_and_no_three_words_in_a_row_with_the_training_pairs():
    training, validation, test = gptref.varied_pairs()
    assert (len(training), len(validation), len(test)) == (144, 24, 60)
    assert len({chosen[0]["content"] for chosen, _ in training + validation + test}) == 228

    def phrases(pairs):
        replies = [side[1]["content"] for pair in pairs for side in pair]
        return set().union(*(runs_of_words(reply, 3) for reply in replies))

    assert phrases(training) & phrases(validation + test) == set()


def test_the_shorter_reply_is_not_usually_the_chosen_one():
    for pairs in gptref.varied_pairs():
        shorter = [len(kind[1]["content"]) < len(rude[1]["content"]) for kind, rude in pairs]
        assert sum(shorter) < 0.6 * len(pairs)


@pytest.mark.parametrize("seed", range(4))
def test_prompts_that_are_continued_together_get_what_each_gets_alone(seed):
    torch.manual_seed(seed)
    config = gptref.ModernConfig(7, 32, d_model=16, n_heads=4, n_kv_heads=2, n_layers=2, d_hidden=9)
    model = gptref.ModernGPT(config)
    gptref.add_lora(model, rank=2, alpha=4)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    prompts = [torch.randint(7, (length,)).tolist() for length in (1, 9, 4, 2, 6, 9)]
    for stop_id in range(7):
        alone = [gptref.stream_ids(model, torch.tensor([p]), 8, 32, stop_id) for p in prompts]
        assert gptref.continue_all(model, prompts, 8, stop_id) == [list(ids) for ids in alone]


def test_a_large_frequency_penalty_lets_no_token_come_twice():
    torch.manual_seed(0)
    config = gptref.ModernConfig(9, 32, d_model=8, n_heads=2, n_kv_heads=1, n_layers=1, d_hidden=5)
    model, prompts, never = gptref.ModernGPT(config), [[1], [4]], 99
    assert all(len(set(ids)) < 9 for ids in gptref.continue_all(model, prompts, 9, never))
    for ids in gptref.continue_all(model, prompts, 9, never, frequency_penalty=1000):
        assert sorted(ids) == list(range(9))


@pytest.mark.slow
def test_the_published_assistant_follows_as_many_as_chapter_18_says(downloads):
    """In its own template, and with 128 tokens for a reply, since it writes at length."""
    name = "smollm2-instruct"
    tokenizer = gptref.HubTokenizer(name)
    template = ChatTemplate(name, tokenizer)
    prompts = [template.prompt([{"role": "user", "content": each.text}]) for each in INSTRUCTIONS]
    [end_of_turn] = template.stop_ids - {tokenizer.eot_token}
    written = gptref.continue_all(gptref.load_smollm(name), prompts, 128, end_of_turn)
    followed = [
        instruction.is_followed_by(tokenizer.decode(ids))
        for instruction, ids in zip(INSTRUCTIONS, written, strict=True)
    ]
    assert abs(sum(followed) - FOLLOWED_BY_INSTRUCT) <= 1


def test_stream_ids_penalises_tokens_that_have_left_the_context():
    def model(ids):
        return torch.tensor([[[3.0, 2.0, 1.0, 0.0]]])

    stream = gptref.stream_ids(model, torch.tensor([[0]]), 4, context_length=1, frequency_penalty=9)
    assert list(stream) == [0, 1, 2, 3]
