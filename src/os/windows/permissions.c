/* Reads and writes the access lists of files. */
#include "os/windows/permissions.h"

#include <aclapi.h>
#include <sddl.h>

bool osc_permissions_private(SECURITY_ATTRIBUTES *out)
{
    *out = (SECURITY_ATTRIBUTES){.nLength = sizeof *out};
    HANDLE token;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token))
        return false;
    union {
        TOKEN_USER user;
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } info;
    DWORD bytes;
    char *account = NULL;
    bool is_known = GetTokenInformation(token, TokenUser, &info, sizeof info, &bytes) &&
                    ConvertSidToStringSidA(info.user.User.Sid, &account);
    CloseHandle(token);
    if (!is_known)
        return false;
    /* A protected list: this account may do all, also to what is made inside. So may the owner
     * (S-1-3-4), since a server outside a domain knows us by an account of its own. */
    osc_arena arena = {0};
    bool made = ConvertStringSecurityDescriptorToSecurityDescriptorA(
        osc_arena_printf(&arena, "D:PAI(A;OICI;FA;;;%s)(A;OICI;FA;;;S-1-3-4)", account),
        SDDL_REVISION_1, &out->lpSecurityDescriptor, NULL);
    made &= !arena.failed;
    osc_arena_free(&arena);
    LocalFree(account);
    return made;
}

/* Windows leaves out the entries that `from` has inherited, and adds those of the folder of `to`.
 * A file system without access lists has nothing to copy. */
static DWORD copy_list(const char *from, const char *to)
{
    PACL list;
    PSECURITY_DESCRIPTOR descriptor;
    DWORD code =
        GetNamedSecurityInfoW(osc_wide_path_of(from).text, SE_FILE_OBJECT,
                              DACL_SECURITY_INFORMATION, NULL, NULL, &list, NULL, &descriptor);
    if (code != ERROR_SUCCESS)
        return code == ERROR_NOT_SUPPORTED ? ERROR_SUCCESS : code;
    SECURITY_DESCRIPTOR_CONTROL control = 0;
    DWORD revision;
    GetSecurityDescriptorControl(descriptor, &control, &revision);
    SECURITY_INFORMATION protection = control & SE_DACL_PROTECTED
                                          ? PROTECTED_DACL_SECURITY_INFORMATION
                                          : UNPROTECTED_DACL_SECURITY_INFORMATION;
    if (list)
        code =
            SetNamedSecurityInfoW(osc_wide_path_of(to).text, SE_FILE_OBJECT,
                                  DACL_SECURITY_INFORMATION | protection, NULL, NULL, list, NULL);
    LocalFree(descriptor);
    return code == ERROR_NOT_SUPPORTED ? ERROR_SUCCESS : code;
}

void osc_permissions_inherit(const char *path)
{
    copy_list(path, path);
}

int osc_file_copy_permissions(const char *from, const char *to)
{
    DWORD code = copy_list(from, to);
    return code == ERROR_SUCCESS ? 0 : osc_errno_of(code);
}
