"""What shuffling tokens costs in translation quality, beside what a real shift costs."""

from collections.abc import Sequence

import pandas as pd

from layerwatch.errors import require
from layerwatch.models.translator import Translator
from layerwatch.studies.suite import CLEAN
from layerwatch.studies.text_suite import TextSuite


def quality_curve(
    translator: Translator, suite: TextSuite, probabilities: Sequence[float], lines: int, width: int
) -> pd.DataFrame:
    """`set, probability, lines, bleu, chrf`, for the sets that have translations."""
    sacrebleu = require("sacrebleu", "translation")
    translated = TextSuite({name: one.translated() for name, one in suite.versions.items()})
    rows = []
    for name, some in translated.sample(dict.fromkeys(suite.versions, lines), 0).versions.items():
        for probability in (probabilities if name == CLEAN else [0.0]) if len(some) else ():
            pair = translator.translate(some.sources, width, probability), [some.targets]
            scores = sacrebleu.corpus_bleu(*pair).score, sacrebleu.corpus_chrf(*pair).score
            rows.append((name, probability, len(some), *scores))
    return pd.DataFrame(rows, columns=["set", "probability", "lines", "bleu", "chrf"])
