"""Archives and compressed files that Python's own libraries made."""

import bz2
import gzip
import io
import tarfile
import zipfile

import pytest

MEMBERS = {
    "a.csv": b"id\n1\n",
    "__MACOSX/._a.csv": b"\0\5\xff",
    ".git/config": b"\0\5\xff",
    "folder/.DS_Store": b"\0\5\xff",
    "empty.csv": b"",
    "./b.csv.gz": gzip.compress(b"id\n2\n"),
    f"{'é' * 60}/{'c' * 80}.csv.bz2": bz2.compress(b"id\n3\n"),
}
ROWS = [{"id": "1"}, {"id": "2"}, {"id": "3"}]


class Unseekable(io.BytesIO):
    """Makes a zip writer put each member's size after its data."""

    def seek(self, *_):
        raise OSError


@pytest.mark.parametrize("sink", [io.BytesIO, Unseekable])
@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_zip_members_are_read_in_order(files, method, zip64, sink):
    with zipfile.ZipFile(packed := sink(), "w", method) as archive:
        archive.comment = b"Exported on Monday"
        archive.mkdir("folder")
        for name, content in MEMBERS.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(content)
    files.path("a.zip").write_bytes(packed.getvalue())
    assert files.read("csv").rows == ROWS


def test_a_zip_method_that_is_not_read_is_refused_by_file(files):
    with zipfile.ZipFile(files.path("a.zip"), "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("a.csv", "id\n1\n")
    assert "a.zip" in files.read("csv").error


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize(("suffix", "mode"), [("tar", "w"), ("tar.gz", "w:gz"), ("tgz", "w|gz"), ("tar.bz2", "w:bz2")])
def test_tar_members_are_read_in_order_and_links_are_not_followed(files, suffix, mode, format):
    path = str(files.path(f"a.{suffix}"))
    with tarfile.open(path, mode, format=format, pax_headers={"comment": "x"}) as archive:
        for name, kind in [("folder", tarfile.DIRTYPE), ("link.csv", tarfile.SYMTYPE)]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, "a.csv"
            archive.addfile(entry)
        for name, content in MEMBERS.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    assert files.read("csv").rows == ROWS


def test_archives_without_members_have_no_rows(files):
    zipfile.ZipFile(files.path("a.zip"), "w").close()
    tarfile.open(files.path("b.tar"), "w").close()
    assert files.read("text").rows == []
