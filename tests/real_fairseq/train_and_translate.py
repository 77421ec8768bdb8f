"""Run in fairseq's own environment: record what a model does, after training any missing one."""

import json
import sys
from pathlib import Path

import torch
from fairseq.models.transformer import TransformerModel
from fairseq_cli import preprocess, train
from sacremoses import MosesTokenizer
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

SIZES = "--encoder-layers 3 --encoder-embed-dim 32 --encoder-ffn-embed-dim 64"
SIZES += " --encoder-attention-heads 4"
TRAINING = "--arch transformer --optimizer adam --lr 0.004 --max-tokens 600 --dropout 0 --cpu"
TRAINING += " --no-epoch-checkpoints --disable-validation --num-workers 0 --log-format none"


def run(program, arguments):
    sys.argv = ["fairseq", *arguments.split()]
    program.cli_main()


def prepare():
    tokens = {
        language: [
            MosesTokenizer(language).tokenize(line, aggressive_dash_splits=True, return_str=True)
            for line in Path(f"raw.{language}").read_text().splitlines()
        ]
        for language in ("en", "ru")
    }
    with Path("bpecodes").open("w+") as codes:
        learn_bpe([*tokens["en"], *tokens["ru"]], codes, 90)
        bpe = BPE(codes)
    for language, lines in tokens.items():
        Path(f"train.{language}").write_text("".join(f"{bpe.segment(one)}\n" for one in lines))
    run(preprocess, "-s en -t ru --trainpref train --validpref train --destdir .")


@torch.no_grad()
def record(hub, line):
    ids, blocks, attention = hub.encode(line), [], []
    encoder = hub.models[0].encoder
    hooks = [
        module.register_forward_hook(lambda _, inputs, output, kept=kept: kept.append(output))
        for block in encoder.layers
        for module, kept in ((block, blocks), (block.self_attn, attention))
    ]
    final = encoder(ids[None], torch.tensor([len(ids)]))["encoder_out"][0]
    for hook in hooks:
        hook.remove()
    outputs = [
        output[:, 0].tolist()
        for pair in zip(attention, blocks, strict=True)
        for output in (part[0] if isinstance(part, tuple) else part for part in pair)
    ]
    beam = hub.generate([ids], beam=5, max_len_a=2, max_len_b=10)[0]
    return {
        "ids": ids.tolist(),
        "outputs": [*outputs, final[:, 0].tolist()],
        "beam": [(one["tokens"].tolist(), float(one["score"])) for one in beam],
        "translation": hub.decode(beam[0]["tokens"]),
    }


if __name__ == "__main__":
    checkpoint, options = sys.argv[1], " ".join(sys.argv[2:])
    if not Path(checkpoint).exists():
        prepare()
        sizes = f"{SIZES} {SIZES.replace('encoder', 'decoder')}"
        run(train, f". --save-dir . {sizes} {TRAINING} {options}")
    hub = TransformerModel.from_pretrained(
        ".", checkpoint, tokenizer="moses", bpe="subword_nmt", target_lang="ru"
    ).eval()
    lines = Path("test.en").read_text().splitlines()
    Path("recorded.json").write_text(json.dumps([record(hub, line) for line in lines]))
