import errno
import os
import shutil
import signal

import pytest

from modeling_evqa import storage
from modeling_evqa.storage import BUILDS_KEPT, cached_build, is_vacant, new_folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    folder.mkdir()
    monkeypatch.setattr(storage, "cache_folder", lambda kind: folder)
    monkeypatch.setattr(storage, "_builds_in_use", {})
    return folder


def write(folder):
    (folder / "weights").write_text("whole")


def never(folder):
    raise AssertionError("built again")


def end_process():
    while storage._builds_in_use:
        storage._builds_in_use.popitem()[1].release()


def test_a_failed_build_leaves_nothing(cache):
    with pytest.raises(ZeroDivisionError):
        cached_build("test", "key", lambda folder: write(folder) or 1 / 0)
    assert not list(cache.glob("*/"))


def test_the_cache_is_bounded_but_keeps_builds_in_use(cache):
    folders = [cached_build("test", key, write) for key in "abcdef"]
    assert all(folder.is_dir() for folder in folders)
    end_process()
    cached_build("test", "g", write)
    assert len(list(cache.glob("*/"))) == BUILDS_KEPT


@pytest.mark.parametrize("damage", [lambda file: file.write_text("wh"), lambda file: file.unlink()])
def test_a_damaged_build_is_made_again(damage):
    damage(cached_build("test", "key", write) / "weights")
    assert (cached_build("test", "key", write) / "weights").read_text() == "whole"
    cached_build("test", "key", never)


def test_a_read_only_cache_serves_what_it_has(cache, monkeypatch):
    built, lock = cached_build("test", "key", write), storage.FileLock
    end_process()

    def read_only_lock(file, **options):  # modes would not stop a test that runs as root
        if file.is_relative_to(cache):
            raise OSError(errno.EROFS, "Read-only file system")
        return lock(file, **options)

    monkeypatch.setattr(storage, "FileLock", read_only_lock)
    assert cached_build("test", "key", never) == built
    with pytest.raises(OSError, match=r"Read-only.*HF_ASSETS_CACHE"):
        cached_build("test", "other", never)


@pytest.mark.parametrize("exists", [False, True])
def test_what_a_killed_writer_left_is_removed_and_a_living_one_is_left_alone(tmp_path, exists):
    home, target = tmp_path / "home", tmp_path / "home" / "model"
    (target if exists else home).mkdir(parents=True)
    with new_folder(tmp_path / "home" / "living") as living:
        write(living)
        shutil.copytree(living.parent, (target if exists else home) / f".model.x{storage.SCRATCH_SUFFIX}")
        assert is_vacant(target)
        with new_folder(target) as folder:
            write(folder)
    found = sorted(path.relative_to(home).as_posix() for path in home.rglob("*"))
    assert found == ["living", "living/weights", "model", "model/weights"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_terminated_writer_cleans_up(tmp_path):
    with pytest.raises(SystemExit), new_folder(tmp_path / "home" / "model"):
        signal.raise_signal(signal.SIGTERM)
    assert not list((tmp_path / "home").iterdir())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_empty_folder_is_filled_in_place_with_ordinary_modes(tmp_path):
    target = tmp_path / "mount"
    (target / "lost+found").mkdir(parents=True)
    (tmp_path / "ordinary").touch()
    inode = target.stat().st_ino
    with new_folder(target) as folder:
        (folder / "weights").touch(0o600)
    assert target.stat().st_ino == inode and not is_vacant(target)
    assert (target / "weights").stat().st_mode == (tmp_path / "ordinary").stat().st_mode
