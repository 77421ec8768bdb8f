"""Peak memory of the translation pipeline with a random Transformer-big and all 12,288 sensors."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import publish

from layerwatch.files.text_sets import load_text_set
from layerwatch.models.fairseq.transformer import Stack
from layerwatch.storage.archive import load_archive

sys.path.append(str(Path(__file__).parents[1] / "tests"))

LINES, WORDS = 2400, 4


def main() -> None:
    from project_support import kedro_run, make_project
    from translation_support import write_checkpoint

    with tempfile.TemporaryDirectory() as folder:
        project, raw = Path(folder), Path("data/01_raw")
        news, reddit = (load_text_set(name, "ru", raw) for name in ("news", "wmt22_social"))
        big = Stack(0, width=1024, hidden=4096, layers=6, heads=16)
        checkpoint = write_checkpoint(project, big, news.sources + news.targets, merges=20_000)
        # Sensors take the same room whatever a line's length, and short lines save time.
        for name, lines in (("news", news[:LINES]), ("reddit", reddit[:200])):
            short = (" ".join(line.split()[:WORDS]) for line in lines.sources)
            (project / f"{name}.en").write_text("\n".join(short))
        parameters = {
            "model": {"name": f"fairseq:{checkpoint}", "prompt": ""},
            "methods": {"default_blind": None, "default": {"leave_out": ["typos", "symbols"]}},
            "beam": {"reference_size": 10, "lines": {"none": 22, "reddit": 10}},
            "documents": {"windows": 5},
            "protocol": {"reference_size": 2000, "splits": 1, "clean_windows": 40, "sizes": [10]},
        }
        source = {"type": "layerwatch.datasets.texts.TextSetsDataset", "language": "ru"}
        source |= {"reference": "news.en", "shifts": {"reddit": "reddit.en"}}
        make_project(project, {"translation": parameters}, {"translation.source": source})
        start = time.perf_counter()
        kedro_run(project, "translation_shift")
        readings = load_archive(project / "data/02_intermediate/translation_shift/mine/readings.lw")
    row = {
        "sensors": readings["outputs_None"].fit.shape[1],
        "seconds": time.perf_counter() - start,
        "peak_gb": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6,
    }
    publish("transformer_big", pd.DataFrame([row]))


if __name__ == "__main__":
    main()
