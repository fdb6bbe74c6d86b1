"""Photos at the detector's scale, decoded when first asked for and kept within a bound on memory."""

from collections.abc import Iterator, Sequence

from malaria_bench.formats.photos import Pixels
from malaria_bench.training.examples import Example
from malaria_bench.training.job import Job
from malaria_bench.training.read_ahead import decoders, in_order
from malaria_bench.training.waiting import waiting
from malaria_bench.training.working_photo import middle, working_pixels


class PhotoCache:
    """Takes that share of `photo_memory_mb`. With a `window`, it keeps only each photo's central square."""

    def __init__(self, job: Job, examples: Sequence[Example], memory_share: float, window: int = 0) -> None:
        self.job, self.examples, self.window = job, examples, window
        self.free_bytes = memory_share * job.settings.photo_memory_mb * 2**20
        self.kept: dict[int, Pixels] = {}
        self.decoders = decoders(examples)

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> Pixels:
        with waiting():
            return self._keep(index, self._pixels(index))

    def each(self, indices: Sequence[int]) -> Iterator[Pixels]:
        """Those photos in turn, several being decoded at once."""
        if all(index in self.kept for index in indices):
            return map(self.kept.__getitem__, indices)
        return map(self._keep, indices, in_order(self._pixels, indices, self.decoders))

    def _pixels(self, index: int) -> Pixels:
        if index in self.kept:
            return self.kept[index]
        pixels = working_pixels(self.examples[index], self.job.scale, self.job.settings)
        return middle(pixels, self.window) if self.window else pixels

    def _keep(self, index: int, pixels: Pixels) -> Pixels:
        # Photos are asked for at random, so replacing those already kept would gain nothing.
        if index not in self.kept and pixels.nbytes <= self.free_bytes:
            self.kept[index] = pixels
            self.free_bytes -= pixels.nbytes
        return pixels
