"""`record` on unmodified programs."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import traces
from captures import NEW, OLD, numbered_model, numbers, numbers_by_label, span
from harness import (
    BINARY,
    BUILD,
    NEWEST_ON_NPM,
    ROOT,
    environment,
    fails,
    finding,
    library,
    report,
    run,
)
from models import language_models, slow_models
from programs import app, node_path, python, python_path

both_kinds = pytest.mark.parametrize("release", [OLD, NEW])


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return numbered_model(tmp_path / "m.onnx")


@pytest.fixture
def record(tmp_path):
    def go(*args, numbered=True, **options):
        files = ["--save-trace", tmp_path / "trace.json", "-o", tmp_path / "report.json"]
        done = run("record", *files, *args, **options)
        done.report = json.loads((tmp_path / "report.json").read_text())
        done.notes = " ".join(done.report["notes"])
        done.numbers = numbered and numbers(tmp_path / "trace.json")
        assert not (tmp_path / "trace.json.partial").exists()
        return done

    return go


@pytest.mark.parametrize("release", ["1.13.1", OLD, NEW])
def test_a_linked_program(release, model, record):
    runtime = library(release)
    os.symlink(runtime, "libonnxruntime.so.1")
    source = [ROOT / "tests/helpers/plain_app.c", "-DLINKED", f"-I{ROOT / 'src'}"]
    rpath = f"-Wl,-rpath,{model.parent}:{runtime.parent}"
    subprocess.run(["cc", *source, runtime, rpath, "-o", "app"], check=True)
    done = record("--window", "101-140", "--", "./app", "-", model, 200)
    assert done.numbers == span(101, 140) and done.out == "done\n" and done.err == ""
    assert done.report["trace"]["runs"] == 40 and done.report["trace"]["complete"]
    assert done.report["record"]["runs"] == 200
    assert done.report["sessions"][0]["unprofiled_us"] > 0


@both_kinds
@pytest.mark.parametrize("how", ["", "memory", "bound", "async"])
def test_each_way_to_load_and_run(release, how, model, record):
    assert record("--window", "11-30", *app(release, model, 40, how)).numbers == span(11, 30)


@both_kinds
@pytest.mark.parametrize("queued", [1, 8])
def test_a_window_that_ends_in_a_callback(release, queued, model, record):
    script = f"""
    import threading
    session, finished, inputs = load(intra_op_num_threads=2), threading.Semaphore(0), []
    def linger(*results):
        finished.release()
        time.sleep(0.005)
    for n in range(1, 25):
        inputs.append({{"x": numpy.zeros(n, "f")}})
        session.run_async(["y"], inputs[-1], linger, None)
        if n % {queued} == 0:
            assert all(finished.acquire(timeout=60) for _ in range({queued}))
    time.sleep(0.2)
    """
    done = record("--window", "5-13", "--", *python(script), env=python_path(release))
    assert done.numbers == span(5, 13)


@both_kinds
def test_the_whole_program_and_its_exit_status(release, model, record):
    done = record(*app(release, model, 25, "exit"), status=7)
    assert done.numbers == span(1, 25) and done.report["runs"][0]["warmup"]


@both_kinds
@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGTERM, signal.SIGKILL])
def test_events_survive_the_programs_death(release, number, model, record):
    dying = app(release, model, 30, f"signal{int(number)}")
    options = {"status": 128 + number}
    assert record("--window", "11-20", *dying, **options).numbers == span(11, 20)
    done = record("--window", "21-99", *dying, **options)
    lost = release == OLD and number == signal.SIGKILL
    assert done.numbers == ([] if lost else span(21, 30))
    assert done.report["trace"]["complete"] != lost
    assert ("10 runs of m.onnx are missing" in done.notes) == lost and "signal" in done.notes


def test_events_survive_our_own_death(model):
    script = f"""
    run(load(), 1, 9)
    parent = os.getppid()
    assert os.path.samefile(f"/proc/{{parent}}/exe", {str(BINARY)!r})
    os.kill(parent, 9)
    """
    command = python(script)
    run("record", "--save-trace", "t.json", "--", *command, status=-9)
    assert report("t.json.partial")["trace"]["runs"] == 9
    fails("record", "--save-trace", "t.json", "--", "true", saying=["left from another recording"])


@both_kinds
def test_a_programs_own_profile_stays_whole(release, model, record):
    done = record("--window", "11-20", *app(release, model, 30, "own-profile"))
    (own,) = model.parent.glob("mine_*.json")
    assert done.numbers == span(11, 20) and numbers(own) == span(1, 30) and done.err == ""


def test_a_programs_own_run_profiles_stay(model, record):
    assert record("--window", "3-4", *app(NEW, model, 6, "own-runs")).numbers == [3, 4]
    assert sorted(numbers(own)[0] for own in model.parent.glob("mine*.json")) == span(1, 6)


@pytest.mark.unsanitized
@pytest.mark.parametrize("release", [OLD, NEWEST_ON_NPM])
def test_node(release, model, record):
    script = """const ort = require("onnxruntime-node");
    ort.InferenceSession.create("m.onnx").then(async (session) => {
        for (let n = 1; n <= 150; n++)
            await session.run({x: new ort.Tensor(new Float32Array(n))});
        process.exit(0);
    })"""
    env = node_path(release)
    assert record("--window", "101-140", "node", "-e", script, env=env).numbers == span(101, 140)
    assert record("--window", "141-999", "node", "-e", script, env=env).numbers == span(141, 150)
    server = script.replace(
        "process.exit(0)", "setInterval(Date, 99), process.kill(process.pid, 2)"
    )
    assert record("node", "-e", server, env=env, status=130).numbers == span(1, 150)


@both_kinds
def test_python(release, model, record):
    env = python_path(release)
    script = "s = load(); run(s, 1, 200); print(ort.__version__, repr(s.end_profiling()))"
    done = record("--window", "101-140", "--", *python(script), env=env)
    assert done.numbers == span(101, 140) and (done.out, done.err) == (f"{release} ''\n", "")
    done = record("--", *python(script), env=env)
    assert done.numbers == span(1, 200) and (done.out, done.err) == (f"{release} ''\n", "")
    own = "s = load(enable_profiling=True); run(s, 1, 9); os.rename(s.end_profiling(), 'own'); "
    done = record("--window", "8-11", "--", *python(own + "run(s, 10, 12)"), env=env)
    assert done.numbers == span(8, 11) and numbers(model.parent / "own") == span(1, 9)


@both_kinds
def test_child_processes_share_the_window(release, model, record):
    script = """
    import multiprocessing, shutil
    shutil.copy("m.onnx", "child.onnx")
    session = load()
    run(session, 1, 5)
    Process = multiprocessing.get_context("fork").Process
    child = Process(target=lambda: run(load("child.onnx"), 6, 9))
    child.start(), child.join()
    run(session, 10, 15)
    """
    record("--window", "4-11", "--", *python(script), env=python_path(release))
    assert numbers_by_label(model.parent / "trace.json") == {
        "m.onnx": [4, 5, 10, 11],
        "child.onnx": span(6, 9),
    }


def test_a_server_that_raises_the_signal_again(model, record):
    script = """
    import signal
    s = load()
    before = signal.signal(15, lambda *_: print("handled", flush=True))
    run(s, 1, 2), signal.raise_signal(15), run(s, 3, 4)
    signal.signal(15, before), signal.raise_signal(15)
    """
    done = record("--", *python(script), env=python_path(OLD), status=143)
    assert done.numbers == span(1, 4) and done.out == "handled\n"


@both_kinds
def test_sessions_behave_as_they_do_unrecorded(release, model, record):
    script = """
    import pickle
    class Portable(ort.InferenceSession):
        def __getstate__(self):
            return {k: v for k, v in vars(self).items() if "onnxruntime" not in repr(v)}
    s = Portable("m.onnx")
    assert pickle.loads(pickle.dumps(s))._model_path == "m.onnx"
    assert not s.get_session_options().enable_profiling
    ort.InferenceSession.run(self=s, output_names=None, input_feed={"x": numpy.zeros(1, "f")})
    """
    assert record("--", *python(script), env=python_path(release)).numbers == [1]


def test_a_replaced_file_does_not_change_the_answers(model, record):
    other = onnx.load(model)
    other.graph.node[1].op_type = "Abs"
    onnx.save(other, "next.onnx")
    script = "s = load(); run(s, 1, 2); os.replace('next.onnx', 'm.onnx'); run(s, 3, 4)"
    done = record("--window", "3-4", "--", *python(script), env=python_path(OLD))
    assert "2 runs of m.onnx could not be profiled" in done.notes


def shift_model(path, amount, in_function):
    """Adds a constant, which lies in the external file shift.bin, to x."""
    shift = numpy_helper.from_array(np.full(1024, amount, np.float32), "shift")
    path.with_name("shift.bin").write_bytes(shift.raw_data)
    onnx.external_data_helper.set_external_data(shift, "shift.bin")
    shift.ClearField("raw_data")
    # ORT maps a plain weight, but computes this one once, when it loads the model.
    nodes = [
        helper.make_node("Abs", ["shift"], ["size"]),
        helper.make_node("Add", ["x", "size"], ["y"]),
    ]
    opsets, functions = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)], []
    if in_function:
        body = [helper.make_node("Constant", [], ["shift"], value=shift), *nodes]
        functions = [helper.make_function("local", "Shift", "x", "y", body, opsets[:1])]
        nodes = [helper.make_node("Shift", "x", "y", domain="local")]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], [] if in_function else [shift])
    model = helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=8)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("in_function", [False, True])
@pytest.mark.parametrize("replaces", [False, True])
def test_replaced_external_data_does_not_change_the_answers(replaces, in_function, model, record):
    shift_model(model, 1, in_function)
    np.full(1024, 2, np.float32).tofile("next.bin")
    script = f"""
    s = load(); {replaces} and os.replace("next.bin", "shift.bin")
    print([float(s.run(None, {{"x": numpy.zeros(1, "f")}})[0][0]) for _ in range(3)])
    """
    done = record("--window", "2-3", "--", *python(script), env=python_path(OLD), numbered=False)
    assert done.out == "[1.0, 1.0, 1.0]\n"
    assert ("2 runs of m.onnx could not be profiled" in done.notes) == replaces


def operators_in(trace):
    return {event["args"].get("op_name") for event in json.loads(trace.read_text())} - {None}


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("afterwards", "is_profiled"),
    [
        ("", True),
        ("options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL", True),
        ("options.add_free_dimension_override_by_name('n', 1)", False),
    ],
)
def test_a_window_runs_the_custom_operators_of_the_program(afterwards, is_profiled, model, record):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.ortscope", 1)]
    # The body gives other results than the kernel does, so the two can be told apart.
    body = [helper.make_node("Sub", ["gate", "up"], ["y"])]
    function = helper.make_function("ai.ortscope", "GatedRelu", ["gate", "up"], "y", body, opsets)
    nodes = [
        helper.make_node("Identity", "x", "t"),
        helper.make_node("GatedRelu", "tt", "y", domain="ai.ortscope"),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=opsets, functions=[function], ir_version=8), model
    )
    script = f"""
    options = ort.SessionOptions()
    options.register_custom_ops_library("{BUILD / "lib/ortscope/libortscope_ops.so"}")
    s = ort.InferenceSession("m.onnx", options)
    {afterwards}
    print([float(s.run(None, {{"x": numpy.full(2, 3, "f")}})[0][0]) for _ in range(3)])
    """
    env = python_path("1.22.0")
    done = record("--window", "2-3", "--", *python(script), env=env, numbered=False)
    assert done.out == "[9.0, 9.0, 9.0]\n"
    assert operators_in(model.with_name("trace.json")) == ({"GatedRelu"} if is_profiled else set())
    assert ("could not be profiled" not in done.notes) == is_profiled


def test_a_window_does_not_restart_random_numbers(model, record):
    noisy = onnx.load(model)
    noisy.graph.node[1].CopyFrom(helper.make_node("RandomUniformLike", "t", "y", seed=1.0))
    onnx.save(noisy, model)
    program = python("""
    s = load()
    print([s.run(None, {"x": numpy.zeros(n, "f")})[0].tolist() for n in range(1, 6)])
    """)
    env = python_path(OLD)
    done = record("--window", "3-4", "--", *program, env=env)
    assert done.out == subprocess.check_output(program, env=environment(**env), text=True)
    assert done.numbers == [3, 4]


def test_ctrl_c_while_the_second_session_loads(model, record):
    script = """
    s = load(); run(s, 1, 1)
    def interrupt(frame, event, _):
        if frame.f_code.co_name == "_create_inference_session":
            raise KeyboardInterrupt
    try:
        sys.setprofile(interrupt), run(s, 2, 2)
    except KeyboardInterrupt:
        print("interrupted")
    run(s, 3, 3)
    """
    done = record("--window", "2-3", "--", *python(script), env=python_path(OLD))
    assert (done.out, done.err) == ("interrupted\n", "")


@both_kinds
def test_a_linked_model_keeps_its_name(release, model, record):
    os.mkdir("blobs"), os.rename("m.onnx", "blobs/0a1b"), os.symlink("blobs/0a1b", "m.onnx")
    script = "s = load(); os.chdir('/'); run(s, 1, 3)"
    for command in (["--", *python(script)], app(release, "m.onnx", 3)):
        record("--window", "2-3", *command, env=python_path(release))
        assert numbers_by_label(model.parent / "trace.json") == {"m.onnx": [2, 3]}


def test_a_window_by_time(model, record):
    script = "s = load(); run(s, 1, 3)"
    assert record("--for", "600", "--", *python(script)).numbers == [1, 2, 3]
    late = record("--after", "600", "--for", "1", "--", *python(script))
    assert "made 3 runs" in late.notes and not late.numbers
    script = "s = load(); time.sleep(0.3); run(s, 1, 3)"
    assert record("--after", "0.3", "--", *python(script)).numbers == [1, 2, 3]
    assert record("--after", "0.1", "--for", "0.1", "--", *python(script)).numbers == []


@both_kinds
def test_a_window_by_signal_and_a_request_to_stop(release, model):
    script = """
    s = load()
    for n in range(1, 99):
        run(s, n, n), print(flush=True), input()
    """
    command = [BINARY, "record", "--signal", "USR1", "--save-trace", "t.json", "-o", "r.txt"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    env = environment(**python_path(release))
    with subprocess.Popen(
        [*command, "--", *python(script)], text=True, env=env, **pipes
    ) as process:
        assert f"kill -USR1 {process.pid}" in process.stderr.readline()
        for n in range(1, 9):
            process.stdout.readline()
            if n in (2, 4, 6):
                process.send_signal(signal.SIGUSR1)
                assert ("closed" if n == 4 else "open") in process.stderr.readline()
            if n < 8:
                print(file=process.stdin, flush=True)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert numbers(model.parent / "t.json") == [3, 4, 7, 8]
    assert report("t.json")["application"]["unwatched_us"] > 0


@pytest.mark.unsanitized
def test_genai(model, record):
    folder = language_models.genai_folder(model.parent)
    script = f"""
    import onnxruntime_genai as og
    model = og.Model({str(folder)!r})
    generator = og.Generator(model, og.GeneratorParams(model))
    generator.append_tokens([3, 4, 5, 6])
    for _ in range(12):
        generator.generate_next_token()
    """
    done = record("--window", "5-9", "--", *python(script), numbered=False)
    assert done.report["record"]["runs"] == 12 and done.report["trace"]["runs"] == 5
    assert len(done.report["phases"]) == 1


@pytest.mark.unsanitized
@pytest.mark.parametrize("spinning", ["1", "0"])
def test_spinning_sessions(spinning, model, record):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    onnx.save(slow_models.conv_stack(), "conv.onnx")
    script = f"""
    options = ort.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.add_session_config_entry("session.intra_op.allow_spinning", "{spinning}")
    sessions = [ort.InferenceSession("conv.onnx", options) for _ in range(4)]
    (x,) = sessions[0].get_inputs()
    for n in range(60):
        sessions[n % 4].run(None, {{x.name: numpy.ones(x.shape, "f")}})
    """
    done = record("--window", "21-60", "--", *python(script), numbered=False)
    if spinning == "0":
        assert not finding(done.report, "thread-contention")
        return
    # Other programs may have had most of the cores, so the runs get the length at which the
    # spinning that was recorded takes one.
    trace = model.parent / "trace.json"
    events = traces.load(trace)
    for part in (event["args"] for event in events if "rival_cpu_us" in event.get("args", {})):
        part["wall_us"] = part["rival_cpu_us"]
    assert finding(report(traces.write(trace, events)), "thread-contention")["severity"] != "info"


def test_a_fix_names_the_programs_model(model, record):
    onnx.save(slow_models.attention(False), "the model.onnx")
    script = """
    session = load("the model.onnx")
    for _ in range(9):
        session.run(None, {x.name: numpy.ones(x.shape, "f") for x in session.get_inputs()})
    """
    done = record("--", *python(script), numbered=False)
    assert f"'{model.parent}/the model.onnx'" in finding(done.report, "unfused-attention")["fix"]


def test_says_when_it_saw_nothing(model, record):
    done = record("--", "sh", "-c", "echo out; echo err >&2; exit 5", status=5)
    assert (done.out, done.err) == ("out\n", "err\n") and "never used ONNX Runtime" in done.notes
    assert "no run was captured" in run("record", "true").out
    interpreter, *rest = python("run(load(), 1, 2)")
    assert "without -I" in record("--", interpreter, "-I", *rest).notes
    assert "created 1 session, but made no run" in record("--", *python("load()")).notes
    fails("record", "--", "no-such-program", saying=["cannot run no-such-program"])
    fails("record", "--window", "1-2", "--for", "3", "true", status=2, saying=["only one"])


def test_beside_another_import_hook(model, record):
    (model.parent / "sitecustomize.py").write_text(
        textwrap.dedent("""
        import sys
        class Asks:
            def find_spec(self, *what):
                others = (each.find_spec(*what) for each in sys.meta_path if each is not self)
                return next(filter(None, others), None)
        sys.meta_path.insert(0, Asks())
        """)
    )
    assert record("--", *python("run(load(), 1, 2)"), env={"PYTHONPATH": "."}).numbers == [1, 2]


def test_the_programs_own_lookups_are_undisturbed(model, record):
    (model.parent / "sitecustomize.py").write_text("print('theirs')")
    assert record("--", sys.executable, "-c", "", env={"PYTHONPATH": "."}).out == "theirs\n"
    # RTLD_NEXT from a library after ours would find itself, were we taken as the caller.
    (model.parent / "next.c").write_text(
        '#include <dlfcn.h>\nint getppid(void) { return dlsym(RTLD_NEXT, "getppid") != getppid; }'
    )
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "next.c", "-o", "n.so"], check=True)
    script = f'LD_PRELOAD="$LD_PRELOAD:./n.so" {sys.executable} -c "import os; print(os.getppid())"'
    assert record("--", "sh", "-c", script).out == "1\n"


@pytest.mark.unsanitized
@both_kinds
def test_the_python_window(release, model):
    script = """
    import ortscope
    a, b = load(), load(open("m.onnx", "rb").read())
    run(a, 1, 100)
    with ortscope.window(a) as w:
        run(a, 101, 140), run(b, 1, 3)
    run(a, 141, 150)
    w.save("forty.json")
    assert w.report().trace.runs == 40 and w.report(select="all").ops[0].calls == 40
    outer = ortscope.window(encoder=a, decoder=b).start()
    run(a, 1, 2)
    with ortscope.window(b) as inner:
        run(b, 3, 4)
        outer.end()
        run(b, 5, 6)
    outer.save("outer.json"), inner.save("inner.json")
    options = ort.RunOptions()
    with ortscope.window(a) as w:
        a.run(None, {"x": numpy.zeros(7, "f")}, run_options=options)
        try:
            a.run(None, {"x": numpy.zeros(8, "d")}, options)
        except Exception:
            pass
    a.run(None, {"x": numpy.zeros(9, "f")}, options)
    assert w.report().nodes[0].calls == 1
    """
    (model.parent / "tmp").mkdir()
    env = environment(**python_path(release), TMPDIR=model.parent / "tmp")
    done = subprocess.run(python(script), env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert numbers_by_label(model.parent / "forty.json") == {"m.onnx": span(101, 140)}
    assert numbers_by_label(model.parent / "outer.json") == {"encoder": [1, 2], "decoder": [3, 4]}
    assert numbers_by_label(model.parent / "inner.json") == {"decoder": span(3, 6)}
    assert not list((model.parent / "tmp").glob("*ortscope*"))


@pytest.mark.unsanitized
def test_a_python_window_inside_record(model, record):
    script = """
    import ortscope
    s = load(); run(s, 1, 2)
    with ortscope.window(s) as w:
        run(s, 3, 5)
    run(s, 6, 7), w.save("inner.json")
    """
    assert record("--", *python(script), env=python_path(NEW)).numbers == span(1, 7)
    assert numbers(model.parent / "inner.json") == span(3, 5)


@pytest.mark.unsanitized
def test_one_generator_cannot_end_anothers_window(model):
    folder = language_models.genai_folder(model.parent)
    script = f"""
    import onnxruntime_genai as og, ortscope
    model = og.Model({str(folder)!r})
    a, b = (og.Generator(model, og.GeneratorParams(model)) for _ in "ab")
    with ortscope.window(a) as long:
        a.append_tokens([3, 4, 5, 6]), b.append_tokens([3, 4])
        with ortscope.window(b) as short:
            for _ in range(3):
                a.generate_next_token(), b.generate_next_token()
        for _ in range(5):
            a.generate_next_token(), b.generate_next_token()
    print(long.report().trace.runs, short.report().trace.runs, long.report().trace.complete)
    """
    env = environment(**python_path(NEW))
    assert subprocess.check_output(python(script), env=env, text=True) == "8 2 True\n"
