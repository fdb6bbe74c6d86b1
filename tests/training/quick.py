import hashlib
import json
import shutil

import malaria_bench

QUICK = {"steps": 4, "batch": 4, "tile": 64, "pretrained": False, "device": "cpu"}
QUICK_FLAGS = [f"--set={key}={value}" for key, value in QUICK.items()]


def weights(run):
    """As a digest, since a failed comparison of the bytes prints megabytes."""
    return hashlib.sha256((run / "weights.safetensors").read_bytes()).hexdigest()


def record(run):
    return json.loads((run / "run.json").read_text())


def rebuild(root, folder, change, name="thick", **options):
    """Build `thick` again in `folder`, after `change(coco, raw_folder)` has edited its source."""
    raw = shutil.copytree(root / "raw", folder / f"raw-{name}")
    coco = json.loads((raw / "annotations.json").read_text())
    change(coco, raw)
    (raw / "annotations.json").write_text(json.dumps(coco))
    return malaria_bench.build(name, raw, format="coco", root=folder, **options).folder
