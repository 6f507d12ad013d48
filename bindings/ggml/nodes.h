// Which of ggml's ops the device takes, and what each becomes.
#ifndef PG_NODES_H
#define PG_NODES_H

#include "recorder.h"

bool pg_claims(const ggml_tensor *node);

pen_status pg_record_graph(pg_card *card, struct ggml_cgraph *graph, pg_recording *recording, pen_error *err);

// Records a node's ops, and gives its values in ggml's order; or NULL, if it has stored them itself.
typedef pen_tensor *pg_translator(pg_recorder *recorder, const ggml_tensor *node);

// functions.c
bool pg_is_function(const ggml_tensor *node);
pg_translator pg_function;

// experts.c
bool pg_claims_sort(const ggml_tensor *node);
bool pg_claims_shares(const ggml_tensor *node);
bool pg_claims_experts(const ggml_tensor *node);
pg_translator pg_sort, pg_shares, pg_expert_product;

// products.c
bool pg_claims_attention(const ggml_tensor *node);
pg_translator pg_product, pg_attention;
pen_tensor *pg_load_mask(pg_recorder *recorder, const ggml_tensor *mask, const ggml_tensor *served);

// The form for a tensor that SET_ROWS writes: that of a KV cache, if the graph goes on to attend to it.
pg_form pg_table_form(const pg_recorder *recorder, const ggml_tensor *node);

#endif
