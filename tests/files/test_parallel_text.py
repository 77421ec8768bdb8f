import pytest
from sacrebleu.dataset import DATASETS

from layerwatch import InputError
from layerwatch.datasets.texts import TextSetsDataset
from layerwatch.files.parallel_text import load_pairs
from layerwatch.files.text_sets import TextSet, load_text_set

PAIRS = TextSet(['"Go," he said.', "NA"], ["«Иди», — сказал он.", "Нет"])
ROWS = '"Go," he said.\t«Иди», — сказал он.\nNA\tНет'


@pytest.mark.parametrize(
    "text",
    [
        f"en\tru\n{ROWS}\n",
        f"\ufeffMy pairs\n\n EN \tRu\n\t\n{ROWS}\n\n".replace("\n", "\r\n"),
        f"en\tru\tnote\n{ROWS}\tfine\nNot translated\t\n",
        'en\tru\n"""Go,"" he said."\t«Иди», — сказал он.\nNA\tНет',
        '"en"\t"ru"\n"""Go,"" he said."\t"«Иди», — сказал он."\n"NA"\t"Нет"',
    ],
)
def test_a_table_of_pairs_is_read_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "pairs.TSV").write_bytes(text.encode())
    assert load_pairs([str(path)], "ru") == PAIRS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "en,ru\nOne,Раз", "no header with the column en, parted by tabs"),
        ("a.tsv", "en\tde\nOne\tEins", "no translations into 'ru'"),
        ("a.tsv", "en\tru\nOne\ttab\tРаз", "3 cells in line 2, and 2 in its header"),
        ("a.tsv", "en\tru\nA line\nbreak\tРаз", "1 cells in line 2"),
        ("a.en", "One", "no translations into 'ru'"),
        ("a.csv", "en,ru\nOne,Раз", "no translations into 'ru'"),
    ],
)
def test_text_without_translations_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_pairs([str(tmp_path / name)], "ru")


def test_no_line_that_the_study_reads_is_trained_on(tmp_path, monkeypatch):
    files = {
        "news.en": "It’s news.\nMore",
        "news.ru": "Это новости.\nЕщё",
        "chat.en": "lol",
        "documents/a.tsv": "doc\ten\n1\tIn a document",
        "en_ru/a.tsv": "en\tru\nit's  NEWS\tа\nOther words\tэто новости\nLOL!\tб\n"
        "In a document.\tв\nKept\tг\nKept\tг",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("LAYERWATCH_DATA", str(tmp_path))
    news, chat = str(tmp_path / "news.en"), str(tmp_path / "chat.en")
    assert TextSetsDataset(news, {"chat": chat}, "ru", "parallel").load()[2] == TextSet(
        ["Kept"], ["г"]
    )


def test_sacrebleus_sets_are_read_in_both_directions(tmp_path, monkeypatch):
    def files(self, pair):
        for language in pair.split("-"):
            (tmp_path / f"{self.name}.{language}").write_text(f"{language} of {self.name}\n")
        return [str(tmp_path / f"{self.name}.{language}") for language in pair.split("-")]

    monkeypatch.delenv("LAYERWATCH_DATA", raising=False)
    for kind in {type(dataset) for dataset in DATASETS.values()}:
        monkeypatch.setattr(kind, "fieldnames", lambda self, pair: ["src", "ref"])
        monkeypatch.setattr(kind, "get_files", files)
        monkeypatch.setattr(kind, "get_reference_files", lambda self, pair: files(self, pair)[1:])
    pairs = load_pairs(["parallel"], "ru")
    assert pairs.sources.count("en of wmt22") == 2
    assert pairs.targets == [line.replace("en of", "ru of") for line in pairs.sources]


def test_goemotions_loses_the_quotes_of_its_format(tmp_path, monkeypatch):
    monkeypatch.delenv("LAYERWATCH_DATA", raising=False)
    (tmp_path / "goemotions").mkdir()
    (tmp_path / "goemotions/train.tsv").write_text('"A ""joke"", ok"\t1\ta\nPlain\t2\tb\n')
    assert load_text_set("goemotions", "ru", tmp_path).sources == ['A "joke", ok', "Plain"]
