"""Small truths and submissions, and pycocotools as the reference."""

import contextlib
import copy
import io
import json
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from malaria_bench import evaluate


def truth_of(fields, names=("parasite",), **image_keys):
    """`fields` lists each field's (category, box) or (category, box, iscrowd); `image_keys` give a value a field."""
    images = [
        {"id": row + 1, "file_name": f"f{row + 1}.jpg", "width": 1000, "height": 800}
        | {key: values[row] for key, values in image_keys.items()}
        for row in range(len(fields))
    ]
    boxes = [(image["id"], *each) for image, field in zip(images, fields, strict=True) for each in field]
    annotations = [
        {"id": number, "image_id": image, "category_id": category, "bbox": list(box)}
        | {"area": box[2] * box[3], "iscrowd": int(any(crowd))}
        for number, (image, category, box, *crowd) in enumerate(boxes, 1)
    ]
    categories = [{"id": category, "name": name} for category, name in enumerate(names, 1)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def row(image, box, score=0.9, category=1):
    return {"image_id": image, "category_id": category, "bbox": list(box), "score": score}


def perfect(truth):
    return [row(each["image_id"], each["bbox"], category=each["category_id"]) for each in truth["annotations"]]


def grid(count, category=1, start=0):
    """Boxes that do not touch."""
    return [(category, [60 + 45 * (n % 20), 55 + 45 * (n // 20), 30, 24]) for n in range(start, start + count)]


def drawn_case(seed=0, fields=24, names=("ring", "trophozoite", "wbc"), per_field=8, per_sample=2):
    """A truth, and a fair detector's rows."""
    random = np.random.default_rng(seed)

    def scatter(count):
        boxes = np.c_[
            random.uniform(50, 900, count), random.uniform(50, 700, count), random.uniform(20, 50, (count, 2))
        ]
        return list(zip(random.integers(1, len(names) + 1, count).tolist(), boxes.round(1).tolist(), strict=True))

    loads = np.repeat(random.lognormal(0, 0.8, fields), per_sample)[:fields] * per_field
    truth = truth_of(
        [scatter(random.poisson(load)) for load in loads],
        names,
        sample_id=[f"p{n // per_sample}" for n in range(fields)],
    )
    rows = [
        row(each["image_id"], (each["bbox"] + random.normal(0, 2, 4)).round(1).tolist(), score, each["category_id"])
        for each in truth["annotations"]
        if (score := round(random.beta(4, 2), 4)) > 0.3
    ]
    for image in truth["images"]:
        rows += [row(image["id"], box, round(random.beta(2, 4), 4), category) for category, box in scatter(per_field)]
    return truth, rows


def save(name, content):
    path = Path(name)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def report_of(truth, rows, **options):
    return evaluate(save("rows.json", rows), save("truth.json", truth), **options)


def reference_precision(truth, rows, thresholds=None):
    """pycocotools' (thresholds, recalls, classes) precision, with no cap and the rows in our order; NaN for its -1."""
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = copy.deepcopy(truth)
        coco.createIndex()
        ordered = sorted(copy.deepcopy(rows), key=lambda each: (each["image_id"], each["bbox"], each["category_id"]))
        scorer = COCOeval(coco, coco.loadRes(ordered), "bbox")
        scorer.params.maxDets, scorer.params.areaRng = [10**9], [[0, 1e10]]
        if thresholds is not None:
            scorer.params.iouThrs = np.array(thresholds)
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"][..., 0, 0]
    return np.where(precision < 0, np.nan, precision)
