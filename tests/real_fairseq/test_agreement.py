"""fairseq and we read alike the checkpoints that either of us has trained."""

import json
import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import torch
from project_support import conda_environment, kedro_run, small_translation_project
from support import CHAT, NEWS, sentences
from translation_support import TINY_TRAINING, russian

from layerwatch.files.text_sets import read_parallel
from layerwatch.models.fairseq.training import TranslatorTraining, trained_translator
from layerwatch.models.loading import load_model
from layerwatch.models.translator import Translator

pytestmark = pytest.mark.slow

VARIANTS = {
    "post_norm": "--max-update 250",
    "pre_norm": "--max-update 40 --encoder-normalize-before --decoder-normalize-before"
    " --encoder-learned-pos --decoder-learned-pos --layernorm-embedding --activation-fn gelu"
    " --share-decoder-input-output-embed --no-scale-embedding",
    "ours": "",
}
LINES = [*sentences(NEWS, 15, 8), *sentences(CHAT, 5, 9)]
LINES += ['"The minister\'s vote" rose <5%> & so-bad.', "Привет, 你好!"]


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request, tmp_path_factory):
    packages = ["python=3.10", "fairseq=0.12.3", "pytorch=*=cpu*"]
    programs = conda_environment("fairseq", packages, pip=["sacremoses", "subword-nmt"])
    folder, english = tmp_path_factory.mktemp(request.param), sentences([*NEWS, *CHAT], 600, 0)
    for name, lines in (("raw.en", english), ("raw.ru", russian(english))):
        (folder / name).write_text("".join(f'"{line}", so-bad.\n' for line in lines[:50]))
        with (folder / name).open("a") as file:
            file.write("\n".join(lines[50:]))
    checkpoint = folder / "checkpoint_last.pt"
    if request.param == "ours":
        pairs, settings = read_parallel(folder / "raw.en", "ru"), TINY_TRAINING | {"dropout": 0.1}
        checkpoint = trained_translator(
            pairs, ("en", "ru"), TranslatorTraining(**settings), folder, torch.device("cpu")
        )
        folder = checkpoint.parent
    (folder / "test.en").write_text("\n".join(LINES))
    script = Path(__file__).with_name("train_and_translate.py")
    environment = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1", "PYTHONPATH": ""}
    command = [programs / "python", script, checkpoint.name, VARIANTS[request.param]]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return checkpoint, json.loads((folder / "recorded.json").read_text())


@torch.no_grad()
def test_tokens_and_encoder_activations_agree(trained):
    loaded, outputs = load_model(f"fairseq:{trained[0]}"), []
    encoder = loaded.model.encoder
    for module in [*(one for block in encoder.layers for one in (block.self_attn, block)), encoder]:
        module.register_forward_hook(lambda _, inputs, output: outputs.append(output[0]))
    for ids, expected in zip(loaded.tokenizer(LINES)["input_ids"], trained[1], strict=True):
        assert ids == expected["ids"]
        outputs.clear()
        encoder(torch.tensor([[*ids, 1, 1]]), torch.tensor([[1] * len(ids) + [0, 0]]))
        assert torch.allclose(
            torch.stack(outputs)[:, :-2], torch.tensor(expected["outputs"]), atol=1e-4
        )


def test_all_five_hypotheses_and_their_scores_agree(trained):
    loaded = load_model(f"fairseq:{trained[0]}")
    translator = Translator(loaded.model, loaded.tokenizer)
    for (beam,), expected in zip(translator.search(LINES), trained[1], strict=True):
        tokens, scores = zip(*expected["beam"], strict=True)
        assert [one.tokens for one in beam] == list(tokens)
        assert [one.score for one in beam] == pytest.approx(scores, abs=1e-4)
    assert translator.translate(LINES) == [one["translation"] for one in trained[1]]


@pytest.mark.parametrize("trained", ["post_norm"], indirect=True)
def test_the_checkpoint_goes_through_the_pipeline(trained, tmp_path):
    reporting = kedro_run(
        small_translation_project(tmp_path, f"fairseq:{trained[0]}"), "translation_shift"
    )
    summary = pd.read_csv(reporting / "summary.csv").query("shift == 'chat'").set_index("method")
    assert summary.loc["default", "power"] > 0.7
    chrf = pd.read_csv(reporting / "quality.csv").query("set == 'none'")["chrf"]
    assert chrf.iloc[0] > 25
