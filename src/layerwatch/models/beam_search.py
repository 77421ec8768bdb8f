"""Beam search with fairseq's rules, so that all hypotheses agree with it, not only the best."""

from typing import NamedTuple

import torch

from layerwatch.models.decoding import Decoding


class Hypothesis(NamedTuple):
    """`score` is the mean log probability of the tokens, the last of which ends the sentence."""

    tokens: list[int]
    score: float


def beam_search(decoding: Decoding, longest: torch.Tensor, width: int) -> list[list[Hypothesis]]:
    """Each sentence's hypotheses, best first. It is done once `width` of them have ended.

    `longest` holds the number of tokens after which each sentence must end.
    """
    finished: list[list[Hypothesis]] = [[] for _ in longest]
    sentences = torch.arange(len(longest), device=longest.device)
    tokens = sentences.new_tensor(decoding.start).expand(len(longest), -1)
    totals = torch.zeros(len(longest), 1, device=longest.device)
    for step in range(int(longest.max()) + 1):
        must_end = (longest[sentences] <= step).repeat_interleave(totals.shape[1])
        gains, words = _best_words(decoding, tokens, 2 * width, step == 0, must_end)
        candidates = (totals.view(-1, 1) + gains).view(len(sentences), -1)
        scores, picks = candidates.topk(min(2 * width, candidates.shape[1]))
        words = words.reshape(len(sentences), -1).gather(1, picks)
        firsts = torch.arange(0, len(tokens), totals.shape[1], device=tokens.device)
        rows = firsts[:, None] + picks // gains.shape[1]
        ended = words == decoding.end
        for at, rank in (ended & scores.isfinite())[:, :width].nonzero().tolist():
            written = [*tokens[rows[at, rank], len(decoding.start) :].tolist(), decoding.end]
            finished[sentences[at]].append(
                Hypothesis(written, float(scores[at, rank]) / (step + 1))
            )
        going = torch.tensor([len(finished[one]) < width for one in sentences.tolist()])
        going = going.to(longest.device) & (longest[sentences] > step)
        if not going.any():
            break
        unended = ended[going].int().argsort(dim=1, stable=True)[:, :width]
        totals = scores.masked_fill(ended, -torch.inf)[going].gather(1, unended)
        rows, words = (part[going].gather(1, unended).flatten() for part in (rows, words))
        tokens, sentences = torch.cat([tokens[rows], words[:, None]], 1), sentences[going]
        decoding.keep(rows)
    return [sorted(some[:width], key=lambda one: -one.score) for some in finished]


def _best_words(
    decoding: Decoding, tokens: torch.Tensor, count: int, first: bool, must_end: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    logs = decoding.next_logits(tokens).float().log_softmax(1)
    if decoding.pad is not None:
        logs[:, decoding.pad] = -torch.inf
    if first:
        logs[:, decoding.end] = -torch.inf
    logs[must_end, : decoding.end] = logs[must_end, decoding.end + 1 :] = -torch.inf
    gains, words = logs.topk(min(count, logs.shape[1]))
    return gains, words
