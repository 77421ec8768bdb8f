"""Small networks with fixed weights, and a tokenizer that needs no download."""

import random

import torch
from torch import nn

NEWS = ["the", "minister", "said", "that", "markets", "rose", "on", "monday", "after", "a", "vote"]
CHAT = ["lol", "omg", "u", "r", "so", "bad", "haha", "wtf", "bro", "idk"]


def _fixed(build):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(1)
        return build()


def mlp(features=8):
    return _fixed(lambda: nn.Sequential(nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, 3)))


def cnn(channels=1):
    return _fixed(
        lambda: nn.Sequential(
            nn.Conv2d(channels, 8, 3, 2),
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            nn.Conv2d(8, 16, 3, 2),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
            nn.Linear(64, 10),
        )
    )


def listener():
    return _fixed(
        lambda: nn.Sequential(
            nn.Unflatten(1, (1, -1)),
            nn.Conv1d(1, 8, 16, 8),
            nn.ReLU(),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
            nn.Linear(8, 3),
        )
    )


def sentences(words, count, seed):
    generator = random.Random(seed)
    return [" ".join(generator.choices(words, k=generator.randint(3, 20))) for _ in range(count)]


def tokenizer(words=(*NEWS, *CHAT)):
    import tokenizers
    import transformers

    vocabulary = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]")


def text_model(kind="bert"):
    import transformers as hf

    builders = {
        "bert": lambda: hf.BertModel(
            hf.BertConfig(
                vocab_size=40,
                hidden_size=16,
                num_hidden_layers=2,
                num_attention_heads=2,
                intermediate_size=32,
                max_position_embeddings=32,
            )
        ),
        "gpt2": lambda: hf.GPT2LMHeadModel(
            hf.GPT2Config(vocab_size=40, n_embd=16, n_layer=2, n_head=2, n_positions=32)
        ),
        "t5": lambda: hf.T5ForConditionalGeneration(
            hf.T5Config(vocab_size=40, d_model=16, d_kv=8, d_ff=32, num_layers=2, num_heads=2)
        ),
    }
    return _fixed(builders[kind])


def frames(count, likeness=0.95, features=8):
    """Standard normal rows, each of which is like the one before."""
    rows = torch.randn(count, features)
    for at in range(1, count):
        rows[at] = likeness * rows[at - 1] + (1 - likeness**2) ** 0.5 * rows[at]
    return rows


def runs(count, length, features=8):
    """Standard normal rows, in runs that share a quarter of their variance."""
    rows = 0.5 * torch.randn(count, 1, features) + 0.75**0.5 * torch.randn(count, length, features)
    return rows.flatten(0, 1)
