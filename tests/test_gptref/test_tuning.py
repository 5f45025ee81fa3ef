"""Chapters 18 and 19, against transformers, peft and TRL."""

import pytest
import torch
from safetensors.torch import load_file

import gptref
from gptref import ModernConfig, ModernGPT
from gptref.challenges.ch19 import best_policy
from gptref.io.model_folder import published_names

CONFIG = ModernConfig(40, 32, d_model=16, n_heads=4, n_kv_heads=2, n_layers=2, d_hidden=24)
# Each is a prompt, a chosen reply and a rejected one.
PAIRS = [([3, 4, 5], [6, 7, 0], [8, 0]), ([9], [10, 0], [11, 12, 13, 14, 0])]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def twins():
    """A small ModernGPT, and transformers' Llama with the same weights."""
    from transformers import LlamaConfig, LlamaForCausalLM

    own = ModernGPT(CONFIG)
    own.token.weight.data *= 0.3
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    settings = {"rms_norm_eps": CONFIG.eps, "rope_theta": CONFIG.rotary_base, "pad_token_id": None}
    theirs = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=40,
            hidden_size=16,
            intermediate_size=24,
            tie_word_embeddings=True,
            **sizes,
            **settings,
        )
    )
    assert theirs.load_state_dict(published_names(own.state_dict()), strict=False).missing_keys == [
        "lm_head.weight"
    ]
    return own, theirs


def batch(side):
    chats = [(p[0] + p[side], [False] * len(p[0]) + [True] * len(p[side])) for p in PAIRS]
    return gptref.chat_batch(chats, 0)


def test_lora_trains_and_merges_as_pefts_does():
    from peft import LoraConfig, get_peft_model

    own, theirs = twins()
    gptref.add_lora(own, 3, 12)
    theirs = get_peft_model(
        theirs, LoraConfig(r=3, lora_alpha=12, target_modules=["q_proj", "v_proj"])
    )
    weights = [[p for p in each.parameters() if p.requires_grad] for each in (own, theirs)]
    for ours, pefts in zip(*weights, strict=True):
        assert ours.shape == pefts.shape and ours.any() == pefts.any()
        ours.data.copy_(pefts)

    inputs, targets = batch(2)
    # transformers shifts the labels itself.
    ids = torch.tensor([[3, 4, 5, 8, 0, 0], [9, 11, 12, 13, 14, 0]])
    labels = torch.tensor([[-100, -100, -100, 8, 0, -100], [-100, 11, 12, 13, 14, 0]])
    optimizer, history = torch.optim.SGD([*weights[0], *weights[1]], 0.1), []
    for _ in range(5):
        optimizer.zero_grad()
        losses = gptref.reply_loss(own(inputs), targets), theirs(ids, labels=labels).loss
        torch.testing.assert_close(*losses)
        sum(losses).backward()
        optimizer.step()
        history.append(losses[0].item())
    assert history[-1] < history[0] - 0.05
    merged = theirs.merge_and_unload().model.layers[1].self_attn.v_proj.weight
    torch.testing.assert_close(gptref.merge_lora(own.blocks[1].attention.value).weight, merged)


def test_the_dpo_loss_and_its_gradient_are_trls(tmp_path):
    from datasets import Dataset
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast
    from trl import DPOConfig, DPOTrainer

    (policy, their_policy), (reference, their_reference) = twins(), twins()
    words = Tokenizer(models.WordLevel({f"w{i}.": i for i in range(40)}, "w1."))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    texts = [["".join(f" w{i}." for i in ids) for ids in pair] for pair in PAIRS]
    trainer = DPOTrainer(
        their_policy,
        their_reference,
        DPOConfig(str(tmp_path), beta=0.3, use_cpu=True, bf16=False),
        train_dataset=Dataset.from_list(
            [dict(zip(("prompt", "chosen", "rejected"), pair, strict=True)) for pair in texts]
        ),
        processing_class=PreTrainedTokenizerFast(
            tokenizer_object=words, eos_token="w0.", pad_token="w0."
        ),
    )
    wanted = trainer.compute_loss(their_policy, trainer.data_collator(list(trainer.train_dataset)))
    loss = gptref.dpo_loss(policy, reference, batch(1), batch(2), 0.3)
    torch.testing.assert_close(loss, wanted)
    (loss + wanted).backward()
    their_norm = their_policy.model.norm.weight
    torch.testing.assert_close(policy.final_norm.scale.grad, their_norm.grad)
    assert abs(loss.item() - 0.693) > 0.01


def test_no_policy_beats_the_best_one():
    reference, rewards = torch.randn(6).softmax(0), torch.randn(6)
    best = best_policy(reference, rewards, 0.7)
    others = (best.log() + 0.3 * torch.randn(200, 6)).softmax(-1)

    def worth(p):
        return (p * (rewards - 0.7 * (p / reference).log())).sum(-1)

    assert worth(best) > worth(others).max()


def test_the_held_out_questions_share_no_fact_with_the_rest():
    training, held_out = gptref.instruction_chats()
    for role in (0, 1):
        assert len({each[role]["content"] for each in training + held_out}) == 72
    assert (len(training), len(held_out)) == (48, 24)


def test_a_saved_assistant_opens_here_and_in_transformers(tmp_path, downloads):
    from transformers import AutoTokenizer

    model = gptref.load_smollm()
    model.blocks[4].attention.query.weight.data += 0.01
    folder = gptref.save_model(model, tmp_path / "new" / "my assistant")
    assert [each.name for each in folder.parent.iterdir()] == ["my assistant"]
    torch.testing.assert_close(gptref.load_smollm(folder).state_dict(), model.state_dict())
    assert "model.layers.4.self_attn.q_proj.weight" in load_file(folder / "model.safetensors")

    messages = gptref.chat("Who?", "Me.") + gptref.chat("Why?", "")
    ids, _ = gptref.encode_chat(messages, gptref.HubTokenizer(folder).encode_ordinary, 0)
    theirs = AutoTokenizer.from_pretrained(folder)
    prompt = theirs.apply_chat_template(messages[:-1], add_generation_prompt=True)
    assert prompt["input_ids"] == ids[:-1]

    with pytest.raises(gptref.CourseError, match="exists already"):
        gptref.save_model(model, folder)
