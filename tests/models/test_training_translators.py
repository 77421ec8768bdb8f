from dataclasses import replace

import pytest
import sacrebleu
import torch
from support import CHAT, NEWS, sentences
from translation_support import TINY_TRAINING, russian, write_checkpoint, write_fsmt

from layerwatch import Detector, InputError
from layerwatch.files.text_sets import TextSet
from layerwatch.inputs.vocabularies import target_ids
from layerwatch.models.fairseq.training import TranslatorTraining, trained_translator
from layerwatch.models.fine_tuning import FineTuning, fine_tune
from layerwatch.models.loading import load_model
from layerwatch.models.translator import Translator

PAIRS = TextSet(english := sentences([*NEWS, *CHAT], 600, 0), russian(english))
UNSEEN = sentences(NEWS, 30, 1)


def chrf(translator):
    return sacrebleu.corpus_chrf(translator.translate(UNSEEN, 1), [russian(UNSEEN)]).score


def opened(name, **arguments):
    loaded = load_model(name, arguments=arguments)
    return Translator(loaded.model, loaded.tokenizer)


def test_a_translator_learns_and_is_trained_once(tmp_path, device):
    def train(pairs, **settings):
        chosen = replace(TranslatorTraining(**TINY_TRAINING), **settings)
        return trained_translator(pairs, ("en", "ru"), chosen, tmp_path, torch.device(device))

    written = (path := train(PAIRS)).stat().st_mtime_ns
    assert chrf(opened(f"fairseq:{path}")) > 60
    assert train(PAIRS).stat().st_mtime_ns == written
    assert len({path, train(PAIRS, epochs=1), train(PAIRS[1:], epochs=1)}) == 3
    with pytest.raises(InputError, match="at least 16 pairs"):
        train(PAIRS[:3])


def test_a_model_with_two_vocabularies_learns_the_targets_words(tmp_path):
    name = f"hf:{write_fsmt(tmp_path / 'fsmt')}"
    translator = opened(name)
    targets = target_ids(translator.tokenizer, russian(UNSEEN))
    assert translator.tokenizer.batch_decode(targets, skip_special_tokens=True) == russian(UNSEEN)
    fine_tune(translator, PAIRS, FineTuning(epochs=8, learning_rate=0.005))
    assert chrf(translator) > 30 > chrf(opened(name))


@pytest.mark.parametrize("kind", ["hf", "fairseq"])
def test_a_monitors_suspects_are_shown_in_the_sources_words(tmp_path, kind):
    path = write_fsmt(tmp_path / "fsmt") if kind == "hf" else write_checkpoint(tmp_path)
    translator, chat = opened(f"{kind}:{path}"), sentences(CHAT, 60, 2)
    detector = Detector(translator.model, tokenizer=translator.tokenizer)
    assert detector.fit(sentences(NEWS, 300, 3)).test(chat).previews[0] in chat
    with detector.watch(share=1) as monitor, torch.no_grad():
        translator.start([text[0] for text in translator.tokens(chat)])
        assert monitor.alarm.previews[0] in chat


def test_punctuation_is_normalised_for_a_model_that_knows_no_other(tmp_path):
    typeset, plain = ["“It’s a vote” – lol…"], ['"It\'s a vote" - lol...']

    def alike(lines, **arguments):
        path = write_checkpoint(tmp_path, lines=[*lines, *UNSEEN, "&quot; &apos; - ."])
        words = opened(f"fairseq:{path}", **arguments).tokenizer
        return words(typeset) == words(plain)

    assert alike(plain)
    assert not alike(plain, normalize=False)
    assert not alike(typeset)
    assert alike(typeset, normalize=True)
