/* Requests that are stored as tensors: one file of them, and a folder of many requests. */
#ifndef OSC_MODEL_INPUTS_REQUEST_FILES_H
#define OSC_MODEL_INPUTS_REQUEST_FILES_H

#include "model/inputs/feed.h"

#define OSC_TEST_DATA_SET "test_data_set_"

/* Adds the tensors of an .npz, .npy or ONNX tensor file. One with no name gets an empty one. The
 * caller protects the file from being overwritten. */
osc_status osc_tensor_file_read(osc_arena *arena, const char *path, double max_bytes,
                                osc_feeds *out, osc_error *err);

/* Each request is an .npz file or a test_data_set folder. Only their names are in memory. */
typedef struct {
    const char *path;
    bool is_test_data;
    osc_buf names;  /* each ends with a NUL */
    osc_ids starts; /* of each request's name, with numbers in the order of their values */
} osc_request_folder;

/* Lists the requests in `path`, or in its only subfolder that has some. Fails if there are none. */
osc_status osc_request_folder_list(osc_arena *arena, const char *path, osc_request_folder *out,
                                   osc_error *err);

const char *osc_request_folder_path(osc_arena *arena, const osc_request_folder *folder,
                                    size_t index);

osc_status osc_request_folder_read(osc_arena *arena, const osc_request_folder *folder, size_t index,
                                   double max_bytes, osc_feeds *out, osc_error *err);

#endif
