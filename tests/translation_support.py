"""Tiny translation models in fairseq's files, and sentences for them."""

import argparse
import io
from dataclasses import replace

import torch
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe
from support import CHAT, NEWS, sentences

from layerwatch.models.fairseq.transformer import Stack, Transformer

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
