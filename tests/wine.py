"""Runs Windows programs under Wine, in a prefix of the tests' own.

Wine's drive Z: is this machine's root, and is the current drive, so a Windows program understands
our absolute paths as they are.
"""

import contextlib
import fcntl
import functools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PREFIX = Path(__file__).resolve().parent.parent / "build/wine"
ENVIRONMENT = {
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    # Or else Wine would offer to download Mono and Gecko, and add entries to the desktop's menu.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
    "LC_ALL": "C.UTF-8",  # Wine reads file names and arguments by the locale.
    "DISPLAY": "",
}


def tool(name):
    """Debian's wrappers on PATH complain that the 32-bit Wine is missing."""
    return shutil.which(f"{name}64", path="/usr/lib/wine") or name


WINE = tool("wine")


@contextlib.contextmanager
def one_at_a_time():
    PREFIX.mkdir(parents=True, exist_ok=True)
    with open(PREFIX / "tests.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.cache
def start():
    """Makes the prefix, and starts Wine's services, which end after two idle minutes.

    If a test's program started them, they would hold its pipes open."""
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    env = {name: value for name, value in os.environ.items() if name != "TMPDIR"} | ENVIRONMENT
    options = {"env": env, "start_new_session": True, "cwd": "/", **quiet}
    with one_at_a_time():
        subprocess.run([tool("wineserver"), "-p120"], **options)  # It fails if one is running.
        subprocess.run([WINE, "cmd", "/c", "exit"], check=True, **options)


def launcher(program):
    """A script that runs `program`, for wherever a test expects a program of this machine."""
    script = program.with_suffix(".sh")
    settings = shlex.join(f"{name}={value}" for name, value in ENVIRONMENT.items())
    # Debian's Wine looks for its server in TMPDIR. Only the Windows program ignores a name's case.
    text = f"""#!/bin/sh
export {settings} tmpdir="$TMPDIR"
unset TMPDIR
exec {shlex.join([WINE, str(program)])} "$@"
"""
    with one_at_a_time():
        if not script.exists() or script.read_text() != text:
            script.write_text(text)
            script.chmod(0o755)
    return script


def windows_path(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def host_path(path):
    """Takes a path with a drive, as a Windows program has printed it."""
    drive, rest = path.replace("\\", "/").split(":/", 1)
    return (PREFIX / f"dosdevices/{drive.lower()}:").resolve() / rest


def runtime(release):
    """Puts Microsoft's DLL into ortscope's cache, since there is no pip or npm under Wine.

    Wheels have it from release 1.19 on."""
    start()
    local = next(PREFIX.glob("drive_c/users/*/AppData/Local"))
    folder = local / "ortscope/runtimes" / release
    with one_at_a_time(), tempfile.TemporaryDirectory(dir=PREFIX) as work:
        if not folder.exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
            wheel = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"]
            subprocess.run([*pip, *wheel, "--target", work, f"onnxruntime=={release}"], check=True)
            staged = Path(work, "staged")
            staged.mkdir()
            for dll in Path(work).glob("onnxruntime/capi/*.dll"):
                dll.rename(staged / dll.name)
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)
    return folder / "onnxruntime.dll"
