"""A small image track, and files to deliver to it."""

import numpy as np
import torch

from layerwatch.files.image_sets import to_bytes

PARAMETERS = {
    "image": {
        "data": {"held_out": 1200},
        "training": {"width": 8, "epochs": 3, "batch_size": 64},
    },
    "lifecycle": {
        "image": {
            "checking": {"settle_seconds": 0},
            "retraining": {"epochs": 3, "batch_size": 64},
        }
    },
}


def noisy(images, seed):
    grain = torch.randn(images.shape, generator=torch.Generator().manual_seed(seed))
    return to_bytes(images / 255 + 0.35 * grain)


def deliver(path, images, labels=None):
    """Under a hidden name first, as a careful sender would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    np.savez(draft, images=images[:, 0], **({} if labels is None else {"labels": labels}))
    draft.rename(path)
