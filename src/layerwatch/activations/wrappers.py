"""Find the network, and its way of preparing inputs, in the object that a user serves."""

from typing import Any, NamedTuple

from torch import nn

from layerwatch.errors import InputError

# These tasks give the model pairs, or several inputs, for each example.
_PAIRED_TASKS = "zero-shot", "question-answering", "text-to-", "any-to-any"


class Served(NamedTuple):
    model: nn.Module
    tokenizer: Any = None
    processor: Any = None


def is_served(given: Any) -> bool:
    model = given.model if hasattr(given, "preprocess") and hasattr(given, "task") else given
    return isinstance(model, nn.Module)


def unwrap(served: Any) -> Served:
    """Take a module, a SentenceTransformer or a Hugging Face pipeline."""
    if isinstance(served, nn.Module):
        return Served(served, served.tokenizer if is_sentence_encoder(served) else None)
    if not is_served(served):
        raise InputError(
            "The model must be a torch.nn.Module or a Hugging Face pipeline, not a "
            f"{type(served).__name__}. To test the data alone, use Detector() with no model."
        )
    if any(word in served.task for word in _PAIRED_TASKS):
        raise InputError(
            f"A {served.task} pipeline builds its model's input from several parts. Pass "
            "pipeline.model, and fit on the tensors that it gets."
        )
    processor = served.image_processor or served.feature_extractor
    return Served(served.model, None if processor else served.tokenizer, processor)


def is_sentence_encoder(model: nn.Module) -> bool:
    return hasattr(model, "encode") and hasattr(model, "max_seq_length")
