"""usage: python -m bench.optimum_pipeline export NAME FOLDER
       python -m bench.optimum_pipeline tokenize|speak FOLDER TEXT OUT.npz
       python -m bench.optimum_pipeline serve NAME FOLDER [LIBRARY]

The side of bench/pipelines.py that needs PyTorch and Optimum. `serve` loads a folder on one thread.
For each line on stdin, a JSON object with an .npz file `inputs` and a number `new_tokens`, it times
one call of Optimum's own greedy `generate`, and prints its `us` and its `tokens`.
"""

from __future__ import annotations

import io
import json
import subprocess
import sys
import time
import wave
from collections.abc import Callable

MODELS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"),
    "whisper-tiny": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "t5-small": ("google-t5/t5-small", "text2text-generation-with-past"),
}


def export(name: str, folder: str) -> None:
    from optimum.exporters.onnx import main_export

    repository, task = MODELS[name]
    main_export(repository, folder, task=task, do_validation=False)


def tokenize(folder: str, text: str, out: str) -> None:
    import numpy as np
    from transformers import AutoTokenizer

    np.savez(out, **AutoTokenizer.from_pretrained(folder)(text, return_tensors="np"))


def speak(folder: str, text: str, out: str) -> None:
    """Saves the features of the text as eSpeak reads it. On noise, Whisper stops at once."""
    import numpy as np
    from transformers import AutoFeatureExtractor

    speech = subprocess.check_output(["espeak-ng", "--stdout", "-s", "140", text])
    with wave.open(io.BytesIO(speech)) as sound:
        rate = sound.getframerate()
        samples = np.frombuffer(sound.readframes(len(speech)), np.int16) / 2**15
    extractor = AutoFeatureExtractor.from_pretrained(folder)
    times = np.arange(0, len(samples), rate / extractor.sampling_rate)
    audio = np.interp(times, np.arange(len(samples)), samples)
    np.savez(out, **extractor(audio, sampling_rate=extractor.sampling_rate, return_tensors="np"))


def serve(name: str, folder: str, library: str | None = None) -> None:
    import numpy as np
    import onnxruntime as ort
    import torch
    from optimum.onnxruntime import ORTModelForSeq2SeqLM, ORTModelForSpeechSeq2Seq
    from transformers import LogitsProcessorList, logging

    logging.set_verbosity_error()
    torch.set_num_threads(1)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if library:
        options.register_custom_ops_library(library)
    is_speech = "speech" in MODELS[name][1]
    loader = ORTModelForSpeechSeq2Seq if is_speech else ORTModelForSeq2SeqLM
    model = loader.from_pretrained(folder, session_options=options)
    # With no language, Whisper would first run the whole model once more to detect one.
    settings = {"language": "en", "task": "transcribe"} if is_speech else {}
    for line in sys.stdin:
        request = json.loads(line)
        inputs = {key: torch.from_numpy(array) for key, array in np.load(request["inputs"]).items()}
        tokens: list[int] = []

        def note_token(_: torch.Tensor, scores: torch.Tensor, made: list[int] = tokens) -> object:
            """Whisper's `generate` trims its result, so the tokens are read as they are chosen."""
            made.append(int(scores[0].argmax()))
            return scores

        start = time.perf_counter()
        model.generate(
            **inputs,
            **settings,
            max_new_tokens=request["new_tokens"],
            do_sample=False,
            num_beams=1,
            logits_processor=LogitsProcessorList([note_token]),
        )
        print(json.dumps({"us": (time.perf_counter() - start) * 1e6, "tokens": tokens}), flush=True)


if __name__ == "__main__":
    ACTIONS: dict[str, Callable[..., None]] = {
        "export": export,
        "tokenize": tokenize,
        "speak": speak,
        "serve": serve,
    }
    ACTIONS[sys.argv[1]](*sys.argv[2:])
