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
    const void *data, *root;
    int64_t type, ne[GGML_MAX_DIMS];
    size_t nb[GGML_MAX_DIMS];
} tensor_key;

struct pg_node_key {
    int32_t op, flags, parameters[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
    tensor_key result, sources[KEY_SOURCES];
};

static tensor_key key_of_tensor(const ggml_tensor *tensor) {
    if (!tensor)
        return (tensor_key){0};
    tensor_key key = {tensor->data, pg_root(tensor)->data, tensor->type};
    memcpy(key.ne, tensor->ne, sizeof key.ne);
    memcpy(key.nb, tensor->nb, sizeof key.nb);
    return key;
}

static pg_node_key key_of_node(const ggml_tensor *node) {
    pg_node_key key = {(int32_t)node->op, node->flags, .result = key_of_tensor(node)};
    memcpy(key.parameters, node->op_params, sizeof key.parameters);
    for (size_t i = 0; i < KEY_SOURCES; i++)
        key.sources[i] = key_of_tensor(node->src[i]);
    return key;
}

static bool can_replay(const pg_recording *recording, struct ggml_cgraph *graph) {
    if (recording->nodes != ggml_graph_n_nodes(graph))
        return false;
    for (int i = 0; i < recording->nodes; i++) {
        pg_node_key key = key_of_node(ggml_graph_node(graph, i));
        if (memcmp(&key, &recording->keys[i], sizeof key) != 0)
            return false;
    }
    PG_FOR_EACH (pg_region, region, recording->reads)
        if (!region->live)
            return false;
    uint32_t position;
    PG_FOR_EACH (pg_feed, feed, recording->feeds)
        if (feed->request.kind == PG_FEED_MASK && pg_feed_mask_kind(&feed->request, &position) != feed->mask)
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
        free(feed);
    }
    free(recording->feeds.items);
    pen_program_free(recording->program);
    free(recording->keys);
    free(recording);
}

static void collect_regions(pg_card *card) {
    PG_FOR_EACH (pg_space, space, card->spaces)
        pg_space_collect(space);
}

void pg_forget_recordings(pg_card *card) {
    while (card->recordings.count)
        forget(card, card->recordings.count - 1);
    collect_regions(card);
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
        recording->keys[i] = key_of_node(ggml_graph_node(graph, i));
    PG_TRY(pen_program_create(card->device, &recording->program, err));
    return pg_record_graph(card->device, graph, recording, err);
}

// Adds the graph's recording to the end of the card's.
static pen_status record(pg_card *card, struct ggml_cgraph *graph, pen_error *err) {
    for (collect_regions(card); card->recordings.count && is_crowded(card); collect_regions(card))
        forget(card, 0);
    pg_recording *recording = calloc(1, sizeof *recording);
    if (!recording || pg_list_add(&card->recordings, recording, err) != PEN_OK) {
        free(recording);
        return pg_no_memory(err);
    }
    pen_status status = fill_recording(card, graph, recording, err);
    if (status != PEN_OK)
        pg_forget_recordings(card); // which leaves the most room for the caller's next try
    return status;
}

static pen_status run(const pg_recording *recording, pen_error *err) {
    uint32_t variables[PEN_MAX_VARIABLES] = {0};
    PG_FOR_EACH (pg_feed, feed, recording->feeds) {
        if (feed->tensor)
            PG_TRY(pg_feed_write(feed, err));
        else if (feed->mask == PG_MASK_CAUSAL)
            pg_feed_mask_kind(&feed->request, &variables[feed->variable]);
    }
    PG_FOR_EACH (pg_region, region, recording->reads)
        if (region->tensor)
            PG_TRY(pg_region_upload(region, region->form, err));
    PG_FOR_EACH (pg_region, region, recording->writes)
        pg_region_written(region);
    return pen_program_run(recording->program, variables, PEN_MAX_VARIABLES, err);
}

pen_status pg_run_graph(pg_card *card, struct ggml_cgraph *graph, pen_error *err) {
    if (!ggml_graph_n_nodes(graph))
        return PEN_OK;
    pg_list *kept = &card->recordings;
    size_t after = kept->count;
    while (after && !can_replay(kept->items[after - 1], graph))
        after--;
    PG_TRY(after ? pg_list_add(kept, pg_list_take(kept, after - 1), err) : record(card, graph, err));
    return run(kept->items[kept->count - 1], err);
}
