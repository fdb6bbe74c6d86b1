"""A leaderboard by hand: AP, count R² and sample AUC for each run, then the tables and five plots."""

from pathlib import Path

import numpy as np
import pandas as pd
from ultrafast_pycocotools.coco import COCO
from ultrafast_pycocotools.cocoeval import COCOeval

from timing.by_hand import RECALLS, draw_budgets, draw_counts, draw_curves, precision

IOUS, AT_50, AT_75 = np.arange(10, 100, 5) / 100, 8, 13
PARASITE, THRESHOLD, DPI = 1, 0.5, 200


class TestSet:
    def __init__(self, inputs: Path) -> None:
        self.coco = COCO(str(inputs / "truth.json"))
        self.samples = pd.DataFrame(self.coco.dataset["images"]).set_index("id")["sample_id"]
        self.labels = pd.read_csv(inputs / "raw/samples.csv", index_col="sample_id")["label"][self.samples.unique()]
        self.counts = self.count(pd.DataFrame(self.coco.dataset["annotations"]))

    def count(self, boxes: pd.DataFrame) -> np.ndarray:
        image_ids = boxes["image_id"][boxes["category_id"] == PARASITE]
        return image_ids.value_counts().reindex(self.samples.index, fill_value=0).to_numpy()

    def score(self, file: Path) -> dict:
        found = pd.read_parquet(file)
        boxes = np.concatenate(found["bbox"].to_numpy()).reshape(-1, 4)
        rows = np.column_stack([found["image_id"], boxes, found["score"], found["category_id"]])
        curves = precision(COCOeval, self.coco, rows, IOUS)
        counts = self.count(found[found["score"] >= THRESHOLD])
        per_field = found[found["category_id"] == PARASITE].groupby("image_id")["score"].max()
        ranked = self.labels[per_field.groupby(self.samples).max().sort_values(ascending=False).index].to_numpy()
        roc = np.interp(RECALLS, (1 - ranked).cumsum() / (1 - ranked).sum(), ranked.cumsum() / ranked.sum())
        by_iou = curves.mean(axis=1)
        return {
            "AP50": by_iou[AT_50],
            "AP75": by_iou[AT_75],
            "AP": by_iou[AT_50:].mean(),
            "R2": 1 - ((counts - self.counts) ** 2).mean() / self.counts.var(),
            "AUC": roc.mean(),
            "iou": by_iou,
            "pr": curves[AT_50],
            "roc": roc,
            "counts": counts,
        }


def publish(inputs: Path) -> None:
    test, runs = TestSet(inputs), pd.read_csv(inputs / "runs.csv")
    runs = runs.drop(columns="AP50").join(pd.DataFrame([test.score(inputs / file) for file in runs["file"]]))
    figures = ["AP50", "AP75", "AP", "R2", "AUC"]
    table = runs.groupby(["budget", "method"])[figures].agg(["mean", "std"])
    table.to_csv("results.csv")
    table.to_html("index.html")
    table.to_latex("results.tex")
    runs.to_csv("data-runs.csv", columns=["method", "budget", "draw", "seed", *figures])

    full = runs[runs["budget"] == 100]
    for kind, x in {"iou": IOUS, "pr": RECALLS, "roc": RECALLS}.items():
        curves = {method: np.stack(own[kind]) for method, own in full.groupby("method")}
        draw_curves(x, curves, ("x", kind), f"{kind}.png", DPI)
    draw_counts(test.counts, full["counts"][full["AP50"].idxmax()], "counts.png", DPI)
    draw_budgets(runs, "budget.png", DPI)
