"""A stand-in for a download of phone photos, as large as is asked for."""

import json
from io import BytesIO
from pathlib import Path

WIDTH, HEIGHT, BOXES, FIELDS_PER_SAMPLE = 4032, 3024, 45, 12


def draw_download(raw: Path, photos: int) -> None:
    """One drawn film, as about 2 MB of JPEG with EXIF, labelled for COCO and `imagefolder` readers with random boxes.

    Each copy differs in its quantisation table.
    """
    import numpy as np
    from PIL import ExifTags, Image

    from malaria_bench.synthetic.thick import Patient, draw_thick

    rng = np.random.default_rng(0)
    film = draw_thick(rng, Patient.random(rng, infected=True), (WIDTH // 4, HEIGHT // 4), side=40)
    exif, encoded = Image.Exif(), BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.tile(film.pixels, (4, 4, 1))).save(encoded, "JPEG", quality=94, exif=exif)
    photo = bytearray(encoded.getvalue())
    table_end = photo.index(b"\xff\xdb") + 69
    (raw / "images").mkdir(parents=True)
    images, annotations, metadata = [], [], []
    for number in range(photos):
        photo[table_end - 3 : table_end] = [1 + number // 100**place % 100 for place in range(3)]
        name, sample = f"{number:06d}.jpg", f"p{number // FIELDS_PER_SAMPLE}"
        (raw / "images" / name).write_bytes(photo)
        boxes = np.column_stack([rng.uniform(0, HEIGHT - 40, (BOXES, 2)).round(1), np.full((BOXES, 2), 40)]).tolist()
        images.append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT, "sample_id": sample})
        annotations += [{"image_id": number, "category_id": 1, "bbox": box} for box in boxes]
        metadata.append({"file_name": name, "sample_id": sample, "objects": {"bbox": boxes, "category": [1] * BOXES}})
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "parasite"}]}
    (raw / "annotations.json").write_text(json.dumps(coco | {"info": {"origin": "synthetic"}}))
    (raw / "images" / "metadata.jsonl").write_text("\n".join(map(json.dumps, metadata)))
