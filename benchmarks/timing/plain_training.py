"""A textbook PyTorch loop. It borrows our network, loss and augmentation, so that only the loop differs."""

import json
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from malaria_bench.core.boxes import centres, sides
from malaria_bench.data.store import StoredSplit, open_dataset
from malaria_bench.formats.photos import decode
from malaria_bench.training.augment import cut_tile, random_pose, restain
from malaria_bench.training.detectors import create_detector
from malaria_bench.training.recipes import resolve_recipe
from malaria_bench.training.scale import Scale
from malaria_bench.training.settings import Settings
from malaria_bench.training.working_photo import balance

LOGGED_STEPS = 50


class RandomTiles(Dataset):
    """From photos that are decoded once, and kept in memory."""

    def __init__(self, split: StoredSplit, settings: Settings) -> None:
        self.settings, self.fields = settings, split.fields
        self.photos = [balance(decode(content)) for content in split.photos(range(len(split.fields)))]

    def __len__(self) -> int:
        return self.settings.steps * self.settings.batch

    def __getitem__(self, number: int):
        settings, rng = self.settings, np.random.default_rng(number)
        row = rng.integers(len(self.fields))
        photo, objects = self.photos[row], self.fields[row].objects
        centre = rng.uniform(0, photo.shape[1::-1])
        if len(objects) and rng.random() < settings.object_share:
            centre = rng.choice(centres(objects.boxes)) + rng.uniform(-0.35, 0.35, 2) * settings.tile
        tile, inside = cut_tile(photo, objects, centre, random_pose(rng, settings.zoom_jitter), settings.tile)
        return torch.from_numpy(restain(tile, rng, settings.colour_jitter)).permute(2, 0, 1).float() / 255, inside


def collate(rows):
    tiles, objects = zip(*rows, strict=True)
    return torch.stack(tiles), objects


def fit(recipe: Path, dataset: str, root: Path, out: Path) -> None:
    settings, split = resolve_recipe(recipe).settings, open_dataset(dataset, root).split("train")
    size = np.median(sides(np.concatenate([field.objects.boxes for field in split.fields])))
    torch.manual_seed(0)
    network = create_detector(settings, split.classes, Scale(float(size), ()), pretrained=False)
    optimiser = torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
    losses = []
    for tiles, objects in DataLoader(RandomTiles(split, settings), settings.batch, collate_fn=collate):
        loss = sum(network.losses(tiles, objects).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    out.mkdir()
    torch.save(network.state_dict(), out / "weights.pt")
    (out / "log.jsonl").write_text(
        json.dumps({"step": len(losses), "losses": {"all": np.mean(losses[-LOGGED_STEPS:])}})
    )
