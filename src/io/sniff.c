/* The signatures of common mistakes. */
#include "io/sniff.h"

const char *osc_sniff_mistake(osc_str head)
{
    static const char page[] = "is an HTML page, not the file it shows; download the raw file "
                               "(on Hugging Face, /resolve/ in place of /blob/)";
    static const char archive[] = "is an archive in a format that is not read; unpack it first";
    static const struct {
        const char *magic, *mistake;
    } known[] = {
        {"version https://git-lfs",
         "is a Git LFS pointer, not the file itself; run `git lfs pull`"},
        {"/annex/objects/", "is a git-annex pointer, not the file itself; run `git annex get`"},
        {"NVIDIA Tegra Profiler Report",
         "is in the closed format of Nsight Systems; run `nsys export --type sqlite "
         "FILE.nsys-rep`, and pass the .sqlite file"},
        {"<!", page},
        {"<html", page},
        {"<HTML", page},
        {"<head", page},
        {"<?xml", page},
        {"PK\x03\x04", archive},
        {"BZh", archive},
        {"\xfd"
         "7zXZ",
         archive},
        {"7z\xbc\xaf", archive},
    };
    if (osc_str_starts(head, OSC_STR("\xef\xbb\xbf")))
        head = (osc_str){head.at + 3, head.len - 3};
    while (head.len && *head.at && strchr(" \t\r\n", *head.at))
        head = (osc_str){head.at + 1, head.len - 1};
    for (size_t i = 0; i < OSC_COUNT_OF(known); i++)
        if (osc_str_starts(head, osc_str_of(known[i].magic)))
            return known[i].mistake;
    return NULL;
}

bool osc_sniff_is_report(const char *head)
{
    return !strstr(head, "\"dur\"") && !strstr(head, "\"traceEvents\"") &&
           !strstr(head, "\"ph\"") &&
           osc_mentions(head, "\"command\" \"self_us\" \"outside_us\" \"at_stake_us\"");
}
