"""Keep the few most suspect examples of a window or a stream."""

from dataclasses import dataclass, replace

import torch

from layerwatch.inputs.batch import Batch

EVIDENCE = "(evidence)"

_KEPT = 12


@dataclass(frozen=True)
class Suspects:
    """Worst first. Each example is a batch of one, which also holds its `EVIDENCE`."""

    scores: tuple[float, ...] = ()
    examples: tuple[Batch, ...] = ()

    @property
    def rows(self) -> list[int]:
        return [int(example.rows) for example in self.examples]

    def add(self, scores: torch.Tensor, batch: Batch, evidence: torch.Tensor) -> Suspects:
        ranked = list(zip(self.scores, self.examples, strict=True))
        least = self.scores[-1] if len(ranked) == _KEPT else -torch.inf
        for index in scores.argsort(descending=True, stable=True)[:_KEPT, None]:
            if (score := float(scores[index])) > least:
                one = batch if batch.in_pieces else batch.take(index)
                ranked.append(
                    (score, replace(one, tensors=one.tensors | {EVIDENCE: evidence[index]}))
                )
        ranked.sort(key=lambda pair: (-pair[0], int(pair[1].rows)))
        return Suspects(*zip(*ranked[:_KEPT], strict=True))

    def since(self, row: int) -> Suspects:
        pairs = zip(self.scores, self.examples, strict=True)
        return Suspects(*zip(*(pair for pair in pairs if pair[1].rows >= row), strict=True))
