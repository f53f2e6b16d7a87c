"""Drives the real binary. ORTSCOPE_BUILD=build/windows picks the Windows one, under Wine."""

import functools
import glob
import json
import os
import subprocess
from pathlib import Path

import schema
import wine

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# NumPy's other threads would spin for a tenth of a second after each product, and after its import.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("ORTSCOPE_BUILD", "build")
ON_WINDOWS = (BUILD / "ortscope.exe").exists()
BINARY = wine.launcher(BUILD / "ortscope.exe") if ON_WINDOWS else BUILD / "ortscope"
STEADY_CLOCK = BUILD / "tests/libsteady_clock.so"
SCRIPTED_CLOCK = {"SCRIPTED_CLOCK": 1}  # For `env`: only simulated costs take any time.
PINNED = "1.32.0"
NEWEST_ON_NPM = "1.31.1"  # onnxruntime-web and onnxruntime-node are published later than the wheel
WEBGPU = ["--ort", NEWEST_ON_NPM, "--ep", "webgpu"]  # Only the builds on npm have it built in.
RELEASES = ["1.13.1", "1.17.3", "1.24.3", PINNED]
SWIFTSHADER = next(iter(glob.glob("/usr/lib*/chromium*/vk_swiftshader_icd.json")), None)


def environment(**extra):
    base = {k: v for k, v in os.environ.items() if k != "ORTSCOPE_ORT"}
    if SWIFTSHADER:
        base["VK_ICD_FILENAMES"] = SWIFTSHADER
    return base | {k: str(v) for k, v in extra.items()}


def steady_clock(command):
    """The variables that keep the machine's load out of the times that a command measures.

    `record` shares its clock with the application, so it keeps the real one."""
    if command == "record" or not STEADY_CLOCK.exists():
        return {}
    return {"LD_PRELOAD": STEADY_CLOCK}


def run(*args, status=0, env=None, stdin=b"", **popen):
    done = subprocess.run(
        [BINARY, *map(str, args)],
        input=stdin,
        capture_output=True,
        env=environment(**steady_clock(args and args[0]) | (env or {})),
        timeout=900,
        **popen,
    )
    done.out, done.err = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.err
    return done


def data(*args, **options):
    result = schema.check(json.loads(run(*args, "--format", "json", **options).out))
    for found in result.get("findings", []):
        schema.check_remedy(found)
    return result


def report(*args, **options):
    return data("report", *args, **options)


def profile(model, *args, ort=PINNED, runs=3, **options):
    """A quick measurement."""
    flags = ["--ort", ort, "--runs", runs, "--warmup", 1, "--threads", 1]
    return data("profile", model, *flags, *args, **options)


def fails(*args, saying, status=3, **options):
    done = run(*args, status=status, **options)
    assert not done.out
    for words in saying:
        assert str(words) in done.err
    return done.err


@functools.cache
def library(release):
    if ON_WINDOWS:
        return wine.runtime(release)
    return Path(data("runtimes", "install", release)["runtimes"][0]["path"])


def by(rows, key):
    return {row[key]: row for row in rows}


def finding(result, rule):
    return next((f for f in result["findings"] if f["rule"] == rule), None)


def alarms(result):
    return {f["rule"] for f in result["findings"] if f["severity"] != "info"}
