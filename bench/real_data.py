"""usage: python -m bench.real_data texts|images FOLDER
       python -m bench.real_data audio FOLDER WHISPER
       python -m bench.real_data ids FILE TOKENIZER

Makes real requests out of Debian's packages: each set, and beside it another for an independent
check. It runs in build/optimum, which has Pillow and the tokenizers.
"""

from __future__ import annotations

import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.common import WORK
from bench.optimum_pipeline import speak

TEXTS, IMAGES, UTTERANCES = 400, 200, 16
SUBJECTS = "art computers education food humorists law medicine people science sports wisdom work"
PHOTOGRAPHS = {
    "python3-skimage": "astronaut.png chelsea.png coffee.png motorcycle_left.png rocket.jpg "
    "camera.png coins.png",
    "mate-backgrounds": "Dune.jpg FreshFlower.jpg Garden.jpg LadyBird.jpg Storm.jpg TwoWings.jpg "
    "YellowFlower.jpg",
    "opencv-doc": "apple.jpg baboon.jpg basketball1.png board.jpg building.jpg butterfly.jpg "
    "chicky_512.png fruits.jpg home.jpg leuvenA.jpg licenseplate_motion.jpg messi5.jpg orange.jpg "
    "squirrel_cls.jpg aloeL.jpg aero1.jpg",
}
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def unpacked(package: str) -> Path:
    folder = WORK / "debian" / package
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=WORK) as draft:
            subprocess.run(["apt-get", "download", "-qq", package], cwd=draft, check=True)
            archive = next(Path(draft).glob("*.deb"))
            subprocess.run(["dpkg-deb", "-x", archive, f"{draft}/files"], check=True)
            shutil.move(f"{draft}/files", folder)
    return folder


def prose() -> list[str]:
    """Quotations and anecdotes of 4 to 150 words, shuffled."""
    found = set()
    for subject in SUBJECTS.split():
        path = unpacked("fortunes") / "usr/share/games/fortunes" / subject
        for entry in path.read_text(errors="replace").split("\n%\n"):
            words = entry.split("\t-- ")[0].split()
            text = " ".join(words)
            letters = sum(c.isalpha() or c == " " for c in text)
            if 4 <= len(words) <= 150 and text.isprintable() and letters > 0.9 * len(text):
                found.add(text)
    return random.Random(0).sample(sorted(found), len(found))


def texts(folder: str) -> None:
    lines = prose()
    for half, name in enumerate(["texts.txt", "texts_other.txt"]):
        (Path(folder) / name).write_text("\n".join(lines[half::2][:TEXTS]) + "\n")


def images(folder: str) -> None:
    """Random crops. No photograph is in both sets."""
    from PIL import Image

    paths = [
        min(unpacked(package).rglob(name))
        for package, names in PHOTOGRAPHS.items()
        for name in names.split()
    ]
    rng = random.Random(0)
    for half, name in enumerate(["images", "images_other"]):
        (Path(folder) / name).mkdir(exist_ok=True)
        photographs = [Image.open(path).convert("RGB") for path in paths[half::2]]
        for i in range(IMAGES):
            whole = photographs[i % len(photographs)]
            side = round(min(whole.size) * rng.uniform(0.55, 1))
            left, top = (rng.randint(0, size - side) for size in whole.size)
            crop = whole.resize((224, 224), box=(left, top, left + side, top + side))
            pixels = np.asarray(crop)[:, :: rng.choice([1, -1])] / 255
            values = ((pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)
            path = Path(folder) / name / f"{i:03}.npz"
            np.savez(path, pixel_values=np.ascontiguousarray(values[None], np.float32))


def audio(folder: str, whisper: str) -> None:
    """Speech of 5 to 25 seconds, all in eSpeak's one voice."""
    lines = [line for line in prose() if 12 <= len(line.split()) <= 55 and line[0].isalpha()]
    for half, name in enumerate(["audio", "audio_other"]):
        (Path(folder) / name).mkdir(exist_ok=True)
        for i, line in enumerate(lines[half::2][:UTTERANCES]):
            speak(whisper, line, f"{folder}/{name}/{i:02}.npz")


def ids(path: str, tokenizer_path: str) -> None:
    """Prints the ids of each line."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.no_padding()
    print(json.dumps([tokenizer.encode(line).ids for line in Path(path).read_text().splitlines()]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
