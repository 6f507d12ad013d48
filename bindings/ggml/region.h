// ggml thinks of a buffer as bytes, and the device holds tiles. So a buffer is host memory, whose pages cost nothing
// until they are touched, and a region is the device's copy of one ggml tensor in it: a write-back cache. Regions are
// found by address, since tensors that arrive over RPC have no other identity.
#ifndef PG_REGION_H
#define PG_REGION_H

#include "common.h"

typedef enum {
    PG_PLAIN,            // fp32, or bf16 or int32 if that is its type
    PG_CONSTANT,         // the same, for a model's weights. No program writes this form or the next two
    PG_WEIGHT,           // transposed, as the right operand of a product
    PG_EXPERTS,          // the same, for a batch of matrices
    PG_CACHE,            // bf16 tiles, as attention reads them
    PG_NARROW_CACHE,     // the same in BFP8
    PG_TRANSPOSED_CACHE, // bf16 tiles of values that ggml keeps with a column for each token
    PG_FUSED_AWAY,       // no tensor, only a mark that the host's bytes are not this result
} pg_form;

typedef struct {
    ggml_tensor root;
    pg_form form;
    size_t rows, cols; // the values in ggml's order are this matrix in row-major order
    pen_tensor *tensor;
    uint32_t users;  // the recordings that name it
    bool is_current; // `tensor` is up to date
    bool is_dirty;   // and the host's bytes are not
    bool is_frozen;  // once the host changes such a region, another takes its place
} pg_region;

static inline bool pg_is_transposed(const pg_region *region) {
    return region->form == PG_WEIGHT || region->form == PG_EXPERTS || region->form == PG_TRANSPOSED_CACHE;
}

static inline bool pg_is_cache(pg_form form) {
    return form == PG_CACHE || form == PG_NARROW_CACHE || form == PG_TRANSPOSED_CACHE;
}

static inline bool pg_is_quantized(const pen_tensor *tensor) {
    return tensor && pen_block_values(pen_tensor_describe(tensor)->format);
}

pen_format pg_weight_format(enum ggml_type type);

// The region of that form and width for a tensor that is no view, which is made if there is none. With no `cols`, the
// form is only a wish: a KV cache stays one, and what the device has written is read as it lies.
pen_status pg_region_find(pg_card *card, const ggml_tensor *root, pg_form form, size_t cols, pg_region **region,
                          pen_error *err);

// Fails if the last run that computed the tensor did not keep it.
pen_status pg_check_kept(const pg_card *card, const ggml_tensor *tensor, pen_error *err);

// Before a run that reads the region, and after one that writes it.
pen_status pg_region_upload(pg_card *card, pg_region *region, pen_error *err);
pen_status pg_region_written(pg_card *card, pg_region *region, pen_error *err);

// Before the host reads a range of bytes, and before it writes them.
pen_status pg_fetch(pg_card *card, const void *start, size_t bytes, pen_error *err);
pen_status pg_invalidate(pg_card *card, const void *start, size_t bytes, pen_error *err);

// Frees the regions that are out of date and that no recording names.
void pg_collect_regions(pg_card *card);

#endif
