"""Suspect examples in a form that people can look at."""

from typing import Any

import numpy as np
import torch

from layerwatch.activations.batch import MASK, Batch
from layerwatch.activations.form import InputForm

_LONGEST_TEXT = 2000


def preview(example: Batch, form: InputForm, tokenizer: Any) -> np.ndarray | str:
    """An 8-bit image of shape (H, W, C), or text."""
    main = example.tensors[form.main].cpu()
    if example.texts:
        return example.texts[0][:_LONGEST_TEXT]
    if form.kind == "tokens" and hasattr(tokenizer, "decode"):
        real = example.tensors.get(MASK, torch.ones_like(main)).cpu() != 0
        return str(tokenizer.decode(main[real], skip_special_tokens=True)[:_LONGEST_TEXT])
    if form.kind != "image":
        values = main.flatten().tolist() if main.numel() <= 64 else main.flatten()[:64].tolist()
        return ", ".join(f"{value:g}" for value in values) + (", …" if main.numel() > 64 else "")
    image = form.as_images(main)[0].float()
    image = image[:3] if len(image) >= 3 else image[:1]
    low, high = image.aminmax()
    if low >= 0 and high <= 1:
        low, high = torch.tensor([0, 1])
    return ((image - low) / (high - low + 1e-12) * 255).round().byte().permute(1, 2, 0).numpy()
