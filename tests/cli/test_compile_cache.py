"""The commands keep their compiles, and never depend on that."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from regjax.cli import compile_cache

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="XDG_CACHE_HOME moves it only there"
)


@pytest.fixture(autouse=True)
def home(monkeypatch):
    for name in [name for name in os.environ if name.startswith("JAX_") and "CACHE" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))


def entries():
    return {path: path.read_bytes() for path in Path("cache").rglob("*-cache")}


def test_a_run_is_the_same_with_a_cache_that_is_new_warm_damaged_or_off(process, monkeypatch):
    def screen():
        return process("train", "model=poly", "plots=false").rpartition("Saved in")[0]

    first, kept = screen(), entries()
    assert kept and screen() == first and entries() == kept
    for path, content in kept.items():
        path.write_bytes(content[:40] + bytes(8) + content[48:])
    damaged = entries()
    assert screen() == first and not damaged.items() & entries().items()

    shutil.rmtree("cache")
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")
    assert screen() == first and not entries()


def test_a_folder_that_cannot_be_trusted_or_made_is_not_used(monkeypatch):
    folder = compile_cache._own_folder()
    assert folder.is_relative_to(Path("cache").absolute())
    folder.chmod(0o777)
    assert compile_cache._own_folder() is None

    monkeypatch.setattr(compile_cache, "_processor", lambda: "another")
    assert compile_cache._own_folder() not in (None, folder)
    Path("file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("file").absolute()))
    assert compile_cache._own_folder() is None


def test_the_api_keeps_nothing():
    script = "import jax, regjax; regjax.fit(); assert not jax.config.jax_compilation_cache_dir"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not Path("cache").exists()


# The command, with JAX's ten seconds of waiting for the lock cut short, and each wait printed.
IMPATIENT = """
import filelock
from regjax.cli import compile_cache, main

acquire = filelock.FileLock.acquire

def impatient(lock, timeout=None, *rest, **named):
    if timeout:
        print("JAX waits for the lock")
    return acquire(lock, timeout and 0.01, *rest, **named)

filelock.FileLock.acquire = impatient
{more}
main.main("train")
"""


def run_beside_a_held_lock(more=""):
    folder = compile_cache._own_folder()
    (folder / "earlier-cache").write_bytes(b"a program")
    call = [sys.executable, "-c", IMPATIENT.format(more=more), "plots=false"]
    with FileLock(folder / ".lockfile"):
        return subprocess.run(call, check=True, capture_output=True, text=True).stdout


def test_a_command_runs_without_a_cache_that_is_locked():
    screen = run_beside_a_held_lock()
    assert "converged" in screen
    assert "JAX waits" not in screen
    assert list(entries().values()) == [b"a program"]


def test_a_cache_that_becomes_locked_is_waited_for_once_and_kept():
    screen = run_beside_a_held_lock("compile_cache._can_lock = lambda folder: True")
    assert "converged" in screen
    assert screen.count("JAX waits") == 1
    assert list(entries().values()) == [b"a program"]
