import errno
import os

import pytest

from processing.atomic import exclusive, write_atomically


def test_a_full_disk_is_named_and_leaves_the_old_file(tmp_path):
    def blocks():
        yield b"half"
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "page.html").write_text("old")
    with pytest.raises(OSError, match=r"page\.html: No space left on device"):
        write_atomically(tmp_path / "page.html", blocks())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    write_atomically(link, b"new")
    assert (link.is_symlink(), file.read_text(), file.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize("cache_is_writable", [True, False])
def test_a_second_writer_is_refused(tmp_path, monkeypatch, cache_is_writable):
    monkeypatch.setattr(os, "access", lambda path, mode: cache_is_writable)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with exclusive(tmp_path / "out"), pytest.raises(OSError, match="another evqa process"), exclusive(tmp_path / "out"):
        pass
    assert bool(list(tmp_path.glob("*/*.lock"))) != cache_is_writable
