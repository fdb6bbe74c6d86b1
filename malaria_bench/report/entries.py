"""An entry on disk: a folder with `entry.json` and the Parquet predictions that it names."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import msgspec

from malaria_bench.core.detections import DEFAULT_THRESHOLD, DataUsed, Provenance
from malaria_bench.core.errors import InputError
from malaria_bench.core.files import read_stored, write_bytes
from malaria_bench.core.folders import staged_entries
from malaria_bench.core.limits import read_bounded
from malaria_bench.core.locks import exclusive
from malaria_bench.formats.escaping import for_file_name
from malaria_bench.report.scores import Scores

DEFAULT_LEADERBOARD = "leaderboards"
ENTRY_VERSION = 1
ENTRY_FILE = "entry.json"
TIME_LIMIT = "max_time"  # the key in `Provenance.settings`
_Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]*\Z")]
_LIST_OF_NUMBERS = re.compile(rb"\[\n[-+\d.e,\s]+\]")


def digest(content: object) -> str:
    """A hash of JSON content that no library's spelling or key order changes."""
    return hashlib.sha256(json.dumps(msgspec.to_builtins(content), sort_keys=True).encode()).hexdigest()


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = ENTRY_VERSION
    provenance: Provenance
    extra_data: str | None = None  # training data that is no built dataset, in the submitter's words
    url: str | None = None
    tested_on: DataUsed
    threshold: float = DEFAULT_THRESHOLD
    threshold_fitted_on: tuple[DataUsed, ...] = ()
    sample_scores: dict[str, float] = {}
    has_boxes: bool = True  # False for one score per sample, whose Parquet file has no rows
    predictions_sha256: _Sha256 = ""
    checksum: _Sha256 = ""
    scores: Scores = Scores()

    @property
    def predictions_file(self) -> str:
        # Named by content, so that replacing an entry is the one rename of its record.
        return f"predictions-{self.predictions_sha256[:8]}.parquet"

    @property
    def training_key(self) -> str:
        sources = sorted(_exactly(data) for data in self.provenance.trained_on)
        return digest([sources, self.extra_data])

    @property
    def test_key(self) -> str:
        return _exactly(self.tested_on)

    @property
    def target_key(self) -> str | None:
        return _exactly(self.provenance.target) if self.provenance.target else None

    @property
    def contest_key(self) -> str:
        """Equal for entries that may be ranked together."""
        return digest([self.training_key, self.target_key, self.test_key, self.provenance.budget])

    @property
    def setup_key(self) -> str:
        """Equal for entries of one method with the same settings, whatever their data."""
        run = self.provenance
        # A time limit buys more training on faster hardware.
        hardware = run.hardware if run.settings.get(TIME_LIMIT) else None
        settings = json.loads(msgspec.json.encode(run.settings), parse_int=float)  # 180 is 180.0
        return digest([run.method, run.detector, run.preset, settings, hardware])

    @property
    def row_key(self) -> str:
        """Equal for the draws and seeds that fold into one row."""
        return digest([self.contest_key, self.setup_key, sorted(self.provenance.supervision)])

    @property
    def name(self) -> str:
        """The entry's place under `entries/`. Two entries of one name are rivals for the same run."""
        run = self.provenance
        seed = "" if run.seed is None else f"-s{run.seed}"
        own = f"{for_file_name(run.method)}-{self.row_key[:8]}-b{run.budget}-d{run.draw}{seed}"
        return f"{for_file_name(self.tested_on.name)}/{own}"

    def with_scores(self, scores: Scores) -> "Entry":
        """The checksum ties scores to their inputs, so that an edit shows even where the dataset is not built."""
        # As it will be read back: 1 is 1.0 there.
        stored = msgspec.json.decode(msgspec.json.encode(msgspec.structs.replace(self, scores=scores)), type=Entry)
        inputs = [stored.predictions_sha256, stored.tested_on.fingerprint, stored.threshold, stored.sample_scores]
        return msgspec.structs.replace(stored, checksum=digest([inputs, stored.scores]))

    @property
    def is_edited(self) -> bool:
        return self.with_scores(self.scores).checksum != self.checksum


def _exactly(data: DataUsed) -> str:
    return f"{data.fingerprint}/{data.origin}/{'partial' if data.partial else 'complete'}"


def read_entry(folder: Path) -> Entry:
    return read_stored(folder / ENTRY_FILE, Entry, ENTRY_VERSION)


def read_entries(leaderboard: Path) -> Iterator[tuple[Path, Entry]]:
    """Each entry with its folder. A run that is there twice would count twice, and is refused."""
    seen: dict[str, Path] = {}
    for record in sorted(leaderboard.glob(f"entries/[!.]*/[!.]*/{ENTRY_FILE}")):
        entry = read_entry(record.parent)
        if seen.setdefault(entry.name, record.parent) != record.parent:
            raise InputError(record.parent, f"is the same run as {seen[entry.name]}", "Delete one of the two.")
        yield record.parent, entry


def damage(folder: Path, entry: Entry) -> str | None:
    """What is wrong with the stored predictions, if anything."""
    path = folder / entry.predictions_file
    if not path.is_file():
        return f"{path.name} is missing"
    if hashlib.sha256(read_bounded(path)).hexdigest() != entry.predictions_sha256:
        return f"{path.name} has changed since it was submitted"
    return None


def write_record(folder: Path, entry: Entry) -> None:
    indented = msgspec.json.format(msgspec.json.encode(entry))
    compact = _LIST_OF_NUMBERS.sub(lambda numbers: b"".join(numbers[0].split()), indented)
    write_bytes(folder / ENTRY_FILE, compact + b"\n")


def one_writer(leaderboard: Path) -> AbstractContextManager[None]:
    """Held while entries change, and while tables are made from them."""
    leaderboard.mkdir(parents=True, exist_ok=True)
    waiting = f"Waiting for another command that writes {leaderboard}."
    return exclusive(leaderboard / ".entries.lock", waiting, keep=True)


def add_entry(leaderboard: Path, entry: Entry, predictions: bytes, *, replace: bool) -> Path:
    """Store an entry whole or not at all, and return its folder."""
    folder = leaderboard / "entries" / entry.name
    with one_writer(leaderboard), staged_entries(folder) as new:
        if not folder.exists():
            _refuse_twin(folder, entry)
            _write(new, entry, predictions)
            return folder
        if not replace and (folder / ENTRY_FILE).exists() and _claim(entry) != _claim(read_entry(folder)):
            cause = "already holds a different entry with this method, data, settings, draw and seed"
            fix = "Pass --replace to overwrite it, or give this one its own --seed or --method."
            raise InputError(folder, cause, fix)
        _write(new, entry, predictions)
        for name in (entry.predictions_file, ENTRY_FILE):  # the record last, so that it never names a missing file
            (new / name).replace(folder / name)
        for superseded in set(folder.glob("predictions-*.parquet")) - {folder / entry.predictions_file}:
            superseded.unlink()
    return folder


def _refuse_twin(folder: Path, entry: Entry) -> None:
    """Giving a forgotten seed must not make two runs of one."""
    for predictions in folder.parent.glob(f"[!.]*/{entry.predictions_file}"):
        other = read_entry(predictions.parent)
        is_same = (other.row_key, other.sample_scores) == (entry.row_key, entry.sample_scores)
        if is_same and (other.provenance.seed is None) != (entry.provenance.seed is None):
            raise InputError(predictions.parent, "holds these predictions already", "Delete it, to state another seed.")


def _claim(entry: Entry) -> str:
    return digest(entry.with_scores(Scores()))


def _write(folder: Path, entry: Entry, predictions: bytes) -> None:
    write_bytes(folder / entry.predictions_file, predictions)
    write_record(folder, entry)
