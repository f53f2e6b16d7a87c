/* This process's environment variables and identity. */
#ifndef OSC_OS_ENVIRONMENT_H
#define OSC_OS_ENVIRONMENT_H

#include "base/arena.h"

/* Its value, or NULL. Unlike getenv, it gives UTF-8 on every system. */
const char *osc_environment_get(const char *name);

void osc_environment_set(const char *name, const char *value);

/* This process's environment with NAME=VALUE entries added. Both lists end with NULL. */
char *const *osc_environment_with(osc_arena *arena, const char *const *added);

/* The file that would be started for this name, or NULL. A bare name is looked up on PATH, and
 * never in the current folder. On Windows the extension may be left out. */
const char *osc_program_find(osc_arena *arena, const char *name);

static inline bool osc_program_exists(const char *name)
{
    osc_arena arena = {0};
    bool exists = osc_program_find(&arena, name) != NULL;
    osc_arena_free(&arena);
    return exists;
}

/* A path by which the running program can be started again. */
const char *osc_program_path(osc_arena *arena);

int32_t osc_process_id(void);

/* A variable's value, or NULL if it is not set or is empty. */
static inline const char *osc_environment_setting(const char *name)
{
    const char *value = osc_environment_get(name);
    return value && *value ? value : NULL;
}

#endif
