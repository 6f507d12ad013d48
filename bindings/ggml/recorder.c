#include "recorder.h"

pen_tensor_spec pg_rows_of(const ggml_tensor *tensor) {
    return PG_SHAPE(ggml_nrows(tensor), tensor->ne[0]);
}

static bool has_shape(const pen_tensor *tensor, pen_tensor_spec shape) {
    const pen_tensor_spec *spec = pen_tensor_describe(tensor);
    return spec->rank == shape.rank && !memcmp(spec->shape, shape.shape, shape.rank * sizeof *shape.shape);
}

static pen_tensor *take_idle(pg_recorder *recorder, pen_tensor_spec spec) {
    for (size_t i = 0; i < recorder->idle.count; i++) {
        const pen_tensor_spec *idle = pen_tensor_describe(recorder->idle.items[i]);
        if (has_shape(recorder->idle.items[i], spec) && idle->format == spec.format && idle->order == spec.order)
            return pg_list_take(&recorder->idle, i);
    }
    return NULL;
}

pen_tensor *pg_scratch(pg_recorder *recorder, pen_tensor_spec spec) {
    if (spec.order == PEN_STORE_AUTO)
        spec.order = spec.shape[spec.rank - 2] == 1 ? PEN_STORE_ROWS : PEN_STORE_TILE_ROWS;
    pen_tensor *tensor = take_idle(recorder, spec);
    if (!tensor)
        (void)PG_STEP(recorder, pen_tensor_create(recorder->device, &spec, &tensor, recorder->err));
    if (PG_STEP(recorder, pg_list_add(&recorder->busy, tensor, recorder->err)))
        return tensor;
    pen_tensor_free(tensor);
    return NULL;
}

void pg_end_node(pg_recorder *recorder) {
    pg_list *busy = &recorder->busy;
    while (busy->count && PG_STEP(recorder, pg_list_add(&recorder->idle, busy->items[busy->count - 1], recorder->err)))
        busy->count--;
}

// The program keeps those that it uses.
static void free_tensors(pg_list *tensors) {
    PG_FOR_EACH (pen_tensor, tensor, *tensors)
        pen_tensor_free(tensor);
    free(tensors->items);
}

void pg_end_graph(pg_recorder *recorder) {
    free_tensors(&recorder->busy);
    free_tensors(&recorder->idle);
}

// The latest are the likeliest.
static bool holds(const pg_list *regions, const pg_region *region) {
    for (size_t i = regions->count; region->users && i--;)
        if (regions->items[i] == region)
            return true;
    return false;
}

static void note(pg_recorder *recorder, pg_list *regions, pg_region *region) {
    if (PG_STEP(recorder, pg_list_add(regions, region, recorder->err)))
        region->users++;
}

static pg_region *find(pg_recorder *recorder, const ggml_tensor *tensor) {
    pg_recording *recording = recorder->recording;
    pg_region *region = NULL;
    if (PG_STEP(recorder, pg_region_find(tensor, &region, recorder->err)) && !holds(&recording->writes, region))
        note(recorder, &recording->reads, region);
    return recorder->status == PEN_OK ? region : NULL;
}

pg_region *pg_use(pg_recorder *recorder, const ggml_tensor *tensor, pg_form form) {
    pg_region *region = find(recorder, tensor);
    return PG_STEP(recorder, pg_region_upload(region, form, recorder->err)) ? region : NULL;
}

void pg_write(pg_recorder *recorder, pg_region *region) {
    note(recorder, &recorder->recording->writes, region);
    if (recorder->status == PEN_OK)
        pg_region_written(region);
}

pen_tensor *pg_result(pg_recorder *recorder, const ggml_tensor *node, size_t cols, pg_form form) {
    // A cache that is changed in place, as when llama.cpp shifts the context, must stay one.
    pg_region *region = pg_is_leaf(pg_root(node)) ? find(recorder, node) : NULL;
    if (!region || region->form != PG_CACHE || region->cols != cols)
        (void)PG_STEP(recorder, pg_region_for_result(node, cols, form, &region, recorder->err));
    pg_write(recorder, region);
    return recorder->status == PEN_OK ? region->tensor : NULL;
}

static size_t values_in(enum ggml_type type, size_t bytes) {
    return bytes / ggml_type_size(type) * ggml_blck_size(type);
}

// Each of ggml's dimensions becomes two: how often it repeats to fill `whole`, and itself.
static pen_strided view_of(const ggml_tensor *tensor, const ggml_tensor *whole, const pg_region *region) {
    pen_strided view = {2 * GGML_MAX_DIMS,
                        .offset = values_in(tensor->type, (uintptr_t)tensor->data - region->address)};
    for (size_t i = 0; i < GGML_MAX_DIMS; i++) {
        size_t at = view.rank - 1 - 2 * i;
        view.shape[at - 1] = whole->ne[i] / tensor->ne[i];
        view.shape[at] = tensor->ne[i];
        view.strides[at] = i == 0 && ggml_is_quantized(tensor->type) ? 1 : values_in(tensor->type, tensor->nb[i]);
    }
    return view;
}

// The region as a matrix in ggml's order.
static pen_tensor *upright(pg_recorder *recorder, const pg_region *region) {
    if (region->form != PG_WEIGHT)
        return region->tensor;
    pen_tensor *matrix = pg_scratch(recorder, PG_SHAPE(region->rows, region->cols));
    PG_DO(recorder, pen_transpose, matrix, region->tensor);
    return matrix;
}

static pen_tensor *load(pg_recorder *recorder, const ggml_tensor *tensor, const ggml_tensor *whole,
                        pen_tensor_spec shape) {
    const pg_region *region = pg_use(recorder, tensor, PG_PLAIN);
    pen_tensor *matrix = region ? upright(recorder, region) : NULL;
    if (!matrix || (ggml_is_contiguous(tensor) && ggml_are_same_shape(tensor, whole) && has_shape(matrix, shape)))
        return matrix;
    // Only the rows that the view touches are taken, so that reading a cache costs nothing for its unused part.
    pen_strided view = view_of(tensor, whole, region);
    size_t first = view.offset / region->cols;
    size_t end = howmany(view.offset + values_in(tensor->type, ggml_nbytes(tensor)), region->cols);
    shape.format = pen_tensor_describe(matrix)->format;
    if (end - first < region->rows) {
        pen_tensor_spec spec = {PEN_SHAPE(end - first, region->cols), shape.format, PEN_STORE_ROWS};
        pen_tensor *rows = pg_scratch(recorder, spec);
        PG_DO(recorder, pen_take_rows, rows, matrix, (pen_number){(uint32_t)first});
        view.offset -= first * region->cols;
        matrix = rows;
    }
    pen_tensor *values = pg_scratch(recorder, shape);
    PG_DO(recorder, pen_copy_strided, values, matrix, &view);
    return values;
}

pen_tensor *pg_load(pg_recorder *recorder, const ggml_tensor *tensor, pen_tensor_spec shape) {
    return load(recorder, tensor, tensor, shape);
}

pen_tensor *pg_load_repeated(pg_recorder *recorder, const ggml_tensor *tensor, const ggml_tensor *whole) {
    return load(recorder, tensor, whole, pg_rows_of(whole));
}

static pen_status add_feed(pg_recorder *recorder, const pg_feed_request *request, pg_feed **added) {
    pg_feed *feed = calloc(1, sizeof *feed);
    if (!feed || pg_list_add(&recorder->recording->feeds, feed, recorder->err) != PEN_OK) {
        free(feed);
        return pg_no_memory(recorder->err);
    }
    feed->request = *request;
    *added = feed;
    if (request->kind == PG_FEED_MASK) {
        uint32_t position;
        feed->mask = pg_feed_mask_kind(request, &position);
        feed->variable = recorder->variables;
        if (feed->mask != PG_MASK_BINARY)
            return PEN_OK;
    }
    pen_tensor_spec spec = pg_feed_spec(request);
    return pen_tensor_create(recorder->device, &spec, &feed->tensor, recorder->err);
}

const pg_feed *pg_feed_for(pg_recorder *recorder, pg_feed_kind kind, const ggml_tensor *source,
                           const ggml_tensor *served) {
    pg_feed_request request = {find(recorder, source), .kind = kind};
    if (kind == PG_FEED_ANGLES && served->src[2])
        request.divisors = find(recorder, served->src[2]);
    if (recorder->status != PEN_OK)
        return NULL;
    request.offset = (uintptr_t)source->data - request.source->address;
    memcpy(request.ne, source->ne, sizeof request.ne);
    memcpy(request.nb, source->nb, sizeof request.nb);
    if (served)
        memcpy(request.served, served->ne, sizeof request.served);
    if (kind == PG_FEED_ANGLES) {
        memcpy(request.parameters, served->op_params, sizeof request.parameters);
        request.served[1] = 0; // queries and keys differ in their heads alone
    }
    PG_FOR_EACH (pg_feed, feed, recorder->recording->feeds)
        if (!memcmp(&feed->request, &request, sizeof request))
            return feed;
    pg_feed *feed = NULL;
    return PG_STEP(recorder, add_feed(recorder, &request, &feed)) ? feed : NULL;
}
