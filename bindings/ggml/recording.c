#include "recording.h"

#include "nodes.h"

enum {
    MOST_KEPT_NODES = 1 << 14, // in all of a card's recordings
    MOST_KEPT_RECORDINGS = 512,
    SPARE_MEMORY_SHARE = 8, // old recordings go while less than this part of the memory is free
    KEY_SOURCES = 4,        // no node that is claimed has more
};

// These have no padding, so they can be compared by their bytes.
typedef struct {
    const void *data, *buffer, *root;
    int64_t type, ne[GGML_MAX_DIMS];
    size_t nb[GGML_MAX_DIMS], root_bytes;
} tensor_key;

struct pg_node_key {
    int64_t uses; // in the whole graph, of which this may be a slice
    int32_t op, flags, parameters[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
    tensor_key result, sources[KEY_SOURCES];
};

static tensor_key key_of_tensor(const ggml_tensor *tensor) {
    if (!tensor)
        return (tensor_key){0};
    tensor_key key = {tensor->data, tensor->buffer, pg_root(tensor)->data, tensor->type,
                      .root_bytes = ggml_nbytes(pg_root(tensor))};
    memcpy(key.ne, tensor->ne, sizeof key.ne);
    memcpy(key.nb, tensor->nb, sizeof key.nb);
    return key;
}

static pg_node_key key_of_node(struct ggml_cgraph *graph, int index) {
    const ggml_tensor *node = ggml_graph_node(graph, index);
    pg_node_key key = {ggml_node_get_use_count(graph, index), (int32_t)node->op, node->flags,
                       .result = key_of_tensor(node)};
    memcpy(key.parameters, node->op_params, sizeof key.parameters);
    for (size_t i = 0; i < KEY_SOURCES; i++)
        key.sources[i] = key_of_tensor(node->src[i]);
    return key;
}

// It also fills the feeds.
static bool can_replay(pg_card *card, const pg_recording *recording, struct ggml_cgraph *graph) {
    if (recording->nodes != ggml_graph_n_nodes(graph))
        return false;
    for (int i = 0; i < recording->nodes; i++) {
        pg_node_key key = key_of_node(graph, i);
        if (memcmp(&key, &recording->keys[i], sizeof key) != 0)
            return false;
    }
    PG_FOR_EACH (pg_region, region, recording->reads)
        if (region->is_frozen && !region->is_current)
            return false;
    pen_error refusal; // which comes again when the graph is recorded
    PG_FOR_EACH (pg_feed, feed, recording->feeds)
        if (pg_feed_fill(card, feed, ggml_graph_node(graph, feed->node), &refusal) != PEN_OK ||
            (feed->twin && !pg_feeds_agree(feed, feed->twin)))
            return false;
    return true;
}

static void release_regions(pg_list *regions) {
    PG_FOR_EACH (pg_region, region, *regions)
        region->users--;
    free(regions->items);
}

static void forget(pg_card *card, size_t index) {
    pg_recording *recording = pg_list_take(&card->recordings, index);
    release_regions(&recording->reads);
    release_regions(&recording->writes);
    PG_FOR_EACH (pg_feed, feed, recording->feeds) {
        pen_tensor_free(feed->tensor);
        free(feed->values);
        free(feed);
    }
    free(recording->feeds.items);
    pen_program_free(recording->program);
    free(recording->keys);
    free(recording);
}

void pg_forget_recordings(pg_card *card) {
    while (card->recordings.count)
        forget(card, card->recordings.count - 1);
    pg_collect_regions(card);
}

static bool is_crowded(const pg_card *card) {
    size_t nodes = 0;
    PG_FOR_EACH (pg_recording, recording, card->recordings)
        nodes += recording->nodes;
    return nodes > MOST_KEPT_NODES || card->recordings.count >= MOST_KEPT_RECORDINGS ||
           pen_device_free_bytes(card->device) < card->total_bytes / SPARE_MEMORY_SHARE;
}

static pen_status fill_recording(pg_card *card, struct ggml_cgraph *graph, pg_recording *recording, pen_error *err) {
    recording->nodes = ggml_graph_n_nodes(graph);
    if (!(recording->keys = calloc(recording->nodes, sizeof *recording->keys)))
        return pg_no_memory(err);
    for (int i = 0; i < recording->nodes; i++)
        recording->keys[i] = key_of_node(graph, i);
    PG_TRY(pen_program_create(card->device, &recording->program, err));
    return pg_record_graph(card, graph, recording, err);
}

// Adds the graph's recording to the end of the card's.
static pen_status record(pg_card *card, struct ggml_cgraph *graph, pen_error *err) {
    for (pg_collect_regions(card); card->recordings.count && is_crowded(card); pg_collect_regions(card))
        forget(card, 0);
    pg_recording *recording = pg_list_new(&card->recordings, sizeof *recording, err);
    pen_status status = recording ? fill_recording(card, graph, recording, err) : PEN_ERR_MEMORY;
    if (status != PEN_OK)
        pg_forget_recordings(card); // which leaves the most room for the caller's next try
    return status;
}

static pen_status run(pg_card *card, const pg_recording *recording, pen_error *err) {
    PG_FOR_EACH (pg_feed, feed, recording->feeds) {
        if (feed->twin)
            continue;
        pen_format format = pen_tensor_describe(feed->tensor)->format;
        pen_matrix values = {feed->values, format, feed->rows, feed->cols, (ptrdiff_t)feed->cols, 1};
        PG_TRY(pen_tensor_write(feed->tensor, &values, err));
    }
    PG_FOR_EACH (pg_region, region, recording->reads)
        PG_TRY(pg_region_upload(card, region, err));
    PG_TRY(pen_program_run(recording->program, NULL, 0, err));
    PG_FOR_EACH (pg_region, region, recording->writes)
        PG_TRY(pg_region_written(card, region, err));
    return PEN_OK;
}

pen_status pg_run_graph(pg_card *card, struct ggml_cgraph *graph, pen_error *err) {
    if (!ggml_graph_n_nodes(graph))
        return PEN_OK;
    pg_list *kept = &card->recordings;
    size_t after = kept->count;
    while (after && !can_replay(card, kept->items[after - 1], graph))
        after--;
    PG_TRY(after ? pg_list_add(kept, pg_list_take(kept, after - 1), err) : record(card, graph, err));
    return run(card, kept->items[kept->count - 1], err);
}
