/* How this system spells things: its paths, its libraries' names, its variables and its packages.
 * They are macros, so that messages can include them. linux/conventions.h explains each. */
#ifndef OSC_OS_CONVENTIONS_H
#define OSC_OS_CONVENTIONS_H

#ifdef _WIN32
#include "os/windows/conventions.h"
#else
#include "os/linux/conventions.h"
#endif

/* The processor's name in the packages of npm and NuGet. */
#ifdef __aarch64__
#define OSC_PACKAGE_PROCESSOR "arm64"
#else
#define OSC_PACKAGE_PROCESSOR "x64"
#endif

#endif
