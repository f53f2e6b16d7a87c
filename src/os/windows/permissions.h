/* Who may use a file. Windows keeps a list of accounts for each, which it inherits from its folder
 * unless that list is marked as protected. */
#ifndef OSC_OS_WINDOWS_PERMISSIONS_H
#define OSC_OS_WINDOWS_PERMISSIONS_H

#include "os/windows/win32.h"

/* Attributes for a new file or folder that only this account may use. If it returns true, pass
 * `out->lpSecurityDescriptor` to LocalFree afterwards. */
bool osc_permissions_private(SECURITY_ATTRIBUTES *out);

/* Lets a file that was moved inherit from its new folder, where it would keep what it inherited
 * from the old one. Otherwise an output that began in a private folder would stay private. */
void osc_permissions_inherit(const char *path);

#endif
