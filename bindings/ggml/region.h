// ggml thinks of a buffer as bytes, and the device holds tiles. So a buffer is a range of made-up addresses, and each
// ggml tensor that has been written there is a region: a matrix on the device, bytes on the host, or both. Regions are
// found by address alone, since tensors that arrive over RPC have no other identity.
#ifndef PG_REGION_H
#define PG_REGION_H

#include "common.h"

typedef struct {
    pen_device *device;
    pg_list regions;
    uint8_t blank; // every byte that was not written since the buffer was cleared
} pg_space;

// How a region lies on the device. Its first use decides.
typedef enum {
    PG_PLAIN,  // fp32, or bf16 if that is its type
    PG_NARROW, // bf16, for values that attention rounds to that anyway
    PG_CACHE,  // bf16 tiles
    PG_WEIGHT, // transposed, as the right operand of a product
} pg_form;

typedef struct {
    pg_space *space;
    uintptr_t address;
    size_t bytes, rows, cols; // the values in ggml's order are this matrix in row-major order
    enum ggml_type type;
    bool is_result; // of a node; else the host wrote it, or it is blank
    bool live;      // nothing has been written over it
    uint32_t users; // the recordings that name it

    pg_form form;
    pen_tensor *tensor;
    bool uploaded; // `tensor` is up to date
    uint8_t *host; // ggml's bytes, if they are up to date. With neither, the region is blank
} pg_region;

// Whether values of this type can go to the device.
bool pg_type_is_float(enum ggml_type type);

pen_format pg_weight_format(enum ggml_type type);

// The live region that holds `tensor`, or else a blank one for the whole of the tensor that it views.
pen_status pg_region_find(const ggml_tensor *tensor, pg_region **region, pen_error *err);

// A region for new contents of a whole tensor, made live. Equal requests give the same region, which is what lets
// recordings be replayed, and lets layers share memory as ggml's allocator meant them to.
pen_status pg_region_for_input(const ggml_tensor *tensor, pg_region **region, pen_error *err);
pen_status pg_region_for_result(const ggml_tensor *tensor, size_t cols, pg_form form, pg_region **region,
                                pen_error *err);

// Brings the device's copy up to date. `form` counts only the first time.
pen_status pg_region_upload(pg_region *region, pg_form form, pen_error *err);

// Brings the host's copy up to date.
pen_status pg_region_download(pg_region *region, pen_error *err);

// Notes that the device writes the region.
void pg_region_written(pg_region *region);

void pg_space_clear(pg_space *space, uint8_t blank);

// Frees the regions that are neither live nor used.
void pg_space_collect(pg_space *space);

#endif
