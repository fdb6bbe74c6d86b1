"""A drawn copy of the IML-Malaria download."""

from pathlib import Path

import numpy as np

from malaria_bench.core.files import PathLike, write_json
from malaria_bench.core.labels import Objects
from malaria_bench.synthetic.layout import DrawnField, mark_drawn, save_photo
from malaria_bench.synthetic.thin import CELL_SIDE, STAGES, draw_thin


def draw_iml(
    folder: PathLike,
    *,
    fields: int = 8,
    size: tuple[int, int] = (320, 240),
    photos_folder: str = "IML_Malaria",
    seed: int = 0,
) -> list[DrawnField]:
    """The photos' names fall in all three splits. The first holds no parasite, and the second a `difficult` cell."""
    folder, rng, entries, drawn = Path(folder), np.random.default_rng(seed), [], []
    for number in range(fields):
        name = f"PA{171690 + 10 * number % 300 + number // 30}.JPG"
        stages = rng.choice(STAGES, 2 * (number > 0)).tolist()
        film = draw_thin(rng, size, stages)
        save_photo(folder / photos_folder / name, film.pixels)
        objects = film.objects
        if number == 1:  # the last cell is unsure, so every stage ignores it
            stages[-1], every = "difficult", np.arange(1, len(STAGES) + 1)
            rows = np.array([0] + [1] * len(STAGES))
            objects = Objects(objects.boxes[rows], np.r_[objects.categories[0], every], rows == 1)
        kinds = stages + ["red blood cell"] * len(film.healthy_cells)
        cells = [
            {"type": kind, "bbox": {"x": str(x), "y": str(y), "h": str(height), "w": str(width)}}
            for kind, (x, y, width, height) in zip(
                kinds, np.vstack([film.objects.boxes, film.healthy_cells]).tolist(), strict=True
            )
        ]
        entries.append({"image_name": name, "objects": cells})
        drawn.append(DrawnField(file_name=name, sample_id=None, pixels=film.pixels, objects=objects))
    save_photo(
        folder / photos_folder / "mean_image.png", np.mean([each.pixels for each in drawn], axis=0).astype(np.uint8)
    )
    write_json(folder / "annotations.json", entries)
    mark_drawn(folder, {"default": CELL_SIDE * 1.2})
    return drawn
