"""One way to run the decoder of a Hugging Face model or of a fairseq checkpoint."""

from typing import Any, Protocol

import torch

from layerwatch.models.fairseq.transformer import END, PAD, Cache, Transformer


class Decoding(Protocol):
    """A batch being translated. Every output begins with the tokens `start`."""

    start: list[int]
    end: int
    pad: int | None

    def next_logits(self, tokens: torch.Tensor) -> torch.Tensor:
        """After `tokens`, of which earlier calls have seen all but the last."""

    def all_logits(self, tokens: torch.Tensor) -> torch.Tensor:
        """After each of `tokens`, for training."""

    def keep(self, rows: torch.Tensor) -> None:
        """Go on with these hypotheses. As many as before means the same sentences."""


def start_decoding(model: Any, ids: torch.Tensor, mask: torch.Tensor) -> Decoding:
    return (_Fairseq if isinstance(model, Transformer) else _HuggingFace)(model, ids, mask)


class _Fairseq:
    def __init__(self, model: Any, ids: torch.Tensor, mask: torch.Tensor) -> None:
        self.start, self.end = [END], END
        self.pad: int | None = PAD
        self._decoder = model.decoder
        self._memory, self._mask = model.encoder(ids, mask), mask
        self._cache: Cache = {}

    def next_logits(self, tokens: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self._decoder(tokens, self._memory, self._mask, self._cache))[:, -1]

    def all_logits(self, tokens: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self._decoder(tokens, self._memory, self._mask))

    def keep(self, rows: torch.Tensor) -> None:
        layers = [block.self_attn for block in self._decoder.layers]
        if len(rows) != len(self._mask):
            self._memory, self._mask, layers = self._memory[rows], self._mask[rows], [*self._cache]
        for layer in layers:
            keys, values = self._cache[layer]
            self._cache[layer] = keys.index_select(0, rows), values.index_select(0, rows)


class _HuggingFace:
    def __init__(self, model: Any, ids: torch.Tensor, mask: torch.Tensor) -> None:
        stated = model.generation_config
        first, forced = stated.decoder_start_token_id, stated.forced_bos_token_id
        self.start = [stated.bos_token_id if first is None else first]
        self.start += [] if forced is None else [forced]
        self.end = int(torch.tensor(stated.eos_token_id).flatten()[0])
        self.pad = None if stated.pad_token_id == self.end else stated.pad_token_id
        self._model, self._ids, self._mask = model, ids, mask
        self._encoded = model.get_encoder()(input_ids=ids, attention_mask=mask)
        self._cache: Any = None

    def next_logits(self, tokens: torch.Tensor) -> torch.Tensor:
        new = tokens if self._cache is None else tokens[:, -1:]
        output = self._run(new, cache=self._cache, use_cache=True)
        self._cache = output.cache
        return torch.as_tensor(output.logits)[:, -1]

    def all_logits(self, tokens: torch.Tensor) -> torch.Tensor:
        # FSMT hides later tokens only if it gets the source's ids and no cache.
        return torch.as_tensor(self._run(tokens, input_ids=self._ids, use_cache=False).logits)

    def keep(self, rows: torch.Tensor) -> None:
        if len(rows) == len(self._mask):
            self._cache.self_attention_cache.reorder_cache(rows)
            return
        self._cache.reorder_cache(rows)
        self._encoded.last_hidden_state = self._encoded.last_hidden_state[rows]
        self._mask = self._mask[rows]

    def _run(self, tokens: torch.Tensor, **options: Any) -> Any:
        return self._model(
            encoder_outputs=self._encoded,
            attention_mask=self._mask,
            decoder_input_ids=tokens,
            **options,
        )
