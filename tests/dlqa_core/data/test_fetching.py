import bz2
import contextlib
import dataclasses
import gzip
import hashlib
import http.server
import io
import socket
import tarfile
import threading
import zipfile

import pandas as pd
import pytest

from dlqa_core import InputError, load_images
from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.declaration import RawFile
from dlqa_core.data.fetching import data_root, fetch

CONTENT = b"a,b\n1,2\n"


@pytest.fixture
def publisher(monkeypatch):
    """A web server on loopback, with the `files` that it serves and the `requests` that it got."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(200 if self.path in server.files else 404)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(server.files.get(self.path, b""))
                server.sent_whole.append(self.path)

        def log_message(self, *arguments):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
    server.sent_whole = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def declared(url, names=("toy.csv",)):
    files = tuple(RawFile(name, hashlib.sha256(CONTENT).hexdigest(), url) for name in names)
    return dataclasses.replace(CATALOGUE["adult"], name="toy", files=files)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(name, content):
    buffer, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "download",
    [
        CONTENT,
        zipped({"README": b"", "../folder/toy.csv": CONTENT}),
        zipped({"other.zip": zipped({"other.csv": b""}), "inner.zip": zipped({"toy.csv": CONTENT})}),
        zipped({"inner.tar.gz": tarred("toy.csv", CONTENT)}),
    ],
    ids=["plain", "zip", "zip in zip", "tar in zip"],
)
def test_a_missing_file_is_downloaded_once(download, publisher, tmp_path):
    publisher.files["/toy"] = download
    assert [fetch(declared(f"{publisher.url}/toy"), tmp_path) for _ in range(2)] == [[CONTENT]] * 2
    assert publisher.requests == ["/toy"]
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / "tabular/toy/toy.csv"]


def test_two_files_of_one_archive_share_a_download(publisher, tmp_path):
    publisher.files["/toy"] = zipped({"a": CONTENT, "b": CONTENT})
    assert fetch(declared(f"{publisher.url}/toy", "ab"), tmp_path) == [CONTENT] * 2
    assert publisher.requests == ["/toy"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"/toy": b"<html>"}, "SHA-256"),
        ({}, "404"),
        ({"/toy": zipped({"x": b""})}, "does not hold"),
        ({"/toy": b"PK\x03\x04"}, "zip"),
    ],
)
def test_a_bad_download_is_not_kept(files, cause, publisher, tmp_path):
    publisher.files |= files
    with pytest.raises(InputError, match=cause):
        fetch(declared(f"{publisher.url}/toy"), tmp_path)
    assert not list(tmp_path.rglob("*"))


def test_a_download_is_stopped_as_soon_as_it_passes_the_limit(publisher, tmp_path, monkeypatch):
    monkeypatch.setattr("dlqa_core.data.fetching._MOST_BYTES", 1 << 20)
    # Far more than the sockets' buffers hold.
    publisher.files |= {"/huge": bytes(1 << 27), "/toy": CONTENT}
    with pytest.raises(InputError, match="larger than 1 GB"):
        fetch(declared(f"{publisher.url}/huge"), tmp_path)
    assert not list(tmp_path.rglob("*"))
    # The server takes one request at a time, so this one is answered only after it has given up on the first.
    assert fetch(declared(f"{publisher.url}/toy"), tmp_path) == [CONTENT]
    assert "/huge" not in publisher.sent_whole


def test_with_no_network_the_message_says_what_to_put_where(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}/toy.zip"
        with pytest.raises(InputError) as refusal:
            fetch(declared(url), tmp_path)
        assert f"Get {url} and save it as {tmp_path}/tabular/toy/toy.zip" in str(refusal.value)
        (tmp_path / "tabular/toy").mkdir(parents=True)
        (tmp_path / "tabular/toy/toy.zip").write_bytes(zipped({"toy.csv": CONTENT}))
        assert fetch(declared(url), tmp_path) == [CONTENT]


def test_local_files_may_be_compressed_and_are_checked(publisher, tmp_path):
    path = tmp_path / "tabular/toy/toy.csv.gz"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(CONTENT))
    assert fetch(declared(publisher.url), tmp_path) == [CONTENT]
    for content, cause in [
        (gzip.compress(b"other"), "not the published file"),
        (gzip.compress(CONTENT)[:-9], "Cannot read"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            fetch(declared(publisher.url), tmp_path)
    assert not publisher.requests


def test_the_credit_spreadsheet_converts_to_the_checked_export(shared, publisher, tmp_path):
    (file,) = CATALOGUE["credit"].files
    (export,) = fetch(CATALOGUE["credit"], shared / "data")
    frame = pd.read_csv(io.BytesIO(export))
    workbook, spreadsheet = pytest.importorskip("xlwt").Workbook(), io.BytesIO()
    sheet = workbook.add_sheet("Data")
    for row, values in enumerate([["X"] * 25, frame.columns.str.replace(".", " "), *frame.to_numpy().tolist()]):
        for column, value in enumerate(values):
            sheet.write(row, column, value)
    workbook.save(spreadsheet)
    publisher.files["/credit"] = zipped({file.member: spreadsheet.getvalue()})
    served = dataclasses.replace(CATALOGUE["credit"], files=(dataclasses.replace(file, url=f"{publisher.url}/credit"),))
    assert fetch(served, tmp_path) == [export]


def test_the_data_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("DLQA_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert data_root() == tmp_path / "dlqa"
    monkeypatch.setenv("DLQA_DATA", "elsewhere")
    assert (str(data_root()), str(data_root("given"))) == ("elsewhere", "given")


def test_a_broken_off_usps_download_heals(publisher, tmp_path, monkeypatch):
    from torchvision.datasets import USPS

    rows = "".join(f"{1 + row % 2} " + " ".join(f"{at + 1}:{row / 10}" for at in range(256)) + "\n" for row in range(6))
    whole = publisher.files["/usps"] = bz2.compress(rows.encode())
    for split in ("train", "test"):
        monkeypatch.setitem(USPS.split_list, split, [f"{publisher.url}/usps", split, hashlib.md5(whole).hexdigest()])
    (tmp_path / "images/usps").mkdir(parents=True)
    (tmp_path / "images/usps/train").write_bytes(whole[:-20])
    for _ in range(2):
        assert load_images("usps", root=tmp_path).train.inputs.shape == (6, 1, 16, 16)
    assert publisher.requests == ["/usps"] * 2
