"""Whatever the cache of kernels holds, a run gives the right result."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import Program, Type, run, tool
from support.eager import softmax


class Cache:
    """An empty cache, and a model of several kernels to fill it."""

    def __init__(self, tmp_path):
        self.folder = tmp_path / "cache"
        p = Program()
        flexible = Type("fp32", (None, 8))
        p.output(p.op("softmax", flexible, "y", x=p.input("x", flexible)))
        self.model = p.save(tmp_path / "m.mlmodelc")

    def run(self, *flags, rows=3):
        x = np.random.default_rng(0).standard_normal((rows, 8), np.float32)
        np.testing.assert_allclose(run(self.model, {"x": x}, *flags)["y"], softmax(x), rtol=1e-5)

    def entries(self):
        return {f: f.read_bytes() for f in sorted(self.folder.rglob("*")) if f.is_file()}

    def fill(self):
        self.run()
        assert len(self.entries()) > 1
        return self.entries()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    cache = Cache(tmp_path)
    monkeypatch.setenv("MIL_CACHE_DIR", str(cache.folder))
    return cache


def test_a_new_length_compiles_nothing(cache):
    times = {file: file.stat().st_mtime_ns for file in cache.fill()}
    cache.run(rows=500)
    assert {file: file.stat().st_mtime_ns for file in cache.entries()} == times


DAMAGE = {
    "empty": lambda file, _: file.touch(),
    "cut short": lambda file, content: file.write_bytes(content[: len(content) // 2]),
    "changed": lambda file, content: file.write_bytes(content[:-9] + b"?" * 9),
    "pipe": lambda file, _: os.mkfifo(file),
    "broken link": lambda file, _: file.symlink_to("absent"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    sound = cache.fill()
    for file, content in sound.items():
        file.unlink()
        DAMAGE[damage](file, content)
    assert cache.fill() == sound


def test_the_entry_of_another_kernel_is_rebuilt(cache):
    sound = cache.fill()
    files = list(sound)
    for file, other in zip(files, [*files[1:], files[0]], strict=True):
        file.write_bytes(sound[other])
    assert cache.fill() == sound


def test_the_entry_of_another_cpu_or_build_is_rebuilt(cache):
    """Each CPU and build has its folder, and these two CPUs give their kernels the same names."""
    cache.run("--cpu=x86-64-v2")
    stale = {file.name: content for file, content in cache.entries().items()}
    shutil.rmtree(cache.folder)
    cache.run("--cpu=x86-64")
    sound = cache.entries()
    for file in sound:
        assert stale[file.name] != sound[file]
        file.write_bytes(stale[file.name])
    cache.run("--cpu=x86-64")
    assert cache.entries() == sound


@pytest.mark.parametrize("level", ["cache", "target", "entry"])
def test_a_cache_that_cannot_be_written_is_left_alone(cache, level):
    """Permissions would not stop root, so a file stands for a folder, or the reverse."""
    entry = next(iter(cache.fill()))
    if level == "entry":
        entry.unlink()
        (entry / "folder").mkdir(parents=True)
    else:
        folder = cache.folder if level == "cache" else entry.parent
        shutil.rmtree(folder)
        folder.write_text("not a folder")
    before = cache.entries()
    cache.run()
    assert cache.entries() == before


def test_processes_fill_one_cache_at_once(cache):
    alone = cache.fill()
    shutil.rmtree(cache.folder)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: cache.run(), range(6)))
    assert cache.entries() == alone


def test_the_entries_used_longest_ago_make_room(cache, monkeypatch):
    own = cache.fill()
    shutil.rmtree(cache.folder)
    build = cache.folder / ("a" * 16)
    kept = [build / f"map_{'1' * 24}", build / "notes.txt", cache.folder / "x" / f"map_{'2' * 24}"]
    stale = [build / f"map_{'3' * 24}", cache.folder / ("b" * 16) / f"rows_{'4' * 24}"]
    for file in kept + stale:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(bytes(1000))
        os.utime(file, (2000, 0) if file == kept[0] else (1000, 1000))
    monkeypatch.setenv("MIL_CACHE_SIZE", str(sum(map(len, own.values())) + 1500))
    cache.run()
    assert set(cache.entries()) == {*own, *kept}
    assert not stale[1].parent.exists()


def test_a_cache_smaller_than_one_model_stays_within_its_size(cache, monkeypatch):
    monkeypatch.setenv("MIL_CACHE_SIZE", "1K")
    for _ in range(2):
        cache.run()
        assert sum(map(len, cache.entries().values())) <= 1024


def test_a_size_that_is_none_is_named(cache, monkeypatch):
    monkeypatch.setenv("MIL_CACHE_SIZE", "big")
    assert "MIL_CACHE_SIZE is 'big'" in tool("mil-run", cache.model, "--random-inputs").stderr
