"""The `malaria-bench` command."""

import atexit
import gc
import io
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from malaria_bench import __version__
from malaria_bench.cli import data, report, scoring, study, training, transfer
from malaria_bench.core.errors import InputError
from malaria_bench.core.progress import note

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (data, training, study, scoring, report, transfer):
    app.add_typer(group.commands)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """The benchmark for malaria microscopy: build, train, predict, eval, submit, leaderboard, plot."""


def _refuse(error: InputError) -> NoReturn:
    traceback.clear_frames(sys.exc_info()[2])  # closes any progress bar, so that the message comes last
    note(f"error: {error}")
    sys.exit(2)


def main() -> None:
    # Searching the imported modules for garbage, as they load and again at exit, is a seventh of what `eval` takes.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    bytes(32_000_000)  # once glibc has freed a block this large, it reuses arrays' memory instead of mapping it anew
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows pipes cannot encode every name and sign
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="malaria-bench")
    except InputError as error:
        _refuse(error)
    except MemoryError:
        _refuse(InputError("malaria-bench", "ran out of memory", "Give it more, or run it again on less data."))
    except OSError as error:
        fix = "Check the path, its permissions and the free disk space."
        _refuse(InputError(error.filename or "malaria-bench", error.strerror or str(error), fix))
