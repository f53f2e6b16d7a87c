/* This process's environment variables and identity. */
#ifndef OSC_OS_ENVIRONMENT_H
#define OSC_OS_ENVIRONMENT_H

#include "base/arena.h"

/* Its value, or NULL. Unlike getenv, it gives UTF-8 on every system. */
const char *osc_environment_get(const char *name);

void osc_environment_set(const char *name, const char *value);

/* This process's environment with NAME=VALUE entries added. Both lists end with NULL. */
char *const *osc_environment_with(osc_arena *arena, const char *const *added);

/* Whether a program of this name is on PATH. */
bool osc_program_exists(const char *name);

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
