"""llama.cpp in this process, so that its decode steps can take turns with ONNX Runtime's.

scripts/build_llama_cpp.sh builds it for this CPU into build/llama-cpp. The first use converts
SmolLM2 to build/bench/smollm2-f16.gguf, with llama.cpp's own converter.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from bench.common import ROOT, TRAINED, WORK

FOLDER = ROOT / "build/llama-cpp"
DOWNLOAD = """
import sys, huggingface_hub
files = ["config.json", "model.safetensors", "*token*.json", "merges.txt", "vocab.json"]
print(huggingface_hub.snapshot_download(sys.argv[1], cache_dir=sys.argv[2], allow_patterns=files))
"""


def gguf_file() -> Path:
    path, draft = WORK / "smollm2-f16.gguf", WORK / "draft.gguf"
    if not path.exists():
        print(f"converting {TRAINED} for llama.cpp", file=sys.stderr)
        python = ROOT / "build/torch/bin/python"
        weights = subprocess.check_output(
            [python, "-c", DOWNLOAD, TRAINED, WORK / "hub"], text=True
        )
        converter = FOLDER / "source/vendor/llama.cpp/convert_hf_to_gguf.py"
        subprocess.run(
            [python, converter, weights.strip(), "--outtype", "f16", "--outfile", draft],
            env=os.environ | {"PYTHONPATH": str(FOLDER / "packages")},
            check=True,
        )
        draft.rename(path)
    return path


@functools.cache
def binding() -> Any:
    """llama-cpp-python's declarations of the C API, on the library that we built."""
    os.environ["LLAMA_CPP_LIB_PATH"] = str(FOLDER / "build/bin")
    sys.path += [str(FOLDER / "source"), str(FOLDER / "packages")]
    api = importlib.import_module("llama_cpp")
    importlib.import_module("llama_cpp._logger").set_verbose(False)
    api.llama_backend_init()
    return api


def quantized_gguf_file(form: str) -> Path:
    """`form` is such as "Q8_0". It is made as llama-quantize makes it by default."""
    path, draft, api = WORK / f"smollm2-{form}.gguf", WORK / "draft.gguf", binding()
    if not path.exists():
        options = api.llama_model_quantize_default_params()
        options.ftype = getattr(api, f"LLAMA_FTYPE_MOSTLY_{form}")
        if api.llama_model_quantize(bytes(gguf_file()), bytes(draft), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp cannot quantize {gguf_file()} to {form}")
        draft.rename(path)
    return path


class LlamaCpp:
    """Greedy decoding of one sequence by SmolLM2, with its KV cache in float16.

    with LlamaCpp(threads=1, flash_attention=True, context=256) as rival:
        token = rival.prefill(prompt)
        token = rival.step(token)
    """

    def __init__(
        self, threads: int, flash_attention: bool, context: int, weights: Path | None = None
    ) -> None:
        """`context` is the most tokens that the cache must hold. The usual weights are float16."""
        api = self.api = binding()
        weights = weights or gguf_file()
        self.model = api.llama_model_load_from_file(
            os.fsencode(weights), api.llama_model_default_params()
        )
        if not self.model:
            raise RuntimeError(f"llama.cpp cannot load {weights}; delete it and run again")
        options = api.llama_context_default_params()
        options.n_ctx = options.n_batch = context
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = (
            api.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash_attention
            else api.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        self.context = api.llama_init_from_model(self.model, options)
        if not self.context:
            raise RuntimeError(f"llama.cpp cannot make a context of {context} tokens")
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(self.model))

    def prefill(self, prompt: Sequence[int]) -> int:
        """Starts a new sequence, and returns the token that follows the prompt."""
        self.rewind(0)
        return self.decode(prompt)

    def step(self, token: int) -> int:
        """Appends one token, and returns the next."""
        return self.decode([token])

    def rewind(self, length: int) -> None:
        """Keeps only the first `length` tokens, so that steps can be repeated at one context."""
        self.api.llama_memory_seq_rm(self.api.llama_get_memory(self.context), 0, length, -1)

    def decode(self, tokens: Sequence[int]) -> int:
        ids = (self.api.llama_token * len(tokens))(*tokens)
        status = self.api.llama_decode(self.context, self.api.llama_batch_get_one(ids, len(ids)))
        if status:
            raise RuntimeError(f"llama_decode returned {status}; is the context long enough?")
        return int(self.last_logits().argmax())

    def last_logits(self) -> Any:
        """Valid until the next step."""
        logits = self.api.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.vocabulary,))

    def logits_of_each(self, tokens: Sequence[int]) -> Any:
        """Starts a new sequence, and feeds it one token at a time."""
        self.rewind(0)
        rows = []
        for token in tokens:
            self.step(token)
            rows.append(self.last_logits().copy())
        return np.array(rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.api.llama_free(self.context)
        self.api.llama_model_free(self.model)
