#include "recorder.h"

pg_view pg_view_of(const ggml_tensor *tensor) {
    const ggml_tensor *root = pg_root(tensor);
    size_t size = ggml_type_size(tensor->type), block = ggml_blck_size(tensor->type);
    pg_view view = {root, .offset = ((uintptr_t)tensor->data - (uintptr_t)root->data) / size * block,
                    .form = root->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS ? PG_CONSTANT : PG_PLAIN};
    for (size_t i = 0; i < GGML_MAX_DIMS; i++) {
        view.ne[i] = view.full[i] = tensor->ne[i];
        view.strides[i] = tensor->nb[i] / size * (i ? block : 1);
    }
    return view;
}

pg_view pg_swapped(pg_view view, size_t a, size_t b) {
    pg_view swapped = view;
    for (size_t to = a, from = b, i = 0; i < 2; i++, to = b, from = a) {
        swapped.ne[to] = view.ne[from];
        swapped.full[to] = view.full[from];
        swapped.strides[to] = view.strides[from];
    }
    return swapped;
}

// Each of ggml's dimensions becomes two: itself, and its repeats.
static pen_strided strided_of(const pg_view *view) {
    pen_strided strided = {2 * GGML_MAX_DIMS, .offset = view->offset};
    for (size_t i = 0; i < GGML_MAX_DIMS; i++) {
        size_t outer = strided.rank - 2 - 2 * i, own = outer + !view->repeats_each;
        strided.shape[outer + view->repeats_each] = view->full[i] / view->ne[i];
        strided.shape[own] = view->ne[i];
        strided.strides[own] = view->strides[i];
    }
    return strided;
}

static size_t count_values(const pen_tensor_spec *spec) {
    size_t count = 1;
    for (uint32_t i = 0; i < spec->rank; i++)
        count *= spec->shape[i];
    return count;
}

static size_t last_extent(const pen_tensor *tensor) {
    const pen_tensor_spec *spec = pen_tensor_describe(tensor);
    return spec->shape[spec->rank - 1];
}

// Whether the view is all of its root, in order.
static bool is_whole(const pg_view *view) {
    size_t count = 1;
    for (size_t i = 0; i < GGML_MAX_DIMS; count *= view->ne[i++])
        if (view->full[i] != view->ne[i] || (view->ne[i] > 1 && view->strides[i] != count))
            return false;
    return count == (size_t)ggml_nelements(view->root) && ggml_is_contiguous(view->root);
}

pen_tensor *pg_value(pg_recorder *recorder, pen_tensor_spec spec) {
    pen_tensor *tensor = NULL;
    if (PG_STEP(recorder, pen_tensor_create(recorder->card->device, &spec, &tensor, recorder->err)) &&
        PG_STEP(recorder, pg_list_add(&recorder->values, tensor, recorder->err)))
        return tensor;
    pen_tensor_free(tensor);
    return NULL;
}

// The tensor itself, if it has that shape and `view` is NULL.
static pen_tensor *rearranged(pg_recorder *recorder, pen_tensor *tensor, const pen_strided *view,
                              pen_tensor_spec shape) {
    const pen_tensor_spec *spec = tensor ? pen_tensor_describe(tensor) : NULL;
    if (spec && !view && spec->rank == shape.rank &&
        !memcmp(spec->shape, shape.shape, shape.rank * sizeof *shape.shape))
        return tensor;
    shape.infer = spec && spec->format == shape.format ? 0 : PEN_INFER_FORMAT;
    return PG_INTO(recorder, pg_value(recorder, shape), pen_copy_strided, tensor, view);
}

static pg_region *use_region(pg_recorder *recorder, pg_list *list, const ggml_tensor *root, pg_form form, size_t cols) {
    pg_region *region = NULL;
    if (!PG_STEP(recorder, pg_region_find(recorder->card, root, form, cols, &region, recorder->err)) ||
        !PG_STEP(recorder, pg_list_add(list, region, recorder->err)))
        return NULL;
    region->users++;
    return region;
}

static pg_contents *find_contents(const pg_recorder *recorder, const ggml_tensor *root) {
    for (size_t i = recorder->contents.count; i--;)
        if (((pg_contents *)recorder->contents.items[i])->root == root)
            return recorder->contents.items[i];
    return NULL;
}

static pg_contents contents_of(pg_recorder *recorder, const pg_view *view) {
    const pg_contents *written = find_contents(recorder, view->root);
    (void)PG_STEP(recorder, written ? PEN_OK : pg_check_kept(recorder->card, view->root, recorder->err));
    pg_region *region = written ? NULL : use_region(recorder, &recorder->recording->reads, view->root, view->form, 0);
    return written ? *written : (pg_contents){view->root, region ? region->tensor : NULL, region};
}

pen_tensor *pg_load(pg_recorder *recorder, pg_view view, pen_tensor_spec shape) {
    pg_contents contents = contents_of(recorder, &view);
    pen_strided strided = strided_of(&view);
    if (contents.region && pg_is_transposed(contents.region)) {
        pg_view turned = pg_swapped(view, 0, 1);
        if (is_whole(&turned) && turned.ne[0] == contents.region->cols && turned.ne[1] == contents.region->rows)
            return rearranged(recorder, contents.tensor, NULL, shape);
        if (pg_is_quantized(contents.tensor))
            contents.tensor = PG_INTO(recorder, pg_value(recorder, (pen_tensor_spec){.infer = PEN_INFER_ALL}),
                                      pen_widen, contents.tensor);
        contents.tensor = PG_INTO(recorder, pg_value(recorder, (pen_tensor_spec){.infer = PEN_INFER_ALL}),
                                  pen_transpose, contents.tensor);
    }
    return rearranged(recorder, contents.tensor, is_whole(&view) ? NULL : &strided, shape);
}

pen_tensor *pg_load_rows(pg_recorder *recorder, pg_view view) {
    return pg_load(recorder, view, PG_SHAPE(view.full[3] * view.full[2] * view.full[1], view.full[0]));
}

// A result need never exist if ggml has given its memory to a later node of the same graph, for then no backend could
// read it back.
static bool is_overwritten(const pg_recorder *recorder, const ggml_tensor *root) {
    for (int i = recorder->at + 1; i < ggml_graph_n_nodes(recorder->graph); i++) {
        const ggml_tensor *later = ggml_graph_node(recorder->graph, i);
        if (!later->view_src && later->buffer == root->buffer && pg_is_computed(later) &&
            pg_overlaps(root, later->data, ggml_nbytes(later)))
            return true;
    }
    return false;
}

// Nor need it if it lies in memory that ggml's allocator may reuse, and only this graph uses it and its views. An eval
// callback reads the graph's last node and that node's operands.
static bool is_internal(const pg_recorder *recorder, const ggml_tensor *root) {
    int count = ggml_graph_n_nodes(recorder->graph), uses_elsewhere = 0;
    bool is_made_here = false, is_read = root->buffer->usage != GGML_BACKEND_BUFFER_USAGE_COMPUTE;
    for (int i = 0; i < count && !is_read; i++) {
        const ggml_tensor *node = ggml_graph_node(recorder->graph, i);
        int uses = pg_root(node) == root ? ggml_node_get_use_count(recorder->graph, i) : 0;
        is_made_here |= node == root;
        is_read = pg_root(node) == root && (!uses || node->flags & GGML_TENSOR_FLAG_OUTPUT);
        uses_elsewhere += uses;
        for (size_t j = 0; j < GGML_MAX_SRC; j++)
            if (node->src[j] && pg_root(node->src[j]) == root) {
                uses_elsewhere--;
                is_read |= i == count - 1;
            }
    }
    return is_made_here && !is_read && !uses_elsewhere;
}

static pg_contents *add_contents(pg_recorder *recorder, pg_contents first) {
    pg_contents *added =
        recorder->status == PEN_OK ? pg_list_new(&recorder->contents, sizeof first, recorder->err) : NULL;
    if (PG_STEP(recorder, added ? PEN_OK : PEN_ERR_MEMORY))
        *added = first;
    return added;
}

pen_tensor *pg_load_as(pg_recorder *recorder, const ggml_tensor *root, pg_form form) {
    const pg_region *region = use_region(recorder, &recorder->recording->reads, root, form, root->ne[0]);
    return region ? region->tensor : NULL;
}

void pg_note_integers(pg_recorder *recorder, const ggml_tensor *view, pen_tensor *values) {
    add_contents(recorder, (pg_contents){view, values});
}

pen_tensor *pg_load_integers(pg_recorder *recorder, const ggml_tensor *view) {
    const pg_contents *noted = view->view_src ? find_contents(recorder, view) : NULL;
    return noted ? noted->tensor : pg_load_rows(recorder, pg_view_of(view));
}

pg_contents *pg_open(pg_recorder *recorder, pg_view view) {
    pg_contents *contents = find_contents(recorder, view.root);
    view.form = pg_is_cache(view.form) ? view.form : PG_PLAIN;
    return contents ? contents : add_contents(recorder, contents_of(recorder, &view));
}

static void store_whole(pg_recorder *recorder, const ggml_tensor *root, pen_tensor *values) {
    pg_contents *contents = find_contents(recorder, root);
    if (!(contents = contents ? contents : add_contents(recorder, (pg_contents){root})))
        return;
    contents->tensor = values;
    const pg_region *before = contents->region;
    if (!before && is_overwritten(recorder, root))
        return;
    if (!before && is_internal(recorder, root)) {
        use_region(recorder, &recorder->recording->writes, root, PG_FUSED_AWAY, root->ne[0]);
        return;
    }
    size_t cols = before ? before->cols : root->op == GGML_OP_NONE ? 0 : last_extent(values);
    pg_region *region =
        use_region(recorder, &recorder->recording->writes, root, before ? before->form : PG_PLAIN, cols);
    if (!region || region->tensor == values) {
        contents->region = region;
        return;
    }
    pen_strided turned = {PEN_SHAPE(region->cols, region->rows), .strides = {1, region->cols}};
    *contents = (pg_contents){root, region->tensor, region};
    PG_INTO(recorder, region->tensor, pen_copy_strided, values, pg_is_transposed(region) ? &turned : NULL);
}

// The longest rows into which both the view and its root can be cut.
static size_t common_row(const pg_view *view) {
    size_t row = view->strides[0] == 1 ? view->ne[0] : 1, others[] = {view->root->ne[0], view->offset, 0, 0, 0};
    for (size_t i = 1; i < GGML_MAX_DIMS; i++)
        others[1 + i] = view->ne[i] > 1 ? view->strides[i] : 0;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        for (size_t rest = others[i], next; rest; row = rest, rest = next) // Euclid's algorithm
            next = row % rest;
    return row;
}

// The numbers of the root's rows that make up the view.
static pen_tensor *list_places(pg_recorder *recorder, const pg_view *view, size_t count, size_t row) {
    pen_tensor *places = pg_value(recorder, (pen_tensor_spec){PEN_SHAPE(count), PEN_UINT32});
    uint32_t *numbers = malloc(count * sizeof *numbers);
    for (size_t i = 0; numbers && i < count; i++) {
        size_t at = view->offset;
        for (size_t dim = 0, index = i * row; dim < GGML_MAX_DIMS; index /= view->ne[dim++])
            at += index % view->ne[dim] * view->strides[dim];
        numbers[i] = (uint32_t)(at / row);
    }
    pen_matrix matrix = {numbers, PEN_UINT32, 1, count, (ptrdiff_t)count, 1};
    (void)PG_STEP(recorder, numbers ? pen_tensor_write(places, &matrix, recorder->err) : pg_no_memory(recorder->err));
    free(numbers);
    return places;
}

void pg_store(pg_recorder *recorder, pg_view view, pen_tensor *values) {
    if (values && !is_whole(&view) && pg_open(recorder, view)) {
        size_t row = common_row(&view), count = count_values(pen_tensor_describe(values)) / row;
        pen_tensor *rows = rearranged(recorder, values, NULL, PG_SHAPE(count, row));
        pen_tensor *places = list_places(recorder, &view, count, row);
        pen_tensor *table = pg_load(recorder, pg_view_of(view.root), PG_SHAPE(ggml_nelements(view.root) / row, row));
        values = PG_INTO(recorder, table, pen_put_rows, rows, places);
    }
    if (recorder->status == PEN_OK)
        store_whole(recorder, view.root, values);
}

pen_tensor *pg_add_feed(pg_recorder *recorder, pg_feed feed) {
    const ggml_tensor *node = ggml_graph_node(recorder->graph, feed.node = recorder->at);
    pg_list *feeds = &recorder->recording->feeds;
    pg_feed *added = recorder->status == PEN_OK ? pg_list_new(feeds, sizeof feed, recorder->err) : NULL;
    if (!PG_STEP(recorder, added ? PEN_OK : PEN_ERR_MEMORY))
        return NULL;
    feed.values = malloc(feed.rows * feed.cols * sizeof *feed.values);
    *added = feed;
    if (!PG_STEP(recorder,
                 feed.values ? pg_feed_fill(recorder->card, added, node, recorder->err) : pg_no_memory(recorder->err)))
        return NULL;
    // Keys and values come with indices of their own, and one step can write both only if it knows that they are equal.
    PG_FOR_EACH (pg_feed, earlier, *feeds)
        if (node->op == GGML_OP_SET_ROWS && earlier->tensor &&
            ggml_graph_node(recorder->graph, earlier->node)->op == node->op && pg_feeds_agree(earlier, added))
            return (added->twin = earlier)->tensor;
    pen_tensor_spec spec = node->op == GGML_OP_ROPE ? (pen_tensor_spec){PEN_SHAPE(feed.rows, feed.cols), PEN_FP32}
                                                    : (pen_tensor_spec){PEN_SHAPE(feed.cols), PEN_UINT32};
    (void)PG_STEP(recorder, pen_tensor_create(recorder->card->device, &spec, &added->tensor, recorder->err));
    return added->tensor;
}
