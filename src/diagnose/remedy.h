/* What would cure a finding, as a program reads it. docs/diagnosis.md lists the names. */
#ifndef OSC_DIAGNOSE_REMEDY_H
#define OSC_DIAGNOSE_REMEDY_H

typedef enum { OSC_REMEDY_MANUAL, OSC_REMEDY_SETTING, OSC_REMEDY_REWRITE } osc_remedy_kind;

/* Only a rewrite is judged, and only with the model. */
typedef enum { OSC_NOT_JUDGED, OSC_APPLIES, OSC_DOES_NOT_APPLY } osc_applicability;

typedef struct {
    osc_remedy_kind kind;
    const char *name;
    osc_applicability applies;
    const char *obstacle; /* why it does not apply, or NULL */
} osc_remedy;

#define osc_manual_remedy(id) ((osc_remedy){.kind = OSC_REMEDY_MANUAL, .name = (id)})

/* The key is spelled as for --vary, or else as ONNX Runtime spells it. */
#define osc_setting_remedy(key) ((osc_remedy){.kind = OSC_REMEDY_SETTING, .name = (key)})

#endif
