"""The data folders that ship with the package: `builders`, `baselines` and `leaderboards`."""

from pathlib import Path

from malaria_bench.core.errors import InputError, suggest
from malaria_bench.core.files import PathLike

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folders inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent


def shipped_names(folder: str) -> list[str]:
    return sorted(path.stem for path in (SHIPPED / folder).glob("*.toml"))


def find_toml(folder: str, name_or_path: PathLike) -> Path:
    """The user's own TOML file, or the shipped one of that name."""
    name = str(name_or_path)
    if name.lower().endswith(".toml") and "\0" not in name:
        return Path(name)
    if name not in shipped_names(folder):
        fix = f"{suggest(name, shipped_names(folder))} Or give the path of your own TOML file."
        raise InputError(name, f"is not in {folder}/", fix)
    return SHIPPED / folder / f"{name}.toml"
