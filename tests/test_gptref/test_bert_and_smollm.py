"""BERT and SmolLM2, in the reference and in the solutions' answer cells, beside transformers."""

import json

import pytest
import torch
from torch.testing import assert_close

import gptref
import gptviz
from gptcheck.notebooks.assembling import assemble
from gptref.fast import load_fast
from gptref.io.hub import HUB_IDS, PINNED_REVISIONS, model_file
from support import KNOWN_OUTPUTS, ROOT

pytestmark = [pytest.mark.usefixtures("downloads")]
ODD_TEXT = "It's 2026:\tnaïve 東京 🦒\r\n\n  don't\xa0stop 1234567 "


@pytest.fixture(scope="module")
def answers():
    return {
        name: part.value for name, part in assemble(ROOT / "solutions").items() if part.is_learners
    }


def published(kind, name, **options):
    import transformers

    revision = PINNED_REVISIONS[HUB_IDS[name]]
    return getattr(transformers, kind).from_pretrained(HUB_IDS[name], revision=revision, **options)


def has_known_top(logits, known):
    top = logits.topk(5)
    close = top.values.tolist() == pytest.approx(known["top_logits"], abs=1e-3)
    return close and top.indices.tolist() == known["top_ids"]


@pytest.mark.kernel
@torch.no_grad()
def test_bert_on_a_padded_batch(answers):
    known = KNOWN_OUTPUTS["bert"]
    texts = [
        known["prompt"],
        "A much longer text, with a [MASK] in it, to make the first need padding.",
    ]
    ids = torch.tensor([each.ids for each in gptref.bert_tokenizer().encode_batch(texts)])
    length = len(known["ids"])
    assert ids[0].tolist() == known["ids"] + [0] * (ids.shape[1] - length) and ids[0, -1] == 0
    theirs = published("BertForMaskedLM", "bert")(ids, attention_mask=ids != 0).logits
    bert = gptref.load_bert()
    for model in (bert, gptviz.copy_weights(bert, answers["BERT"](gptref.bert_config()))):
        logits = model(ids)
        assert_close(logits, theirs, atol=1e-3, rtol=0)
        assert_close(logits[0, :length], model(ids[:1, :length])[0], atol=1e-3, rtol=0)
        assert has_known_top(logits[0, 2], known)


@pytest.mark.kernel
@torch.no_grad()
def test_smollm2(answers):
    known, (fast, tokenizer) = KNOWN_OUTPUTS["smollm2"], load_fast("smollm2")
    assert gptref.modern_config() == gptref.ModernConfig()
    assert tokenizer.encode_ordinary(known["prompt"]) == known["ids"]
    ids = torch.tensor([known["ids"] + known["greedy_ids"] + tokenizer.encode_ordinary(ODD_TEXT)])
    theirs = published("LlamaForCausalLM", "smollm2", dtype=torch.float32)(ids).logits
    smollm = gptref.load_smollm()
    for model in (smollm, gptviz.copy_weights(smollm, answers["ModernGPT"](gptref.ModernConfig()))):
        logits = model(ids)
        assert_close(logits, theirs, atol=1e-3, rtol=0)
        assert has_known_top(logits[0, len(known["ids"]) - 1], known)
    assert_close(fast(ids), theirs[:, -1:], atol=1e-3, rtol=0)


def test_smollm2s_tokenizer():
    tokenizer = gptref.HubTokenizer()
    ids = tokenizer.encode_ordinary(ODD_TEXT)
    assert ids == published("AutoTokenizer", "smollm2").encode(ODD_TEXT)
    assert tokenizer.decode(ids) == ODD_TEXT
    assert tokenizer.eot_token not in tokenizer.encode_ordinary("a<|endoftext|>")


def test_a_relative_of_smollm2_that_would_give_nonsense_is_refused(tmp_path):
    config = json.loads(model_file("smollm2", "config.json").read_bytes())
    (tmp_path / "config.json").write_text(json.dumps(config | {"rope_scaling": {"factor": 8}}))
    with pytest.raises(gptref.CourseError, match="rope_scaling"):
        load_fast(tmp_path)
