"""Average an image over a grid of cells."""

from functools import lru_cache

import torch


def cell_means(images: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    """Adaptive average pooling, which Apple's GPUs have only for sizes that divide."""
    height, width = images.shape[-2:]
    across = images @ _weights(width, columns, images.device, images.dtype)
    return (across.mT @ _weights(height, rows, images.device, images.dtype)).mT


@lru_cache(maxsize=256)
@torch.inference_mode(False)
def _weights(size: int, cells: int, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    places, edges = torch.arange(size)[:, None], torch.arange(cells + 1) * size
    inside = (places >= edges[:-1] // cells) & (places * cells < edges[1:])
    return (inside / inside.sum(0)).to(device, dtype)
