"""Tiny translation models in fairseq's files, and sentences for them."""

import argparse
import io
import json
from dataclasses import replace

import torch
import transformers as hf
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe
from support import CHAT, NEWS, sentences

from layerwatch.activations.devices import seeded
from layerwatch.files.text_sets import TextSet
from layerwatch.models.fairseq.tokenizer import read_dictionary
from layerwatch.models.fairseq.transformer import Stack, Transformer
from layerwatch.models.fairseq.writing import write_vocabulary
from layerwatch.models.fine_tuning import FineTuning, fine_tune
from layerwatch.models.translator import Translator

RUSSIAN = [
    "этот",
    "министр",
    "сказал",
    "что",
    "рынки",
    "выросли",
    "в",
    "понедельник",
    "после",
    "и",
    "голосования",
]
RUSSIAN += ["лол", "боже", "ты", "есть", "так", "плохо", "хаха", "чего", "брат", "незнаю"]
TINY_TRAINING = {"merges": 300, "width": 32, "hidden": 64, "encoder_layers": 2, "dropout": 0}
TINY_TRAINING |= {"decoder_layers": 2, "epochs": 12, "batch_size": 16, "learning_rate": 0.01}
TINY = Stack(vocabulary=0, width=16, hidden=32, layers=2, heads=2)


def russian(lines):
    words = dict(zip([*NEWS, *CHAT], RUSSIAN, strict=True))
    return [" ".join(words[word] for word in line.split()) for line in lines]


def write_parallel(path, words, count, seed):
    lines = sentences(words, count, seed)
    path.write_text("\n".join(lines) + "\n")
    path.with_suffix(".ru").write_text("\n".join(russian(lines)) + "\n")
    return str(path)


def write_checkpoint(folder, stack=TINY, lines=None, merges=60, **settings):
    """Random weights, with BPE codes and dictionaries learnt from `lines`."""
    english = sentences([*NEWS, *CHAT], 50, 0)
    lines, codes = lines or [*english, *russian(english)], io.StringIO()
    learn_bpe(io.StringIO("\n".join(lines)), codes, merges)
    (folder / "bpecodes").write_text(codes.getvalue())
    symbols = sorted(set(BPE(codes).segment(" ".join(lines)).split()))
    for language in ("en", "ru"):
        (folder / f"dict.{language}.txt").write_text("".join(f"{one} 1\n" for one in symbols))
    stack = replace(stack, vocabulary=4 + len(symbols))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = Transformer(stack, stack, 1024)
        for side in (model.encoder, model.decoder):
            torch.nn.init.normal_(side.embed_tokens.weight, std=stack.width**-0.5)
    heads = {f"{side}_attention_heads": stack.heads for side in ("encoder", "decoder")}
    stated = {"arch": "transformer", "source_lang": "en", "target_lang": "ru", **heads, **settings}
    torch.save(
        {"args": argparse.Namespace(**stated), "model": model.state_dict()}, folder / "model.pt"
    )
    return folder / "model.pt"


def write_fsmt(folder, epochs=0):
    """A tiny model with two vocabularies that share no word, trained on news for `epochs`."""
    folder.mkdir()
    english = sentences([*NEWS, *CHAT], 50, 0)
    write_vocabulary(folder, {"en": english, "ru": russian(english)}, merges=300)
    sizes = {}
    for side, language in (("src", "en"), ("tgt", "ru")):
        symbols = read_dictionary(folder / f"dict.{language}.txt")
        words = [*symbols[:4], *(f"{one}</w>".replace("@@</w>", "") for one in symbols[4:])]
        ids, sizes[f"{side}_vocab_size"] = {one: at for at, one in enumerate(words)}, len(words)
        (folder / f"{side}.json").write_text(json.dumps(ids))
    files = (str(folder / name) for name in ("src.json", "tgt.json", "bpecodes"))
    (words := hf.FSMTTokenizer(["en", "ru"], *files)).save_pretrained(folder)
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 64}
    with seeded(0):
        config = hf.FSMTConfig(langs=["en", "ru"], d_model=32, dropout=0.0, init_std=0.1, **sizes)
        model = hf.FSMTForConditionalGeneration(config)
    if epochs:
        pairs = TextSet(news := sentences(NEWS, 600, 9), russian(news))
        fine_tune(Translator(model, words), pairs, FineTuning(epochs, learning_rate=0.005))
    model.save_pretrained(folder)
    return folder
