import argparse
import sys
import types
from dataclasses import replace

import pytest
import torch
import transformers as hf
from support import NEWS, sentences, text_model, tokenizer
from translation_support import TINY, write_checkpoint

from layerwatch import InputError
from layerwatch.models.beam_search import beam_search
from layerwatch.models.decoding import start_decoding
from layerwatch.models.loading import load_model
from layerwatch.models.translator import Translator

SIZES = {"d_model": 16, "max_position_embeddings": 64, "init_std": 0.5}
for side in ("encoder", "decoder"):
    SIZES |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 32}
IDS = {"pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
MODELS = {
    "t5": lambda: hf.T5ForConditionalGeneration(
        hf.T5Config(vocab_size=12, d_model=16, d_kv=8, d_ff=32, num_layers=2, num_heads=2, **IDS)
    ),
    "fsmt": lambda: hf.FSMTForConditionalGeneration(
        hf.FSMTConfig(langs=["en", "ru"], src_vocab_size=12, tgt_vocab_size=12, **SIZES, **IDS)
    ),
    "marian": lambda: hf.MarianMTModel(hf.MarianConfig(vocab_size=12, **SIZES, **IDS)),
    "bart": lambda: hf.BartForConditionalGeneration(hf.BartConfig(vocab_size=12, **SIZES, **IDS)),
}


@pytest.mark.parametrize("kind", MODELS)
@torch.no_grad()
def test_each_hypothesis_has_the_score_that_the_model_gives_it_alone(kind, device):
    model = MODELS[kind]().eval().to(device)
    ids = torch.tensor([[4, 5, 6, 7, 8, 2], [9, 10, 2, 1, 1, 1], [7, 2, 1, 1, 1, 1]], device=device)
    longest = torch.tensor([9, 3, 6], device=device)
    beams = beam_search(start_decoding(model, ids, (ids != 1).long()), longest, 5)
    for source, beam, most in zip(ids, beams, longest, strict=True):
        assert len({tuple(one.tokens) for one in beam}) == 5
        for tokens, score in beam:
            shown = torch.tensor([[2, *tokens[:-1]]], device=device)
            alone = {"input_ids": source[source != 1][None], "decoder_input_ids": shown}
            logs = model(**alone, use_cache=False).logits[0].log_softmax(1)
            assert score == pytest.approx(float(logs[range(len(tokens)), tokens].mean()), abs=1e-4)
            assert len(tokens) <= most + 1


def test_a_sentence_is_translated_once_and_a_long_one_whole(tmp_path):
    loaded = load_model(f"fairseq:{write_checkpoint(tmp_path, max_source_positions=24)}")
    translator, calls = Translator(loaded.model, loaded.tokenizer), []
    loaded.model.encoder.register_forward_hook(lambda module, ids, out: calls.append(len(out)))
    lines = ["a vote", "", "a vote", "Привет 你好"]
    assert translator.translate(lines)[0] == translator.translate(lines[:1])[0]
    assert translator.confidence(lines).isfinite().all()
    assert sum(calls) == 3
    assert len(translator.search([" ".join(sentences(NEWS, 10, 0))])[0]) > 3


def test_a_model_that_does_not_translate_is_refused():
    with pytest.raises(InputError, match="BertModel is not an encoder-decoder"):
        Translator(text_model(), tokenizer())


def test_the_old_layout_gives_the_same_model(tmp_path, monkeypatch):
    path = write_checkpoint(tmp_path)
    state = torch.load(path, weights_only=False)
    weights = state["model"]
    weights["decoder.output_projection.weight"] = weights["decoder.embed_tokens.weight"]
    old = {"encoder.version": torch.ones(1), "decoder.embed_positions._float_tensor": torch.ones(1)}
    for name, tensor in weights.items():
        if "q_proj" in name:
            parts = [weights[name.replace("q_proj", f"{part}_proj")] for part in "qkv"]
            old[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
        elif name.startswith("encoder") and "layer_norm" in name:
            name = name.replace("self_attn_layer_norm", "layer_norms.0")
            old[name.replace("final_layer_norm", "layer_norms.1")] = tensor
        elif not any(part in name for part in ("k_proj", "v_proj", "output_projection")):
            old[name] = tensor
    meter = type("AverageMeter", (), {"__module__": "fairseq.meters"})
    with monkeypatch.context() as patch:
        for name in ("fairseq", "fairseq.meters"):
            patch.setitem(sys.modules, name, types.SimpleNamespace(AverageMeter=meter))
        (used := meter()).count = 3
        state |= {"model": old, "extra_state": {"train_meters": {"loss": used}}}
        torch.save(state, path, _use_new_zipfile_serialization=False)
    read = load_model(f"fairseq:{path}").model.state_dict()
    assert read.keys() == weights.keys()
    assert all(torch.equal(read[name], weights[name]) for name in weights)


def test_fastbpe_codes_give_the_same_tokens(tmp_path):
    path, lines = write_checkpoint(tmp_path), sentences(NEWS, 5, 3)
    expected = load_model(f"fairseq:{path}").tokenizer(lines)
    merges = (tmp_path / "bpecodes").read_text().splitlines()[1:]
    (tmp_path / "bpecodes").write_text("".join(f"{merge} 7\r\n" for merge in merges))
    assert load_model(f"fairseq:{path}").tokenizer(lines) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arch": "lstm_luong_wmt_en_de"}, "architecture 'lstm_luong_wmt_en_de'"),
        ({"arch": "transformer_lm_big"}, "architecture 'transformer_lm_big'"),
        ({"cross_self_attention": True}, "uses cross_self_attention"),
        ({"source_lang": None}, "does not name its languages"),
        ({"note": replace}, "holds a dataclasses.replace"),
    ],
)
def test_what_cannot_be_mapped_is_refused_by_name(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        load_model(f"fairseq:{write_checkpoint(tmp_path, TINY, **settings)}")


def test_files_that_do_not_belong_together_are_named(tmp_path):
    path = write_checkpoint(tmp_path)
    (tmp_path / "dict.ru.txt").write_text("a 1\n")
    with pytest.raises(InputError, match=r"dict\.ru\.txt gives 5 symbols"):
        load_model(f"fairseq:{path}")
    (tmp_path / "bpecodes").unlink()
    with pytest.raises(InputError, match="has no BPE codes"):
        load_model(f"fairseq:{path}")
    torch.save({"args": argparse.Namespace(arch="transformer"), "model": {}}, path)
    with pytest.raises(InputError, match="has no 'encoder.embed_tokens.weight'"):
        load_model(f"fairseq:{path}")
