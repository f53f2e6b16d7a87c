"""Generated and real inputs. The models fail, or show in their shapes, what they were fed."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx import helper, numpy_helper

import traces
from harness import PINNED, by, fails, profile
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
