"""Finding and fetching the GPU builds and NVIDIA's libraries, and the messages when that fails."""

import json
import os
import shutil
import sys
import zipfile

import onnxruntime
import pytest

import harness
import provider
from models import language_models
from models.builder import Graph

QUICK = ["--runs", 2, "--warmup", 1, "--threads", 1]
CUDA_13 = {
    "nvidia-cuda-runtime": ("13.0.1", ["libcudart.so.13"]),
    "nvidia-cublas": ("13.0.1", ["libcublas.so.13", "libcublasLt.so.13"]),
    "nvidia-curand": ("10.4.0", ["libcurand.so.10"]),
    "nvidia-cufft": ("12.0.0", ["libcufft.so.12"]),
    "nvidia-nvjitlink": ("13.0.1", ["libnvJitLink.so.13"]),
    "nvidia-cuda-nvrtc": ("13.0.1", ["libnvrtc.so.13"]),
    "nvidia-cudnn-cu13": ("9.19.0", ["libcudnn.so.9"]),
}


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    """A copy, since NVIDIA's libraries are looked for beside where a link leads."""
    return shutil.copy(provider.LIBRARY, tmp_path_factory.mktemp("runtime"))


def add_runtime(folder, runtime):
    folder.mkdir(parents=True)
    os.link(runtime, folder / provider.LIBRARY.name)
    provider.add_providers(folder)


def add_nvidia(site, *parts):
    (site / "nvidia").mkdir(parents=True, exist_ok=True)
    for part in parts:
        (site / "nvidia" / part).symlink_to(provider.SITE / "nvidia" / part)


@pytest.fixture
def site(runtime, tmp_path):
    """Packages with onnxruntime-gpu, and as yet none of NVIDIA's."""
    add_runtime(tmp_path / "site/onnxruntime/capi", runtime)
    (tmp_path / "site/onnxruntime/__init__.py").touch()
    return tmp_path / "site"


@pytest.fixture
def env(site, tmp_path):
    """A user whose Python imports from `site`, and whose cache is empty."""
    return provider.environment(
        PYTHONPATH=site,
        PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        VIRTUAL_ENV="",
        ORTSCOPE_CACHE=tmp_path / "cache",
    )


@pytest.fixture
def conv(save):
    g = Graph()
    return save(g.model(g.op("Conv", g.input("x", [1, 4, 8, 8]), g.weight(4, 4, 3, 3))))


@pytest.fixture(scope="module")
def genai(tmp_path_factory):
    return language_models.genai_folder(tmp_path_factory.mktemp("genai"))


def runs_on_cuda(model, *flags, env):
    result = harness.data("profile", model, "--ep", "cuda", *QUICK, *flags, env=env)
    assert {row["provider"] for row in result["providers"]} == {"CUDAExecutionProvider"}
    return result


def test_what_pip_installed_is_preferred_to_a_build_for_the_cpu(conv):
    env = provider.environment(VIRTUAL_ENV=sys.prefix)
    assert runs_on_cuda(conv, env=env)["runtime"]["path"] == str(provider.LIBRARY.resolve())


@provider.on_stand_in
def test_libraries_in_other_site_packages(conv, site, env, tmp_path):
    add_nvidia(tmp_path / "one", "cu13")
    add_nvidia(tmp_path / "other", "cudnn")
    runs_on_cuda(conv, env=env | {"PYTHONPATH": f"{site}:{tmp_path}/one:{tmp_path}/other"})


@provider.on_stand_in
def test_a_folder_for_each_part_as_in_cuda_12(conv, site, env):
    for path in provider.SITE.glob("nvidia/*/lib/*"):
        folder = site / "nvidia" / path.name.split(".")[0].removeprefix("lib").lower() / "lib"
        folder.mkdir(parents=True)
        (folder / path.name).symlink_to(path)
    runs_on_cuda(conv, env=env)


def commands(model):
    yield ["profile", model]
    yield ["tune", model]
    yield ["compare", model, model]
    yield ["optimize", model, model.with_name("never-written.onnx")]


def blames_only(text, *saying):
    assert all(words in text for words in saying), text
    assert not any(words in text for words in ("--inputs", "--dim", "genai_config", "hostname"))


def fails(*args, env, saying):
    blames_only(harness.fails(*args, "--ep", "cuda", env=env, saying=[]), *saying)


@provider.on_stand_in
def test_every_command_names_a_missing_library(mlp, genai, site, env):
    (site / "onnxruntime_genai").symlink_to(provider.SITE / "onnxruntime_genai")
    saying = ["cuBLAS is missing", "pip install", '"nvidia-cublas~=13.0"']
    for command in [*commands(mlp), ["generate", genai], ["generate", genai / "model.onnx"]]:
        fails(*command, env=env, saying=saying)
    fails("bisect", mlp, "--good", site, "--bad", site / "onnxruntime", env=env, saying=saying)
    blames_only(" ".join(harness.data("runtimes", "--ort", site, env=env)["notes"]), *saying)


@provider.on_stand_in
def test_cudnn_is_missed_only_by_a_model_that_needs_it(mlp, conv, site, env):
    add_nvidia(site, "cu13")
    runs_on_cuda(mlp, env=env)
    saying = ["cuDNN is missing", '"nvidia-cudnn-cu13~=9.0"']
    for command in commands(conv):
        fails(*command, env=env, saying=saying)


@provider.on_stand_in
def test_a_damaged_library(conv, site, env):
    add_nvidia(site, "cu13")
    (site / "nvidia/cudnn/lib").mkdir(parents=True)
    (site / "nvidia/cudnn/lib/libcudnn.so.9").write_text("cut short")
    fails("profile", conv, env=env, saying=["cuDNN is damaged", "--force-reinstall"])


@provider.on_stand_in
def test_libraries_of_another_cuda(conv, site, env):
    (site / "nvidia/cublas/lib").mkdir(parents=True)
    (site / "nvidia/cublas/lib/libcublasLt.so.12").touch()
    saying = ["built for CUDA 13", "cuBLAS only for CUDA 12", "pip install", "--ort 1.26.0"]
    fails("profile", conv, env=env, saying=saying)
    add_nvidia(site, "cu13", "cudnn")
    (site / "nvidia_cudnn_cu12-9.19.0.dist-info").mkdir()
    fails("profile", conv, env=env, saying=["cuDNN only for CUDA 12", "nvidia-cudnn-cu13"])


@provider.on_stand_in
@pytest.mark.parametrize(
    "change, saying",
    [
        ({"LD_LIBRARY_PATH": ""}, ["no NVIDIA driver", "nvidia-smi"]),
        ({"STAND_IN_DRIVER": 12040}, ["driver is too old", "580", "--ort 1.26.0"]),
        ({"STAND_IN_DEVICES": 0}, ["finds no GPU", "CUDA_VISIBLE_DEVICES"]),
        ({"STAND_IN_MEMORY": 1000}, ["device memory ran out while loading", "nvidia-smi"]),
    ],
)
def test_trouble_with_the_device(change, saying, mlp, genai):
    for command in (["profile", mlp], ["generate", genai]):
        fails(
            *command, "--ort", provider.LIBRARY, env=provider.environment(**change), saying=saying
        )


def test_device_memory_runs_out_in_a_run(save):
    g = Graph()
    huge = g.op("Expand", g.input("x", [1, 1]), g.ints([1 << 20, 1 << 20]))
    model = save(g.model(g.op("Neg", huge)))
    saying = ["device memory ran out while running", "smaller batch"]
    for command in commands(model):
        fails(*command, "--ort", provider.LIBRARY, env=provider.environment(), saying=saying)


def test_options_that_leave_no_device_or_no_memory(mlp):
    for option, saying in {
        "device_id=99": "no GPU with this device_id",
        "gpu_mem_limit=100": "the limit that gpu_mem_limit sets",
        "no_such=1": "correct --ep-option",
    }.items():
        provider.fails("profile", mlp, "--ep-option", option, saying=[saying])


def test_a_build_for_the_cpu_says_how_to_get_another(mlp, genai):
    flags = ["--ort", os.path.dirname(onnxruntime.__file__)]
    for command in (["profile", mlp], ["generate", genai]):
        fails(*command, *flags, env=provider.environment(), saying=["onnxruntime-gpu[cuda,cudnn]"])


def test_a_genai_folder(genai):
    env = {"VIRTUAL_ENV": sys.prefix}  # whose onnxruntime-genai is for the CPU
    result = provider.data("generate", genai, "--new-tokens", 4, *QUICK, env=env)
    assert "CUDAExecutionProvider" in {row["provider"] for row in result["providers"]}
    flags = ["--ort", provider.LIBRARY, "--ep", "tensorrt"]
    blames_only(
        harness.fails("generate", genai, *flags, env=provider.environment(), saying=["--ep cuda"])
    )


def test_a_genai_folder_that_names_cuda_needs_no_flag(genai, tmp_path):
    folder = shutil.copytree(genai, tmp_path / "copy")
    config = json.loads((folder / "genai_config.json").read_text())
    options = config["model"]["decoder"]["session_options"]
    options["provider_options"] = [{"cuda": {}}]
    (folder / "genai_config.json").write_text(json.dumps(config))
    env = provider.environment(VIRTUAL_ENV=sys.prefix)
    result = harness.data("generate", folder, "--new-tokens", 4, *QUICK, env=env)
    assert "CUDAExecutionProvider" in {row["provider"] for row in result["providers"]}
    options["provider_options"] = [{"cuda": {"gpu_mem_limit": "100"}}]
    (folder / "genai_config.json").write_text(json.dumps(config))
    harness.fails("generate", folder, env=env, saying=["the limit that gpu_mem_limit sets"])


def write_wheel(index, name, version, files):
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(index / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
        for part, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"{stem}.dist-info/{part}", text)


@pytest.fixture
def index(env, tmp_path):
    """A folder of wheels, which is all that pip sees."""
    (tmp_path / "index").mkdir()
    env |= {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path / "index", "PYTHONPATH": ""}
    return tmp_path / "index"


@provider.on_stand_in
def test_a_release_brings_the_libraries_that_the_machine_lacks(conv, runtime, index, env, tmp_path):
    cache, own = tmp_path / "cache", tmp_path / "own"
    for release in ("1.31.0", "1.32.0"):
        add_runtime(cache / "runtimes-gpu" / release, runtime)
    own.mkdir()
    lacking = ["nvidia-cublas", "nvidia-cudnn-cu13"]
    stand_in = {path.name: path.read_bytes() for path in provider.SITE.glob("nvidia/*/lib/*")}
    for package, (version, names) in CUDA_13.items():
        if package in lacking:
            files = {f"nvidia/part/lib/{name}": stand_in[name] for name in names}
            write_wheel(index, package, version, files)
        else:
            (own / names[0]).write_bytes(stand_in.get(names[0], b""))
    env["LD_LIBRARY_PATH"] += f":{own}"

    old_driver = env | {"STAND_IN_DRIVER": 12040}
    fails("profile", conv, "--ort", "1.32.0", env=old_driver, saying=["driver is too old"])
    assert not (cache / "cuda").exists()

    (own / "pip.py").write_text("raise SystemExit('this is not the pip that was installed')")
    told = harness.run("runtimes", "install", "1.32.0", "--ep", "cuda", env=env, cwd=own).err
    assert " MB" in told and told.split(": ")[-1].split() == lacking
    assert sorted(os.listdir(cache / "cuda/13")) == lacking
    shutil.rmtree(index)
    runs_on_cuda(conv, "--ort", "1.31.0", env=env)


@provider.on_stand_in
def test_nothing_is_fetched_without_a_driver(mlp, index, env, tmp_path):
    env["LD_LIBRARY_PATH"] = ""
    fails("profile", mlp, "--ort", "1.32.0", env=env, saying=["no NVIDIA driver", "not fetched"])
    assert not (tmp_path / "cache").exists()


def test_genai_for_cuda_is_fetched(genai, index, env):
    # Its libraries are too large to unpack in a test, so the wheel's are empty.
    names = [f"onnxruntime_genai/libonnxruntime-genai{end}.so" for end in ("", "-cuda")]
    write_wheel(index, "onnxruntime-genai-cuda", "0.18.0", dict.fromkeys(names, ""))
    fails("generate", genai, "--ort", provider.LIBRARY, env=env, saying=["genai-gpu/0.18.0"])


def bisect(model, *flags, **options):
    quick = ["--time", 0.1, "--warmup", 1, "--threads", 1, "--margin", "50%", "--opt-level", "all"]
    for option in ("disable_prepacking", "force_spinning_stop", "disable_quant_qdq"):
        quick += ["--config", f"session.{option}=0"]
    return harness.data("bisect", model, "--ep", "cuda", *quick, *flags, **options)


def test_bisect_finds_a_default_that_changed(mlp, tmp_path):
    provider.faulty_build(tmp_path / "old", version="1.13.1")
    provider.faulty_build(
        tmp_path / "new", version="1.14.0", slow_unless="cudnn_conv_use_max_workspace=0"
    )
    flags = ["--good", "old", "--bad", "new"]
    found = bisect(mlp, *flags, cwd=tmp_path, env=provider.environment())["bisect"]
    assert "cudnn_conv_use_max_workspace went from 0 to 1 in 1.14" in found["cause"]
    assert found["workaround"] == "ep-option.cudnn_conv_use_max_workspace=0"
    assert '"cudnn_conv_use_max_workspace": "0"' in found["workaround_python"]


def test_bisect_takes_gpu_builds_from_pip(mlp, index, env, tmp_path):
    files = {
        "onnxruntime/capi/libonnxruntime.so": (
            harness.BUILD / "tests/libfaulty_ort.so"
        ).read_bytes(),
        "onnxruntime/capi/libonnxruntime_providers_cuda.so": "",
    }
    write_wheel(index, "onnxruntime-gpu", "1.21.0", files)
    cache = tmp_path / "cache/runtimes-gpu"
    provider.faulty_build(cache / "1.20.0")
    provider.faulty_build(cache / "1.22.0", slow_unless="use_tf32=1")
    # The fetched build's provider is a dummy, so it does not say which libraries it needs.
    folders = [*provider.SITE.glob("nvidia/*/lib"), env["LD_LIBRARY_PATH"]]
    env |= {"FAULTY_MODE": "plain", "FAULTY_REAL": provider.LIBRARY}
    env["LD_LIBRARY_PATH"] = ":".join(map(str, folders))
    (tmp_path / "cache/cuda/13/nvidia-nvjitlink").mkdir(parents=True)
    result = bisect(mlp, "--good", "1.20.0", "--bad", "1.22.0", cwd=tmp_path, env=env)
    assert [row["status"] for row in result["releases"]] == ["good", "good", "bad"]
    assert result["bisect"]["workaround"] == "ep-option.use_tf32=1"
    assert (cache / "1.21.0/libonnxruntime_providers_cuda.so").exists()
    flags = ["--good", "1.13.1", "--bad", "1.22.0"]
    fails("bisect", mlp, *flags, env=env, saying=["GPU build", "--builds"])
