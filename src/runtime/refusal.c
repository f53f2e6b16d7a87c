/* Recognises ORT's common errors by their wording, which has held from 1.13 to 1.32. */
#include "runtime/refusal.h"

#include "base/provider.h"
#include "base/version.h"
#include "runtime/runtimes.h"

/* ORT_ENFORCE writes "/path/file.cc:12 Result Class::Function(Arguments) const " before its text.
 */
static const char *skip_source_location(const char *word)
{
    size_t len = strcspn(word, " ");
    const char *colon = osc_str_find_last((osc_str){word, len}, ':');
    osc_str file = osc_str_span(word, colon ? colon : word);
    if (!colon || !osc_is_digit(colon[1]) ||
        !(osc_str_ends(file, OSC_STR(".cc")) || osc_str_ends(file, OSC_STR(".h")) ||
          osc_str_ends(file, OSC_STR(".cpp"))))
        return word;
    const char *at = word + len;
    /* Microsoft's compiler gives only the function's name. */
    if (memchr(word, '\\', len)) {
        at += *at == ' ';
        at += strcspn(at, " ");
        return osc_starts(at, " ()") ? at + 3 : at;
    }
    const char *open = strchr(at, '(');
    if (open && osc_str_find(osc_str_span(at, open), OSC_STR("::"))) {
        int depth = 0;
        for (at = open; *at && (depth += (*at == '(') - (*at == ')')) > 0;)
            at++;
        at += *at == ')';
        at += osc_starts(at, " const") ? 6 : 0;
        if (osc_starts(at, " [with ") && strchr(at, ']'))
            at = strchr(at, ']') + 1;
    }
    return at + (*at == ' ');
}

/* A failed call of CUDA's is followed by " ; GPU=0 ; hostname=... ; file=... ; line=9 ; expr=". */
static const char *skip_call_location(const char *word)
{
    const char *end = osc_starts(word, "GPU=") ? strstr(word, " ; expr=") : NULL;
    return end ? end + strlen(" ; ") : word;
}

const char *osc_refusal_gist(osc_arena *arena, const char *message)
{
    osc_buf gist = {.arena = arena};
    for (const char *at = message ? message : ""; *(at += strspn(at, " \t\r\n"));) {
        const char *next = skip_call_location(skip_source_location(at));
        if (next == at) {
            next += strcspn(at, " \t\r\n");
            osc_buf_printf(&gist, "%s%.*s", gist.len ? " " : "", (int)(next - at), at);
        }
        at = next;
    }
    gist.len = OSC_MIN(gist.len, 1000);
    while (gist.len && gist.at[gist.len - 1] == '.')
        gist.len--;
    return osc_buf_string(&gist);
}

#define NEWEST_RELEASE_ON_NPM "1.31.1"
#define QNN_PLUGIN OSC_LIBRARY_FILE("onnxruntime_providers_qnn")

osc_status osc_refusal_of_provider(const char *version, const osc_setup *setup, osc_error *err)
{
    if (setup->ep && osc_same_provider(setup->ep, "webgpu") && strstr(err->message, "this build"))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "provider %s cannot load in ONNX Runtime %s, since only the builds on npm "
                        "have it; use --ort " NEWEST_RELEASE_ON_NPM
                        " with npm installed, or name the "
                        "onnxruntime-ep-webgpu plugin with --ep-library",
                        setup->ep, version);
    static const struct {
        const char *provider, *way;
    } own_builds[] = {
        {"DML", "on Windows, run `pip install onnxruntime-directml` in place of onnxruntime, or "
                "use --ort " NEWEST_RELEASE_ON_NPM " with npm installed"},
        {"QNN", "run `pip install onnxruntime-qnn`, and name its " QNN_PLUGIN " with --ep-library"},
    };
    for (size_t i = 0; setup->ep && !setup->ep_library && i < OSC_COUNT_OF(own_builds); i++)
        if (osc_same(osc_provider_append_name(setup->ep), own_builds[i].provider) &&
            strstr(err->message, "this build"))
            return OSC_FAIL(
                err, OSC_RUNTIME,
                "provider %s cannot load in ONNX Runtime %s, since this build lacks it; %s",
                setup->ep, version, own_builds[i].way);
    if (setup->ep && osc_same(osc_provider_append_name(setup->ep), "DML"))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "provider %s cannot load in ONNX Runtime %s; check that this machine has a "
                        "GPU with a driver for DirectX 12%s\n  ONNX Runtime says: %s",
                        setup->ep, version, setup->ep_options.len ? ", and check --ep-option" : "",
                        err->message);
    if (setup->ep && setup->ep_options.len && strstr(err->message, "provider option"))
        return OSC_FAIL(err, OSC_RUNTIME,
                        "provider %s cannot load in ONNX Runtime %s with these options; correct "
                        "--ep-option\n  ONNX Runtime says: %s",
                        setup->ep, version, err->message);
    return OSC_FAIL(
        err, OSC_RUNTIME,
        "provider %s cannot load in ONNX Runtime %s, so nothing was measured; `ortscope "
        "runtimes` shows which providers load, and --ort PATH names a build that has "
        "this one\n  ONNX Runtime says: %s",
        setup->ep ? setup->ep : setup->ep_library, version, err->message);
}

osc_status osc_refusal_of_model(const char *version, const osc_setup *setup, osc_error *err)
{
    static const char too_new[] = "the model is too new for this release; use a newer one, as in "
                                  "--ort " OSC_PINNED_RELEASE ", or export it with a lower opset";
    static const struct {
        const char *sign, *advice;
    } known[] = {
        {"IR version", too_new},
        {"official released onnx opset", too_new},
        {"is under development", too_new},
        {"not a registered function/op",
         "it has an operator that this release does not know; name its library with --custom-ops, "
         "or use a newer release with --ort"},
        {"No Op registered", "it has an operator that this release does not know; use a newer "
                             "release with --ort"},
        {"Could not find an implementation",
         "this release has no kernel for one of its operators at that type and opset; try a newer "
         "release with --ort, or export it in float32"},
        {"has control flow nodes",
         "a graph cannot be captured around an If, a Loop or a Scan; drop it from --ep-option"},
        {"cannot use the graph capture",
         "a graph cannot be captured while some nodes run on the CPU; drop it from --ep-option, "
         "and `ortscope profile` names those nodes"},
        {"Unknown provider name",
         "onnxruntime-genai does not offer this provider; for an NVIDIA GPU use --ep cuda"},
        {"Cuda interface not available",
         "onnxruntime-genai's CUDA library does not load; choose a --genai and an --ort that are "
         "built for the same version of CUDA"},
        {"bad_alloc", "memory ran out; free some, or raise this process's limit"},
        {"allocate memory", "memory ran out; free some, or raise this process's limit"},
    };
    const char *advice =
        setup->genai
            ? "check its genai_config.json, or try the genai release that built it with --genai"
        : setup->ep ? "see whether it loads without --ep, or with another --ort"
                    : "check it with onnx.checker, or try another release with --ort";
    for (size_t i = OSC_COUNT_OF(known); i-- > 0;)
        if (strstr(err->message, known[i].sign))
            advice = known[i].advice;
    if (advice == too_new && osc_version_at_least(version, OSC_PINNED_RELEASE))
        advice = "the model is too new for this release; export it with a lower opset and IR "
                 "version, or name a newer release with --ort if there is one";
    return OSC_FAIL(err, OSC_BAD_INPUT,
                    "%s: ONNX Runtime %s cannot load it: %s\n  ONNX Runtime says: %s", setup->model,
                    version, advice, err->message);
}

osc_status osc_refusal_of_cpu_build(const char *version, const char *path, const osc_setup *setup,
                                    osc_error *err)
{
    return OSC_FAIL(err, OSC_RUNTIME,
                    "provider %s cannot load in ONNX Runtime %s, since this build lacks it (%s); "
                    "run `pip install \"onnxruntime-gpu[cuda,cudnn]\"` in place of onnxruntime, or "
                    "pass --ort " OSC_PINNED_RELEASE ", which fetches a GPU build",
                    setup->ep, version, path);
}
