"""Work beside a server's own CUDA streams and graphs."""

from collections.abc import Iterable

import torch


def mark_queues(tensors: Iterable[torch.Tensor]) -> list[torch.cuda.Event]:
    """Events after which these tensors, made on this thread's streams, can be read on any."""
    devices = {tensor.device for tensor in tensors if tensor.is_cuda}
    return [torch.cuda.current_stream(device).record_event() for device in devices]


class GraphLookout:
    """While a graph is being recorded, waiting for the device from any thread would spoil it."""

    def __init__(self) -> None:
        self._stream: torch.cuda.Stream | None = None

    def notices_recording(self) -> bool:
        """Whether this thread is recording a graph."""
        if not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
            return False
        self._stream = torch.cuda.current_stream()
        return True

    @property
    def is_recording(self) -> bool:
        """Whether the recording that was last noticed goes on."""
        if self._stream is None:
            return False
        with torch.cuda.stream(self._stream):
            if not (recording := torch.cuda.is_current_stream_capturing()):
                self._stream = None
        return recording
