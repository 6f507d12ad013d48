// Which of ggml's ops the device takes, and what each becomes.
#ifndef PG_NODES_H
#define PG_NODES_H

#include "recorder.h"

bool pg_claims(const ggml_tensor *node);

pen_status pg_record_graph(pen_device *device, struct ggml_cgraph *graph, pg_recording *recording, pen_error *err);

// Takes over the next node, if it is `op` on `node` and a row or a tensor like it, and overwrites `node`: then nothing
// else can need the value between them. Gives that other operand.
const ggml_tensor *pg_absorb(pg_recorder *recorder, const ggml_tensor *node, enum ggml_op op, bool only_a_row);

// products.c
void pg_record_product(pg_recorder *recorder, const ggml_tensor *node);
bool pg_claims_attention(const ggml_tensor *node);
void pg_record_attention(pg_recorder *recorder, const ggml_tensor *node);

// Comes before any node is recorded: by attention's turn, its cache has been written and its mask may be overwritten.
void pg_prepare_attention(pg_recorder *recorder, const ggml_tensor *node);

#endif
