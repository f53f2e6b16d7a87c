"""Generated and real inputs. The models fail, or show in their shapes, what they were fed."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper, numpy_helper

import traces
from harness import PINNED, by, data, fails, profile
from models import small_models
from models.builder import Graph


def shapes(result):
    return {row["name"]: row["shape"] for row in result["inputs"]}


@pytest.fixture
def count_true(save, tmp_path):
    """How many elements of a test on the inputs held, read from the shape of a NonZero."""

    def count(g, test, *flags):
        model = save(g.model((g.op("NonZero", test), T.INT64)))
        profile(model, "--save-trace", tmp_path / "t.json", *flags)
        found = [
            e for e in traces.load(tmp_path / "t.json") if e["args"].get("op_name") == "NonZero"
        ]
        return found[0]["args"]["output_type_shape"][0]["int64"][1]

    return count


@pytest.mark.parametrize("kind", [T.FLOAT, T.FLOAT16, T.BFLOAT16, T.DOUBLE, T.INT8])
def test_data_has_mixed_signs(kind, count_true):
    g = Graph()
    x = g.op("Cast", g.input("x", [40, 50], kind), to=T.FLOAT)
    assert 900 < count_true(g, g.op("Less", x, g.floats(0))) < 1100


def test_the_seed_decides_the_values(count_true):
    def negatives(seed):
        g = Graph()
        return count_true(g, g.op("Less", g.input("x", [400, 500]), g.floats(0)), "--seed", seed)

    assert negatives(1) == negatives(1) != negatives(2)


def test_a_divisor_is_positive(count_true):
    g = Graph()
    assert (
        count_true(g, g.op("Greater", g.op("Div", g.floats(1), g.input("v", [99])), g.floats(0)))
        == 99
    )


def test_ids_cover_their_table_and_stay_inside(count_true):
    g = Graph()
    ids = g.op("Cast", g.input("anything", ["b", "n"], T.INT32), to=T.INT64)
    rows = g.op("Gather", g.floats(np.arange(7)), g.op("Reshape", ids, g.ints([-1])))
    assert 5 < count_true(g, g.op("Equal", rows, g.floats(6))) < 40


@pytest.mark.parametrize(
    ("flags", "fresh", "past"),
    [
        ([], 1, 128),
        (["seq=9"], 9, 0),
        (["past=0"], 128, 0),
        (["seq=3", "past=20"], 3, 20),
        (["total=50"], 1, 49),
        (["total=1"], 1, 0),
        (["total=1", "seq=1"], 1, 0),
    ],
)
def test_a_cache_is_consistent(flags, fresh, past, save):
    result = profile(save(small_models.decoder()), *[f"--dim={flag}" for flag in flags])
    chosen = shapes(result)
    assert chosen["input_ids"] == chosen["position_ids"] == [1, fresh]
    assert chosen["attention_mask"] == [1, past + fresh]
    assert chosen["past_key_values.1.value"] == [1, 2, past, 16]
    assert by(result["inputs"], "name")["position_ids"]["values"] == f"counting from {past}"


@pytest.mark.parametrize("mask_axis", ["past + 1", "seq", None])
def test_the_mask_covers_the_cache_however_it_is_named(mask_axis, save):
    result = profile(
        save(small_models.decoder(mask_axis=mask_axis)), "--dim", "seq=4", "--dim", "past=6"
    )
    assert shapes(result)["attention_mask"] == [1, 10]


def test_a_short_position_table_bounds_the_context(save):
    assert shapes(profile(save(small_models.decoder(context=40))))["attention_mask"] == [1, 40]


def test_weights_fix_the_sizes_of_an_audio_front_end(save):
    g = Graph()
    x = g.op(
        "Conv", g.input("features", ["b", "f", "t"]), g.weight(8, 20, 3), pads=[1, 1], strides=[2]
    )
    x = g.op("Add", g.op("Transpose", g.op("Relu", x), perm=[0, 2, 1]), g.weight(150, 8))
    assert shapes(profile(save(g.model(x)))) == {"features": [1, 20, 300]}


@pytest.mark.parametrize(
    ("name", "declared", "chosen"),
    [
        ("x", [None, None, None, None], [1, 3, 224, 224]),
        ("x", ["unk__1", "unk__2", "unk__3", 3], [1, 224, 224, 3]),
        ("audio", ["batch", "n"], [1, 80000]),
        ("x", ["batch", "seq", "seq / 2"], [1, 128, 64]),
        ("x", [], []),
        ("x", ["s0", 3, "32*s1", "32*s2"], [1, 3, 224, 224]),
        ("x", ["dynamic", 3, "dynamic", "dynamic"], [1, 3, 224, 224]),
        ("x", ["T", "N", 4], [128, 1, 4]),
    ],
)
def test_sizes_suit_what_an_axis_is(name, declared, chosen, save):
    g = Graph()
    assert shapes(profile(save(g.model(g.op("Relu", g.input(name, declared)))))) == {name: chosen}


def test_lengths_and_settings_of_a_voice(save):
    g = Graph()
    x = g.op("Gather", g.weight(30, 4), g.input("text", ["batch", "phonemes"], T.INT64))
    lengths = g.op("Cast", g.input("text_lengths", ["batch"], T.INT64), to=T.FLOAT)
    y = g.op("Div", g.op("Mul", x, lengths), g.input("speed", [1]))
    values = {row["name"]: row["values"] for row in profile(save(g.model(y)))["inputs"]}
    assert values == {"text": "random in [0, 30)", "text_lengths": "all 128", "speed": "all 1"}


def test_a_rejected_choice_falls_back_and_says_so(save):
    g = Graph()
    result = profile(save(g.model(g.op("Reshape", g.input("x", ["batch", "n"]), g.ints([4, 8])))))
    assert shapes(result) == {"x": [1, 32]}
    assert "fallback" in result["notes"][0]


def test_unnamed_axes_unknown_ranks_and_zero(save):
    g = Graph()
    model = save(
        g.model(g.op("Relu", g.input("a", [None, None])), g.op("Relu", g.input("b", None)))
    )
    assert shapes(profile(model, "--dim", "a:0=0,a:1=5", "--shape", "b=2x3")) == {
        "a": [0, 5],
        "b": [2, 3],
    }


def test_wrong_and_huge_dimensions(mlp):
    fails("profile", mlp, "--ort", PINNED, "--dim", "bach=2", saying=["bach", "batch"], status=2)
    fails("profile", mlp, "--ort", PINNED, "--dim", f"batch={10**15}", saying=["half", "--dim"])


EXPECTED = np.arange(-3, 9, dtype="f").reshape(3, 4)


def as_test_data(folder, tensor):
    (folder / "test_data_set_0").mkdir()
    onnx.save_tensor(tensor, folder / "test_data_set_0/input_0.pb")
    return folder


def saved(path, writer, *args, **arrays):
    writer(path, *args, **arrays)
    return path


WAYS = {
    "npz": lambda d: saved(d / "i.npz", np.savez, x=EXPECTED),
    "npz-compressed": lambda d: saved(d / "i.npz", np.savez_compressed, x=EXPECTED),
    "npz-by-position": lambda d: saved(d / "i.npz", np.savez, EXPECTED),
    "named-npy": lambda d: f"x={saved(d / 'i.npy', np.save, EXPECTED)}",
    "bare-npy": lambda d: saved(d / "i.npy", np.save, EXPECTED),
    "float64": lambda d: saved(d / "i.npy", np.save, EXPECTED.astype("d")),
    "float16": lambda d: saved(d / "i.npy", np.save, EXPECTED.astype("e")),
    "big-endian-fortran": lambda d: saved(
        d / "i.npy", np.save, np.asfortranarray(EXPECTED.astype(">f"))
    ),
    "test-data": lambda d: as_test_data(d, numpy_helper.from_array(EXPECTED, "x")),
    "test-data-typed": lambda d: as_test_data(
        d, helper.make_tensor("", T.INT32, [3, 4], range(-3, 9))
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_real_inputs_arrive_intact(way, count_true, tmp_path):
    g = Graph()
    same = g.op("Equal", g.input("x", ["rows", 4]), g.const(EXPECTED))
    assert count_true(g, same, "--inputs", WAYS[way](tmp_path)) == 12


def test_strings(count_true, tmp_path):
    g = Graph()
    number = g.op("Cast", g.input("x", ["n"], T.STRING), to=T.FLOAT)
    np.save(tmp_path / "i.npy", np.array(["1.5", "-20", "3"]))
    assert count_true(g, g.op("Greater", number, g.floats(0)), "--inputs", tmp_path / "i.npy") == 2


def test_generated_inputs_fit_the_real_ones(save, tmp_path):
    np.savez(tmp_path / "i.npz", input_ids=np.ones((2, 7), "i8"))
    chosen = shapes(profile(save(small_models.decoder()), "--inputs", tmp_path / "i.npz"))
    assert chosen["attention_mask"] == [2, 7] and chosen["past_key_values.0.key"] == [2, 2, 0, 16]


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": np.ones((2, 5), "f")}, "float32[?,64]"),
        ({"y": np.ones((2, 64), "f")}, 'no input "y"'),
        ({"x": np.array([{}, []], object)}, "pickled"),
        ({"x": np.full((1, 64), 1e300)}, "float64[1,64]"),
    ],
)
def test_real_inputs_that_do_not_fit(arrays, words, mlp, tmp_path):
    np.savez(tmp_path / "i.npz", **arrays)
    fails("profile", mlp, "--ort", PINNED, "--inputs", tmp_path / "i.npz", saying=["i.npz", words])


def test_a_cut_off_archive(mlp, tmp_path):
    np.savez(tmp_path / "i.npz", x=np.ones((2, 64), "f"))
    whole = (tmp_path / "i.npz").read_bytes()
    for size in range(2, len(whole), 37):
        (tmp_path / "i.npz").write_bytes(whole[:size])
        fails("profile", mlp, "--inputs", tmp_path / "i.npz", saying=["i.npz", "damaged"])


def chosen(save, **inputs):
    g = Graph()
    outputs = [(g.op("Identity", g.input(name, *spec)), spec[1]) for name, spec in inputs.items()]
    return by(profile(save(g.model(*outputs)))["inputs"], "name")


def test_a_vector_follows_the_batch_and_counts_the_sequence(save):
    rows = chosen(
        save,
        length=(["length_dynamic_axes_1"], T.INT64),
        audio_signal=(["b", 80, "frames"], T.FLOAT),
    )
    assert rows["audio_signal"]["shape"] == [1, 80, 128]
    assert (rows["length"]["shape"], rows["length"]["values"]) == ([1], "all 128")


def test_only_whole_words_name_a_role(save):
    rows = chosen(save, masked_image=([1, 3, 8, 8], T.FLOAT), paddingMask=([1, 8], T.INT64))
    assert [row["values"] for row in rows.values()] == ["random in [-1, 1)", "all 1"]


def test_a_position_table_that_the_graph_slices(save):
    g = Graph()
    ids = g.input("ids", ["b", "seq"], T.INT64)
    length = g.op("Slice", g.op("Shape", ids), g.ints([1]), g.ints([2]))
    x = g.op(
        "Add",
        g.op("Gather", g.weight(500, 8), ids),
        g.op("Slice", g.weight(77, 8), g.ints([0]), length),
    )
    assert shapes(profile(save(g.model(x)))) == {"ids": [1, 77]}


def test_a_spare_array_is_passed_over(mlp, tmp_path):
    np.savez(tmp_path / "i.npz", label=np.ones(2), x=np.ones((2, 64), "f"))
    assert '"label"' in profile(mlp, "--inputs", tmp_path / "i.npz")["notes"][0]


@pytest.mark.parametrize("data", [{"raw_data": b"ab"}, {"string_data": [b"ab"]}])
def test_a_tensor_file_with_too_few_strings(data, mlp, tmp_path):
    onnx.save_tensor(onnx.TensorProto(dims=[2], data_type=T.STRING, **data), tmp_path / "t.pb")
    fails("profile", mlp, "--inputs", tmp_path / "t.pb", saying=["t.pb: is not a whole"])


def front_end(g, x, kind):
    """Each takes [batch, 1, length]."""
    if kind == "convolutions":
        for _ in range(3):
            x = g.op("Conv", x, g.weight(1, 1, 10), strides=[5], dilations=[2])
        return x
    if kind == "pooling":
        return g.op("MaxPool", x, kernel_shape=[300], strides=[300])
    if kind == "reflection":
        return g.op("Pad", x, g.ints([0, 0, 0, 0, 0, 200]), mode="reflect")
    if kind == "top_k":
        return g.op("TopK", x, g.ints([1000]), outputs=2)[0]
    signal = g.op("Transpose", x, perm=[0, 2, 1])
    return g.op("STFT", signal, g.ints(160), g.floats(np.ones(400)))


@pytest.mark.parametrize("kind", ["convolutions", "pooling", "reflection", "top_k", "stft"])
def test_a_signal_is_long_enough_at_the_first_try(kind, save):
    g = Graph()
    y = front_end(g, g.op("Unsqueeze", g.input("x", [None, None]), g.ints([1])), kind)
    result = profile(save(g.model(y)))
    assert shapes(result) == {"x": [1, 80000]} and "fallback" not in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("declared", "window", "chosen"),
    [
        (["n", 8, "frames"], [128], [1, 8, 128]),
        (["n", 8, "frames"], [129], [1, 8, 256]),
        ([None, 3, None, None], [225, 600], [1, 3, 256, 1024]),
        (["n", 3, "32*a", "32*b"], [300, 3], [1, 3, 512, 224]),
    ],
)
def test_only_an_axis_that_is_too_short_grows(declared, window, chosen, save):
    g = Graph()
    y = g.op("AveragePool", g.input("x", declared), kernel_shape=window, strides=window)
    assert shapes(profile(save(g.model(y)))) == {"x": chosen}


def test_a_length_that_the_graph_hides_is_found_by_trial(save):
    g = Graph()
    x = g.input("x", ["batch", "n"])
    rows = g.op(
        "Compress", x, g.op("Less", g.op("ReduceMax", x, axes=[0], keepdims=0), g.floats(2)), axis=1
    )
    result = profile(save(g.model(g.op("TopK", rows, g.ints([5000]), outputs=2)[0])))
    assert shapes(result) == {"x": [1, 16000]} and "fallback" in " ".join(result["notes"])


@pytest.mark.parametrize("name", ["state", "memory", "conv_cache"])
@pytest.mark.parametrize(
    ("flags", "batch", "samples"),
    [([], 1, 512), (["--shape", "input=1x576"], 1, 576), (["--dim", "input:0=3"], 3, 512)],
)
def test_a_state_has_the_batch_of_its_data(name, flags, batch, samples, save):
    result = profile(save(small_models.streaming(name)), *flags)
    assert shapes(result) == {"input": [batch, samples], name: [2, batch, 64]}
    assert result["latency"]["items"] == batch and "fallback" not in " ".join(result["notes"])


def test_the_data_has_the_batch_of_a_real_state(save, tmp_path):
    np.savez(tmp_path / "i.npz", state=np.zeros((2, 5, 64), "f"))
    result = profile(save(small_models.streaming()), "--inputs", tmp_path / "i.npz")
    assert shapes(result)["input"] == [5, 512]


def test_a_voice_beside_a_waveform_is_no_state(save):
    g = Graph()
    audio = g.input("audio", ["batch", "samples"])
    voice = g.op("ReduceMean", g.input("speaker", ["batch", 192]), axes=[1])
    model = g.model((g.op("Mul", audio, voice), T.FLOAT, ["batch", "samples"]))
    assert shapes(profile(save(model)))["audio"] == [1, 80000]


def test_a_streaming_encoder_gets_many_frames(save):
    g = Graph()
    cache = g.op("Relu", g.input("cache", ["n", 4, 30, 8]))
    model = g.model(g.op("Relu", g.input("x", ["n", "frames", 80])), cache)
    assert shapes(profile(save(model))) == {"x": [1, 128, 80], "cache": [1, 4, 30, 8]}


def test_two_named_batches_are_independent(save):
    g = Graph()
    outputs = [g.op("Relu", g.input(name, [f"{name}_batch", 4])) for name in ("text", "image")]
    chosen = shapes(profile(save(g.model(*outputs)), "--dim", "text_batch=7"))
    assert chosen == {"text": [7, 4], "image": [1, 4]}


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
@pytest.mark.parametrize(
    ("declared", "flags", "batch", "steps"),
    [
        ([None, None, 8], [], 1, 128),
        ([None, None, 8], ["--shape", "x=5x40x8"], 40, 5),
        ([6, 20, 8], [], 20, 6),
        ([None, 8, None], ["--dim", "x:0=2"], 2, 63),  # through a strided convolution
    ],
)
def test_the_lengths_of_a_recurrent_operator(kind, gates, declared, flags, batch, steps, save):
    g = Graph()
    x = g.input("x", declared)
    if declared[1] == 8:
        x = g.op("Transpose", g.op("Conv", x, g.weight(8, 8, 3), strides=[2]), perm=[2, 0, 1])
    lengths = g.op("Cast", g.input("n", [None], T.INT64), to=T.INT32)
    weights = g.weight(1, gates * 4, 8), g.weight(1, gates * 4, 4)
    y = g.op(kind, x, *weights, "", lengths, g.input("start", [1, None, 4]), hidden_size=4)
    result = profile(save(g.model(y)), *flags)
    rows = by(result["inputs"], "name")
    assert (rows["n"]["shape"], rows["n"]["values"]) == ([batch], f"all {steps}")
    assert rows["start"]["shape"] == [1, batch, 4] and result["latency"]["items"] == batch


@pytest.mark.parametrize("spare", [None, {"a": 1}, np.datetime64("2020-01-02")])
def test_a_spare_object_is_passed_over(spare, mlp, tmp_path):
    np.savez(tmp_path / "i.npz", about=spare, x=np.ones((2, 64), "f"))
    assert shapes(profile(mlp, "--inputs", tmp_path / "i.npz")) == {"x": [2, 64]}


def test_two_files_for_one_input_point_to_data(mlp, tmp_path):
    flags = []
    for rows in (2, 3):
        np.savez(tmp_path / f"{rows}.npz", x=np.ones((rows, 64), "f"))
        flags += ["--inputs", tmp_path / f"{rows}.npz"]
    assert "--data" in " ".join(profile(mlp, *flags)["notes"])
    result = data("compare", mlp, mlp, "--ort", PINNED, "--runs", 1, *flags)
    assert sum("--data" in note for note in result["notes"]) == 1


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (T.UINT2, "uint2"),
        (T.INT2, "int2"),
        (T.INT4, "int4"),
        (T.FLOAT8E8M0, "float8e8m0"),
    ],
)
def test_narrow_types_keep_their_names_and_sizes_through_the_runtime(kind, name, save):
    """ONNX Runtime's C API numbers some of them otherwise than the model's file does."""
    count = 1_000_001

    def model(file, last):
        g = Graph()
        x = g.op("Cast", g.input("x", [count], kind), to=T.FLOAT)
        lasts = g.op("Pad", g.floats([last]), g.ints([count - 1, 0]), g.floats(1))
        y = g.op("Max", x, g.floats(1))
        y = g.op("Cast", g.op("Mul", y, lasts), to=kind)
        return save(g.model((y, kind), opset=25, ir_version=13), file)

    first = model("first.onnx", 1)
    assert profile(first)["inputs"][0]["type"] == name
    flags = ["--ort", PINNED, "--threads", 1, "--time", 0.1]
    result = data("compare", first, first, model("other.onnx", 0), *flags)
    assert [row["outputs_match"] for row in result["variants"][1:]] == [True, False]
