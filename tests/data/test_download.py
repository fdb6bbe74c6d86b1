import io
import zipfile
from collections import namedtuple

import numpy as np
import pytest
from filelock import FileLock

from malaria_bench.core.errors import InputError
from malaria_bench.data import download as module
from malaria_bench.data.download import Archive, download
from tests.data.loopback import serve


def zipped(name="photos/a.bin"):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        file.writestr(zipfile.ZipInfo(name), np.random.default_rng(0).bytes(5000))
    return content.getvalue()


class Host:
    """Like NLM's server, it wants a named User-Agent and honours Range."""

    def __init__(self):
        self.content, self.ranges, self.sends_length = zipped(), True, True
        self.cut_after, self.statuses, self.starts = None, [], []

    def __call__(self, request):
        if not request.headers["User-Agent"].startswith("malaria-bench/"):
            return 403, {}, b""
        if request.path == "/moved":
            return 302, {"Location": "/set.zip"}, b""
        start = int(request.headers.get("Range", "bytes=0-")[6:-1]) if self.ranges else 0
        self.starts.append(start)
        if status := self.statuses and self.statuses.pop(0):
            return status, {}, b""
        rest = self.content[start:]
        return (
            206 if start else 200,
            {"Content-Length": len(rest) if self.sends_length else None},
            rest[: self.cut_after],
        )


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setattr(module, "_PAUSES", (0, 0, 0))
    host = Host()
    with serve(host) as host.address:
        yield host


def fetch(host, folder, path="/set.zip", **changes):
    archive = Archive(**{"url": host.address + path, "file_name": "set.zip", "size": len(host.content), **changes})
    return download([archive], folder)[0]


def test_a_finished_download_is_not_fetched_again(host, tmp_path):
    assert fetch(host, tmp_path, "/moved").read_bytes() == host.content
    assert fetch(host, tmp_path).read_bytes() == host.content
    assert host.starts == [0]


@pytest.mark.parametrize("sends_length", [True, False])
def test_a_dropped_connection_continues_where_it_stopped(host, tmp_path, sends_length):
    host.cut_after, host.sends_length = 1000, sends_length
    assert fetch(host, tmp_path).read_bytes() == host.content
    assert host.starts == [0, 1000, 2000, 3000, 4000, 5000]


def test_a_later_run_continues_after_the_server_fails(host, tmp_path):
    host.cut_after, host.statuses = 3000, [None, 503, 503, 503]
    with pytest.raises(InputError, match=r"503.*continue from byte 3,000"):
        fetch(host, tmp_path)
    assert not (tmp_path / "set.zip").exists()
    assert fetch(host, tmp_path).read_bytes() == host.content
    assert host.starts[-1] == 3000


@pytest.mark.parametrize("case", ["no ranges", "unknown size", "too long", "whole"])
def test_any_leftover_piece_ends_as_the_right_file(host, tmp_path, case):
    host.ranges = case != "no ranges"
    piece = {"too long": b"x" * 9000, "whole": host.content}.get(case, b"x" * 100)
    (tmp_path / "set.zip.part").write_bytes(piece)
    size = None if case == "unknown size" else len(host.content)
    assert fetch(host, tmp_path, size=size).read_bytes() == host.content


@pytest.mark.parametrize("sends_length", [True, False])
def test_another_size_is_refused(host, tmp_path, sends_length):
    host.sends_length = sends_length
    with pytest.raises(InputError, match="the expected 1,234"):
        fetch(host, tmp_path, size=1234)
    assert not list(tmp_path.glob("set.zip*"))


def test_a_users_own_file_of_another_size_is_left_alone(host, tmp_path):
    (tmp_path / "set.zip").write_bytes(b"mine")
    with pytest.raises(InputError, match="has 4 bytes"):
        fetch(host, tmp_path)
    assert (tmp_path / "set.zip").read_bytes() == b"mine"


def test_a_missing_file_is_not_retried(host, tmp_path):
    host.statuses = [404]
    with pytest.raises(InputError, match=r"404.*by hand"):
        fetch(host, tmp_path)
    assert len(host.starts) == 1


def test_a_login_page_is_not_taken_for_the_archive(host, tmp_path):
    host.content = b"<html>Please log in</html>"
    with pytest.raises(InputError, match="did not send a zip"):
        fetch(host, tmp_path, size=None)
    assert not list(tmp_path.glob("set.zip*"))


@pytest.mark.parametrize("name", ["../out.txt", "a/../../out.txt", "/out.txt", "..\\out.txt", "C:out.txt"])
def test_an_archive_path_that_escapes_is_refused(host, tmp_path, name):
    host.content = zipped(name)
    with pytest.raises(InputError, match="leaves its folder"):
        fetch(host, tmp_path / "raw")
    assert not [*tmp_path.rglob("*out.txt"), *tmp_path.rglob("set.zip*")]


def test_a_full_disk_is_found_before_fetching(host, tmp_path, monkeypatch):
    monkeypatch.setattr(module.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10))
    with pytest.raises(InputError, match="free"):
        fetch(host, tmp_path)
    assert not host.starts


def test_two_downloads_do_not_write_one_file(host, tmp_path):
    with FileLock(tmp_path / ".download.lock"), pytest.raises(InputError, match="another download"):
        fetch(host, tmp_path)
