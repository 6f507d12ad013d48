// Views that cost nothing although each op runs at once.
//
// pen_program_flush keeps a view's node here and does not run it. The first op that is flushed with the result as an
// operand takes the node into its own program, where the compiler can do without the copy. Any other use of the result,
// and any write to the source, *settles* the view: the copy is made after all. So it behaves as a copy from the start.
#include <string.h>

#include "graph/program.h"
#include "ops/op.h"

enum {
    MOST_VIEWS = 64,    // of a device; further ones are copied at once
    MOST_KEPT_ALIVE = 2 // times a view's own values, of a source that the caller has freed
};

typedef struct {
    pen_node node; // which holds its tensors
    bool was_read;
} deferred_view;

typedef struct {
    pen_deferrals calls;
    deferred_view views[MOST_VIEWS]; // each after the one that makes its source
    uint32_t count;
    bool is_settling;
} deferrals;

static deferrals *deferrals_of(const pen_device *device) {
    return (deferrals *)device->deferrals;
}

static deferred_view *find_view(const pen_tensor *result) {
    deferrals *all = deferrals_of(result->device);
    for (uint32_t i = 0; result->storage->deferred_uses && i < all->count; i++)
        if (all->views[i].node.out[0]->storage == result->storage)
            return &all->views[i];
    return NULL;
}

// Whether nothing but deferred views holds it.
static bool is_only_deferred(const pen_tensor *tensor) {
    return tensor->references == tensor->storage->deferred_uses && tensor->storage->references == 1;
}

// That may forget the view that makes its source too.
static void forget_view(deferred_view *view) {
    pen_tensor *result = view->node.out[0], *source = (pen_tensor *)view->node.in[0];
    deferrals *all = deferrals_of(result->device);
    memmove(view, view + 1, (size_t)(all->views + --all->count - view) * sizeof *view);
    result->storage->deferred_uses--;
    source->storage->deferred_uses--;
    pen_tensor_free(result);
    pen_tensor_free(source);
}

static void forget_if_unused(const pen_tensor *tensor) {
    deferred_view *view = find_view(tensor);
    if (view && view->node.out[0]->references == 1 && tensor->storage->references == 1)
        forget_view(view);
}

static void close_deferrals(pen_device *device) {
    deferrals *all = deferrals_of(device);
    while (all->count)
        forget_view(&all->views[all->count - 1]);
    device->deferrals = NULL;
    free(all);
}

// Adds a node, and before it those of the deferred views that it reads, with values as their results.
static pen_status add_with_views(pen_composite *composite, pen_node node, pen_error *err) {
    for (uint32_t i = 0; i < PEN_NODE_INPUTS; i++) {
        const pen_tensor *result = node.in[i];
        const deferred_view *view = result ? find_view(result) : NULL;
        if (!view || view->node.out[0] != result)
            continue;
        pen_node copy = view->node;
        PEN_TRY(pen_composite_value(composite, result->spec, &copy.out[0], err));
        PEN_TRY(add_with_views(composite, copy, err));
        for (uint32_t same = i; same < PEN_NODE_INPUTS; same++)
            node.in[same] = node.in[same] == result ? copy.out[0] : node.in[same];
    }
    return pen_program_append(composite->program, &node, err);
}

static pen_status settle_view(const deferred_view *view, pen_error *err) {
    pen_tensor *result = view->node.out[0];
    deferrals *all = deferrals_of(result->device);
    pen_program *program;
    PEN_TRY(pen_program_create(result->device, &program, err));
    bool is_frozen = result->storage->frozen;
    result->storage->frozen = false;
    all->is_settling = true;
    pen_composite composite = pen_composite_begin(program);
    pen_status status = pen_composite_end(&composite, add_with_views(&composite, view->node, err));
    if (status == PEN_OK)
        status = pen_program_run(program, NULL, 0, err);
    all->is_settling = false;
    result->storage->frozen = is_frozen;
    if (status == PEN_OK)
        forget_view(find_view(result));
    pen_program_free(program);
    return status;
}

static const deferred_view *find_reader(const pen_tensor *source) {
    deferrals *all = deferrals_of(source->device);
    for (uint32_t i = 0; i < all->count; i++)
        if (all->views[i].node.in[0]->storage == source->storage)
            return &all->views[i];
    return NULL;
}

// A view that only other views still use need never be copied: settling those forgets it.
static pen_status settle(const pen_tensor *tensor, bool writes, pen_error *err) {
    if (deferrals_of(tensor->device)->is_settling)
        return PEN_OK;
    const deferred_view *view = find_view(tensor);
    if (view)
        PEN_TRY(settle_view(view, err));
    while (writes && (view = find_reader(tensor))) {
        while (is_only_deferred(view->node.out[0]) && find_reader(view->node.out[0]))
            view = find_reader(view->node.out[0]);
        PEN_TRY(settle_view(view, err));
    }
    return PEN_OK;
}

static bool wastes_memory(const deferred_view *view) {
    const pen_tensor *result = view->node.out[0], *source = result;
    for (; view; view = find_view(source))
        source = view->node.in[0];
    return !is_only_deferred(result) && is_only_deferred(source) &&
           pen_spec_values(&source->spec) > MOST_KEPT_ALIVE * pen_spec_values(&result->spec);
}

// If a copy fails, its view stays deferred, and whatever needs it is told why.
static void release_sources(pen_device *device) {
    deferrals *all = deferrals_of(device);
    for (uint32_t i = 0; !all->is_settling && i < all->count;)
        i = wastes_memory(&all->views[i]) && settle_view(&all->views[i], NULL) == PEN_OK ? 0 : i + 1;
}

pen_status pen_program_settle_views(const pen_program *program, pen_error *err) {
    const deferrals *all = deferrals_of(program->device);
    for (size_t n = 0; all && all->count && n < program->nodes.count; n++)
        for (uint32_t i = 0; i < PEN_NODE_TENSORS; i++)
            if (program->nodes.items[n].tensors[i])
                PEN_TRY(pen_tensor_settle(program->nodes.items[n].tensors[i], i < PEN_NODE_FIRST_INPUT, err));
    for (size_t i = 0; i < program->bound.count; i++)
        PEN_TRY(pen_tensor_settle(program->bound.items[i], true, err));
    pen_device_release_sources(program->device);
    return PEN_OK;
}

// Whether it is a view that cannot fail, of values that exist, into a new tensor in DRAM.
static bool can_defer(const pen_program *program, const pen_node *node) {
    if (node->kind != PEN_NODE_view)
        return false;
    const pen_tensor *result = node->out[0], *source = node->in[0];
    const pen_storage *storage = result->storage;
    bool exists = source->storage->defined || find_view(source);
    for (const pen_node *earlier = program->nodes.items; earlier < node; earlier++) {
        if (earlier->out[0]->storage == storage)
            return false;
        exists |= earlier->out[0] == source;
    }
    return exists && !storage->placed && !storage->deferred_uses && storage->references == 1 &&
           result->spec.memory == PEN_IN_DRAM && source->spec.memory == PEN_IN_DRAM &&
           result->spec.format == pen_op_element_format(source) &&
           (!find_view(source) || find_view(source)->node.out[0] == source);
}

static bool defer(const pen_program *program) {
    pen_device *device = program->device;
    const pen_node *nodes = program->nodes.items, *end = nodes + program->nodes.count;
    deferrals *all = deferrals_of(device);
    if (program->nodes.count > MOST_VIEWS - (all ? all->count : 0))
        return false;
    for (const pen_node *node = nodes; node < end; node++)
        if (!can_defer(program, node))
            return false;
    if (!all && !(all = calloc(1, sizeof *all)))
        return false;
    all->calls = (pen_deferrals){settle, forget_if_unused, release_sources, close_deferrals};
    device->deferrals = &all->calls;
    for (const pen_node *node = nodes; node < end; node++) {
        all->views[all->count++] = (deferred_view){*node};
        pen_tensor_hold(node->out[0])->storage->deferred_uses++;
        pen_tensor_hold(node->in[0])->storage->deferred_uses++;
    }
    return true;
}

// Settles the views that the program writes, and those that an earlier one has read, since more reads may follow.
static pen_status find_views_to_take(const pen_program *program, bool *takes_any, pen_error *err) {
    const pen_node *nodes = program->nodes.items, *end = nodes + program->nodes.count;
    for (const pen_node *node = nodes; node < end; node++)
        for (uint32_t i = 0; i < PEN_NODE_TENSORS; i++) {
            const pen_tensor *tensor = node->tensors[i];
            const deferred_view *view = tensor ? find_view(tensor) : NULL;
            if (tensor && (i < PEN_NODE_FIRST_INPUT || (view && view->was_read)))
                PEN_TRY(pen_tensor_settle(tensor, i < PEN_NODE_FIRST_INPUT, err));
        }
    for (const pen_node *node = nodes; node < end; node++)
        for (uint32_t i = 0; i < PEN_NODE_INPUTS; i++) {
            deferred_view *view = node->in[i] ? find_view(node->in[i]) : NULL;
            if (view)
                view->was_read = *takes_any = true;
        }
    return PEN_OK;
}

static pen_status run_with_views(pen_program *program, pen_error *err) {
    pen_program *whole;
    PEN_TRY(pen_program_create(program->device, &whole, err));
    pen_program_set_optimized(whole, program->optimized);
    pen_composite composite = pen_composite_begin(whole);
    pen_status status = PEN_OK;
    for (size_t i = 0; status == PEN_OK && i < program->nodes.count; i++)
        status = add_with_views(&composite, program->nodes.items[i], err);
    pen_program_clear(program); // so that its freed tensors are values to `whole`
    if (pen_composite_end(&composite, status) == PEN_OK)
        status = pen_program_run(whole, NULL, 0, err);
    pen_program_free(whole);
    return status;
}

static pen_status flush(pen_program *program, pen_error *err) {
    PEN_TRY(pen_device_check(program->device, err));
    bool has_launch = program->bound.count, takes_views = false;
    for (size_t i = 0; i < program->nodes.count; i++)
        has_launch |= program->nodes.items[i].kind == PEN_NODE_launch;
    if (!has_launch && defer(program))
        return PEN_OK;
    if (!has_launch)
        PEN_TRY(find_views_to_take(program, &takes_views, err));
    return takes_views ? run_with_views(program, err) : pen_program_run(program, NULL, 0, err);
}

pen_status pen_program_flush(pen_program *program, pen_error *err) {
    pen_status status = flush(program, err);
    pen_program_clear(program);
    return status;
}
