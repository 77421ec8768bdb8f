"""One contract for many kinds of network: quiet on clean data, loud on shifted data."""

import warnings

import pytest
import torch
from support import CHAT, NEWS, cnn, mlp, sentences, text_model, tokenizer
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torchvision.models import SwinTransformer, VisionTransformer

from layerwatch import Detector, InputError


class Net(nn.Module):
    def __init__(self, forward, **layers):
        super().__init__()
        self.run = forward
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.run(self, x)


def scripted():
    if not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.script(mlp())


def encoder(batch_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=batch_first)


def packed(net, x):
    lengths = 3 + (x[:, 0, 0] > 0) * 4
    return net.rnn(pack_padded_sequence(x, lengths.cpu(), True, False))[1][-1]


def stepped(net, x):
    state = None
    for step in x.unbind(1):
        state = net.cell(step, state)
    return state


def padded(net, x):
    return net.encoder(
        x, src_key_padding_mask=(x[:, :1, 0] > 0) & (torch.arange(12, device=x.device) > 7)
    )[:, 0]


NETWORKS = {
    "mlp": (mlp, (8,)),
    "one_linear_layer": (lambda: nn.Linear(8, 2), (8,)),
    "regressor": (
        lambda: Net(
            lambda n, x: n.b(n.a(x).tanh()).squeeze(), a=nn.Linear(8, 16), b=nn.Linear(16, 1)
        ),
        (8,),
    ),
    "sampling_autoencoder": (
        lambda: Net(
            lambda n, x: (n.b((z := n.a(x)) + torch.randn_like(z)), z),
            a=nn.Linear(8, 3),
            b=nn.Linear(3, 8),
        ),
        (8,),
    ),
    "twice_and_never": (
        lambda: Net(
            lambda n, x: {"y": n.a(n.act(n.a(x)))},
            a=nn.Linear(8, 8),
            act=nn.ReLU(True),
            unused=nn.Linear(2, 2),
        ),
        (8,),
    ),
    "scripted": (scripted, (8,)),
    "compiled": (lambda: torch.compile(mlp(), backend="eager"), (8,)),
    "float16": (lambda: mlp().half(), (8,)),
    "float64": (lambda: mlp().double(), (8,)),
    "bfloat16_cnn": (lambda: cnn(3).bfloat16(), (3, 16, 16)),
    "channels_last_input": (
        lambda: Net(lambda n, x: n.net(x.permute(0, 3, 1, 2)), net=cnn(3)),
        (16, 16, 3),
    ),
    "vit": (lambda: VisionTransformer(16, 4, 2, 2, 16, 32, num_classes=5), (3, 16, 16)),
    "swin": (lambda: SwinTransformer([2, 2], 8, [2], [2], [4, 4], num_classes=5), (3, 16, 16)),
    "lstm": (lambda: nn.LSTM(8, 6, batch_first=True, bidirectional=True), (12, 8)),
    "time_first_inside": (
        lambda: Net(
            lambda n, x: n.head(n.rnn(x.transpose(0, 1))[0][-1]),
            rnn=nn.GRU(8, 6),
            head=nn.Linear(6, 2),
        ),
        (12, 8),
    ),
    "packed": (lambda: Net(packed, rnn=nn.GRU(8, 6, batch_first=True)), (12, 8)),
    "cell": (lambda: Net(stepped, cell=nn.GRUCell(8, 6)), (12, 8)),
    "transformer": (lambda: encoder(True), (12, 8)),
    "nested_tensors": (lambda: Net(padded, encoder=encoder(True)), (12, 8)),
    "audio": (
        lambda: Net(
            lambda n, x: n.b(n.a(x[:, None]).relu()).mean(2),
            a=nn.Conv1d(1, 8, 40, 20),
            b=nn.Conv1d(8, 4, 3),
        ),
        (2000,),
    ),
}


def assert_detects(detector, clean, shifted):
    assert detector.test(clean).p_value > 0.002
    result = detector.test(shifted)
    assert result.p_value < 0.01
    assert result.layers


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("name", NETWORKS)
def test_network(name, device):
    build, shape = NETWORKS[name]
    detector = Detector(build().to(device)).fit(torch.randn(200, *shape))
    assert_detects(detector, torch.randn(40, *shape), 1.5 * torch.randn(40, *shape) + 0.5)
    assert detector.test(torch.randn(1, *shape)).size == 1


@pytest.mark.parametrize("build", [lambda: nn.LSTM(8, 6), lambda: encoder(False)])
def test_a_time_first_model_takes_examples_along_axis_1(build):
    detector = Detector(build()).fit(torch.randn(12, 200, 8))
    assert_detects(detector, torch.randn(12, 40, 8), torch.randn(12, 40, 8) + 0.5)
    assert detector.test(torch.randn(12, 7, 8)).size == 7
    assert detector.test(list(torch.randn(5, 12, 8))).size == 5
    with pytest.raises(InputError, match="time-first"):
        Detector(build()).fit(torch.randn(200, 30, 8))


@pytest.mark.parametrize("kind", ["bert", "gpt2", "t5"])
def test_text(kind, device):
    detector = Detector(text_model(kind).to(device), tokenizer=tokenizer())
    detector.fit(sentences(NEWS, 200, 0))
    assert_detects(detector, sentences(NEWS, 30, 1), sentences(CHAT, 30, 2))


def test_a_text_model_gets_only_the_inputs_that_it_names():
    class Bag(nn.EmbeddingBag):
        def forward(self, input_ids):
            return super().forward(input_ids)

    detector = Detector(Bag(40, 8), tokenizer=tokenizer()).fit(sentences(NEWS, 200, 0))
    assert_detects(detector, sentences(NEWS, 30, 1), sentences(CHAT, 30, 2))


def test_a_sentence_scores_the_same_in_any_company_and_nothing_is_cut():
    detector = Detector(text_model(), tokenizer=tokenizer()).fit(sentences(NEWS, 200, 0))
    long = " ".join(NEWS * 8)
    texts = ["", "нет такого слова", long, f"{long} {' '.join(CHAT)}", *sentences(NEWS, 8, 1)]
    together = detector.test(texts).scores
    assert together == pytest.approx([detector.test([text]).scores[0] for text in texts], abs=0.05)
    assert together[3] != together[2]


def test_padding_does_not_count_under_a_mask():
    tokenize, texts = tokenizer(), sentences(NEWS, 240, 0)

    def padded_to(width, some):
        return tokenize(some, padding="max_length", max_length=width, return_tensors="pt")

    detector = Detector(text_model()).fit(padded_to(24, texts[:200]))
    short, wide = (detector.test(padded_to(width, texts[200:])) for width in (24, 32))
    assert wide.scores == pytest.approx(short.scores, abs=0.05)


def test_images_of_several_sizes_keep_their_order():
    def images(count):
        return [torch.rand(3, 16 + 4 * (i % 3), 20 + 2 * (i % 2)) for i in range(count)]

    detector = Detector(cnn(3)).fit(images(240))
    window = images(30)
    assert detector.test(window).p_value > 0.002
    window[17] = window[17] * 0.2
    assert detector.test(window).suspects[0] == 17


def test_a_dict_goes_in_as_keywords_or_whole():
    class Keywords(nn.Linear):
        def forward(self, a, b):
            return super().forward(a + b)

    def data(count, move=0):
        return {"a": torch.randn(count, 8), "b": torch.randn(count, 8) + move}

    for model in Keywords(8, 4), Net(lambda n, x: n.a(x["a"] + x["b"]), a=nn.Linear(8, 4)):
        assert_detects(Detector(model).fit(data(200)), data(40), data(40, 2))


def test_category_codes_stay_within_their_embeddings():
    model = Net(
        lambda n, x: n.a(x[:, 0].long()) + n.b(x[:, 1].long()),
        a=nn.Embedding(3, 4),
        b=nn.Embedding(50, 4),
    )

    def codes(count, top=50):
        return torch.stack([torch.randint(3, (count,)), torch.randint(top, (count,))], 1)

    for convert in torch.Tensor.long, torch.Tensor.float:
        detector = Detector(model).fit(convert(codes(400)))
        assert_detects(detector, convert(codes(60)), convert(codes(60, top=5)))
