"""Read a fairseq checkpoint of any layout, without running code from it."""

import argparse
import collections
from pathlib import Path
from typing import Any

import torch

from layerwatch.errors import InputError
from layerwatch.files.torch_files import read_torch_file
from layerwatch.models.fairseq.tokenizer import FairseqTokenizer, read_dictionary
from layerwatch.models.fairseq.transformer import ACTIVATIONS, Stack, Transformer

Weights = dict[str, torch.Tensor]

_OTHER_FAMILIES = ("transformer_lm", "transformer_align", "transformer_pointer", "transformer_mono")
_UNMAPPED = ("cross_self_attention", "no_cross_attention", "no_token_positional_embeddings")
_CODES = ("bpecodes", "code", "codes", "bpe.codes", "bpe.code")


class _Inert:
    """Stands in for the training meters that old checkpoints hold."""


_ALLOWED: dict[str, Any] = {
    "argparse.Namespace": argparse.Namespace,
    "collections.defaultdict": collections.defaultdict,
    **{
        f"{module}.{meter}Meter": _Inert
        for module in ("fairseq.meters", "fairseq.logging.meters")
        for meter in ("Average", "Time", "Stopwatch")
    },
}


def read_checkpoint(
    path: Path,
    source: str | None = None,
    target: str | None = None,
    codes: str | None = None,
    normalize: bool | None = None,
) -> tuple[Transformer, FairseqTokenizer]:
    """The dictionaries lie beside the checkpoint, as do the BPE codes unless they are named."""
    settings, weights = _open(path)
    model = _build(path, settings, _current_layout(weights))
    source = source or settings.get("source_lang") or _language_of(model.encoder.stack, path.parent)
    target = target or settings.get("target_lang") or _language_of(model.decoder.stack, path.parent)
    if not source or not target:
        raise InputError(f"{path} does not name its languages: give `source` and `target`.")
    merges = Path(codes) if codes else _find_codes(path.parent)
    longest = model.config.max_position_embeddings
    normalize = settings.get("normalize_punctuation") if normalize is None else normalize
    tokenizer = FairseqTokenizer(path.parent, (source, target), merges, longest, normalize)
    for language, symbols, stack in (
        (source, tokenizer.source_symbols, model.encoder.stack),
        (target, tokenizer.target_symbols, model.decoder.stack),
    ):
        if len(symbols) != stack.vocabulary:
            raise InputError(
                f"dict.{language}.txt gives {len(symbols)} symbols, "
                f"but {path} was trained with {stack.vocabulary}."
            )
    return model, tokenizer


def _language_of(stack: Stack, folder: Path) -> str | None:
    """fairseq does not record languages that it inferred; a dictionary's size may tell."""
    paths = [
        one for one in folder.glob("dict.*.txt") if len(read_dictionary(one)) == stack.vocabulary
    ]
    return paths[0].stem.removeprefix("dict.") if len(paths) == 1 else None


def _find_codes(folder: Path) -> Path:
    for name in _CODES:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{folder} has no BPE codes ({', '.join(_CODES)}): name the file as `codes`.")


def _open(path: Path) -> tuple[dict[str, Any], Weights]:
    state = read_torch_file(path, _ALLOWED)
    if not isinstance(state, dict) or not (state.get("cfg") or state.get("args")):
        raise InputError(f"{path} is not a fairseq checkpoint: it holds no settings.")
    cfg = state.get("cfg") or {}
    parts = state.get("args"), cfg.get("task"), cfg.get("model")
    return {key: value for part in parts for key, value in _flat(part).items()}, state["model"]


def _flat(part: Any, prefix: str = "") -> dict[str, Any]:
    """Hydra's `encoder.layers` becomes argparse's `encoder_layers`."""
    flat: dict[str, Any] = {}
    for key, value in (vars(part) if isinstance(part, argparse.Namespace) else part or {}).items():
        flat |= _flat(value, f"{key}_") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _current_layout(old: Weights) -> Weights:
    weights = {}
    for name, tensor in old.items():
        name = name.replace("layer_norms.0", "self_attn_layer_norm")
        name = name.replace("layer_norms.1", "final_layer_norm")
        name = name.replace("decoder.embed_out", "decoder.output_projection.weight")
        if "in_proj_" in name:
            for part, third in zip("qkv", tensor.float().chunk(3), strict=True):
                weights[name.replace("in_proj_", f"{part}_proj.")] = third.clone()
        elif not name.endswith((".version", "._float_tensor")):
            weights[name] = tensor.float()
    if "decoder.embed_tokens.weight" in weights:
        tied = weights["decoder.embed_tokens.weight"]
        weights.setdefault("decoder.output_projection.weight", tied)
    return weights


def _build(path: Path, settings: dict[str, Any], weights: Weights) -> Transformer:
    name = str(settings.get("arch") or settings.get("_name"))

    def refusal(cause: str) -> InputError:
        return InputError(f"Cannot map the architecture {name!r} of {path}: {cause}.")

    if not name.startswith("transformer") or name.startswith(_OTHER_FAMILIES):
        raise refusal("it is not fairseq's Transformer for translation")
    if used := [option for option in _UNMAPPED if settings.get(option)]:
        raise refusal(f"it uses {used[0]}")
    if (activation := settings.get("activation_fn") or "relu") not in ACTIVATIONS:
        raise refusal(f"it uses the activation {activation}")
    longest = min(settings.get(f"max_{side}_positions") or 1024 for side in ("source", "target"))
    try:
        stacks = [_stack(side, activation, settings, weights) for side in ("encoder", "decoder")]
    except KeyError as error:
        raise refusal(f"it has no {error}") from error
    with torch.device("meta"):
        model = Transformer(stacks[0], stacks[1], longest)
    if odd := sorted(weights.keys() ^ model.state_dict().keys()):
        raise refusal(f"it {'has' if odd[0] in weights else 'lacks'} the weight {odd[0]}")
    model.load_state_dict(weights, assign=True)
    return model.eval()


def _stack(side: str, activation: str, settings: dict[str, Any], weights: Weights) -> Stack:
    vocabulary, width = weights[f"{side}.embed_tokens.weight"].shape
    return Stack(
        vocabulary,
        width,
        hidden=len(weights[f"{side}.layers.0.fc1.bias"]),
        layers=sum(name.startswith(side) and name.endswith(".fc1.bias") for name in weights),
        heads=settings[f"{side}_attention_heads"],
        activation=activation,
        norm_first=bool(settings.get(f"{side}_normalize_before")),
        final_norm=f"{side}.layer_norm.weight" in weights,
        embedding_norm=f"{side}.layernorm_embedding.weight" in weights,
        scaled=not settings.get("no_scale_embedding"),
        learned_positions=len(weights.get(f"{side}.embed_positions.weight", ())),
    )
