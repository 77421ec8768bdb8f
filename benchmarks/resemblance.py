"""How often `resembles` names a corruption, and how often rightly. Needs LAYERWATCH_DATA."""

from collections.abc import Iterator

import pandas as pd
from common import over_references, publish
from labelled_suites import Case, corrupted, order, pipeline_faults
from other_networks import trained_resnet20
from trained_models import FOLDER, image_network, images, source_classifier, texts_by_source

from layerwatch.detectors.corrupting import corrupt_texts
from layerwatch.files.image_sets import ImageSet, to_unit
from layerwatch.inputs.text import Text

# The names that fit each shift; these are model-labelled. Any other corruption is a wrong name.
FITTING = {
    "noise": "noise",
    "blur": "blur",
    "fog": "haze",
    "exposure": "exposure",
    "compression": "compression",
    "rotation": "warp",
    "viewpoint": "warp",
    "combined": "blur warp exposure haze compression",
    "snow": "dead_pixels haze",
    "scan_lines": "noise",
    "posterize": "compression",
    "swapped_channels": "channel_order",
    "watermark": "occlusion",
    "elastic": "warp",
    "grey": "colour",
    "mirrored": "orientation",
    "on its side": "orientation",
    "linear light": "exposure",
    "thumbnail": "blur",
    "cropped": "warp blur",
    "letterboxed": "warp occlusion",
    "jpeg 90": "compression",
    "jpeg 50": "compression",
}


def named(case: Case, versions: dict) -> Iterator[dict]:
    detector = case.fit(labelled=False)
    for shift, inputs in versions.items():
        for window in (inputs[:30], inputs[30:230]):
            if (result := detector.test(window)).shifted:
                right = str(result.resembles) in FITTING.get(shift, shift).split()
                yield {"shift": shift, "resembles": result.resembles, "right": right}


def of_images(model, data: ImageSet, normalize, seed: int) -> Iterator[dict]:
    data = data[order(len(data), seed)]
    pool, reference = data[-230:], normalize(to_unit(data.images[:2000]))
    faults = pipeline_faults(to_unit(pool.images)) if pool.images.shape[1] == 3 else {}
    versions = {name: normalize(one) for name, one in (corrupted(pool, seed) | faults).items()}
    yield from named(Case(model, (reference, None), {}), versions)


def photos(seed: int) -> Iterator[dict]:
    subject, data = trained_resnet20(FOLDER)
    return of_images(subject.model, data, subject.preparation.normalize, seed)


def digits(seed: int) -> Iterator[dict]:
    return of_images(image_network("mnist", "resnet"), images("mnist")[1], lambda x: x, seed)


def texts(seed: int) -> Iterator[dict]:
    model, tokenizer = source_classifier(("news", "everyday", "films", "restaurants"), 400)
    english, german = (
        (FOLDER / f"news/newstest2019.{x}").read_text().splitlines() for x in ("en", "de")
    )
    english, german = ([one[at] for at in order(len(one), seed)] for one in (english, german))
    versions = {
        name: corrupt_texts(english[-230:], name, seed)
        for name in (one.__name__ for one in Text.rewrites)
    }
    versions |= {"German": german} | {x: texts_by_source()[x] for x in ("medicine", "phones")}
    yield from named(Case(model, (english[:500], None), {}, tokenizer), versions)


def main() -> None:
    measures = {
        one.__name__: lambda seed, one=one: (row | {"data": one.__name__} for row in one(seed))
        for one in (photos, digits, texts)
    }
    rows = over_references("resemblance", measures)
    rows["named"] = rows["resembles"].notna() & (rows["resembles"] != "new content")
    table = rows.groupby("data", sort=False)["named"].agg(["size", "sum"])
    table["right"] = rows[rows["named"]].groupby("data")["right"].mean()
    publish("resemblance", table.rename(columns={"size": "found", "sum": "named"}).reset_index())
    wrong = rows[(rows["named"] & ~rows["right"]) | (rows["shift"] == "German")].fillna("nothing")
    publish(
        "misnamed", pd.DataFrame(wrong.value_counts(["data", "shift", "resembles"])).reset_index()
    )


if __name__ == "__main__":
    main()
