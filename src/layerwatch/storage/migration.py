"""Rewrite a tree of format 1, which named Python classes, as a document of format 2."""

from typing import Any

import torch

from layerwatch.errors import InputError

# By class of format 1: its record, and the fields that it did not have.
_RECORDS: dict[str, tuple[str, dict[str, Any]]] = {
    "FittedDetector": ("detector", dict.fromkeys(("targets", "balance", "profile", "layout"))),
    "Settings": (
        "settings",
        {
            "kind": None,
            "output": None,
            "has_forward": False,
            "has_processor": False,
            "autocast": None,
        },
    ),
    "Identity": ("identity", {}),
    "InputForm": ("input_form", {"sides": {"dict": {}}, "padding": None, "fills": None}),
    "Preparation": ("preparation", {"sample_rate": None}),
    "StoredTokenizer": ("tokenizer", {}),
    "EffectScale": ("effect_scale", {"largest": False}),
    "Usual": ("levels", {}),
    "AccuracyEstimator": (
        "accuracy_estimator",
        {"reference_f1": None, "threshold": None, "most_entropy": None, "may_doubt": False},
    ),
    "SecondOpinion": ("second_opinion", {}),
    "Tap": ("tap", {}),
    "ChannelSummaries": ("channel_summaries", {"meaning": "logits"}),
    "OutputScores": ("output_scores", {"meaning": "logits"}),
    "SampledOutputs": ("sampled_outputs", {}),
    "TokenOutputs": ("token_outputs", {}),
    "Default": ("default_method", {}),
    "PermutationTest": ("permutation_test", {"signatures": None}),
    "Scorer": (
        "scorer",
        {"novelty": None, "common_classes": [], "cells": None, "nullable": 0, "directions": None},
    ),
    "Recognizer": ("recognizer", {}),
    "Whitening": ("whitening", {}),
    "KsBoost": ("ks_boost_method", {}),
    "BoostedKs": ("boosted_ks", {}),
    "Trees": ("trees", {}),
    "Baseline": ("baseline_method", {}),
    "BonferroniKs": ("bonferroni_ks", {}),
    "StreamState": ("stream_state", {}),
    "Guarantee": ("guarantee", {}),
    "Sums": ("shiryaev_roberts", {}),
    "Batch": ("batch", {}),
    "CheckState": ("check_state", {"segments": {"dict": {}}, "folder": None}),
    "Receipt": ("receipt", {}),
    "ImageSet": ("image_set", {}),
    "TextSet": ("text_set", {}),
    "Suite": ("image_suite", {}),
    "Shift": ("shift", {}),
}


def from_format_1(node: Any, tensors: list[torch.Tensor]) -> Any:
    """`tensors` gains those that the new fields need."""
    match node:
        case {"class": name, "dict": fields}:
            if name not in _RECORDS:
                raise InputError(f"its {name} is a pipeline's intermediate result. Run that again.")
            record, added = _RECORDS[name]
            fields = {key: from_format_1(item, tensors) for key, item in fields.items()}
            return {record: _reshaped(record, added | fields, tensors)}
        case {"dict": items}:
            return {"dict": {key: from_format_1(item, tensors) for key, item in items.items()}}
        case {"list": items} | {"tuple": items}:
            return [from_format_1(item, tensors) for item in items]
    return node


def _reshaped(record: str, fields: dict[str, Any], tensors: list[torch.Tensor]) -> dict[str, Any]:
    def empty(tag: str, dtype: torch.dtype = torch.long) -> dict[str, int]:
        tensors.append(torch.empty(0, dtype=dtype))
        return {tag: len(tensors) - 1}

    match record:
        case "detector":
            (aggregator,) = fields["aggregator"].values()
            parts = {"evidence": aggregator.pop("calibration"), "groups": aggregator.pop("groups")}
            # Format 1 kept no fingerprints if clean data repeated itself. Any repeat then counts.
            parts["seen"], natural = fields["seen"], not len(tensors[fields.pop("seen")["tensor"]])
            rates = {"prints": empty("tensor"), "rates": empty("tensor", torch.float64)}
            parts |= {"run_length": 1, "repeats": {"repeat_rates": rates | {"other": int(natural)}}}
            fields["calibration"] = {"calibration": parts}
            fields["levels"] = fields.pop("usual", None)
            fields.setdefault("accuracy", None)
            fields["model"] = fields["identity"]["identity"]["name"]
        case "input_form":
            fields["kind"] = "text" if fields["kind"] == "tokens" else fields["kind"]
        case "accuracy_estimator":
            fields["reads_input"] = fields.pop("first_feature") == 0
            fields["reference"] = fields.pop("accuracy")
            del fields["distances"]
        case "batch":
            if (named := fields["tensors"]["dict"]).keys() == {"evidence", "right"}:
                named["correctness"] = named.pop("right")
        case "shiryaev_roberts":
            return {key: item for key, item in fields.items() if not key.startswith("open_")}
        case "stream_state":
            scores, examples = ([pair[at] for pair in fields["suspects"]] for at in (0, 1))
            fields["suspects"] = {"suspects": {"scores": scores, "examples": examples}}
            inputs = {"prints": empty("array"), "counted_at": empty("array"), "streak": []}
            fields["inputs"] = {
                "recent_inputs": inputs | {"since": fields["examples"], "reported": False}
            }
            fields |= {
                "counted": fields["read"],
                "last_read": fields["examples"] - 1,
                "run_length": 1,
            }
            readings, fields["episode"], fields["aftermath"] = fields.pop("at_alarm"), None, None
            if readings:
                episode = {key: fields[key] for key in ("sums", "suspects")} | {"frozen": False}
                fields["episode"] = {"episode": episode | {"readings": readings}}
                following = {"confirmed": fields["last_read"], "wait": 0}
                fields["aftermath"] = {
                    "aftermath": following | dict.fromkeys(("since", "sample", "sums"))
                }
        case "check_state":
            stream = dict.fromkeys(("detector", "guarantee", "recent", "at_alarm"))
            stream |= {"sums": fields.pop("sums"), "examples": fields.pop("position")}
            stream |= {"read": 0, "alarms": 0, "suspects": []}
            fields["stream"] = {"stream_state": _reshaped("stream_state", stream, tensors)}
    return fields
