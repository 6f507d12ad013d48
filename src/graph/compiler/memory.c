// Memory by lifetime. A value takes a range from the node that writes it to the last that reads it, and then gives it
// back. L1's ranges lie beyond the callers' own tensors there, and every program uses the same ones. DRAM's lie in one
// arena for each program.
#include "graph/compiler/passes.h"

// Rooms for buffers come in steps of this many slots a tile, so that like ops get the same plans.
enum { ROOM_QUANTUM = 4 };

pen_status pen_place_shared(pen_graph *graph, pen_error *err) {
    for (size_t i = 0; i < graph->facts.count; i++) {
        const pen_facts *facts = graph->facts.items[i];
        if (facts->is_private && !facts->is_written && !facts->readers && !facts->tensor->storage->defined)
            pen_tensor_release_memory(facts->tensor);
    }
    PEN_FOR_INSTRUCTIONS (at, graph)
        PEN_FOR_TENSORS (slot, &at->node) {
            const pen_facts *facts = pen_facts_of(graph, *slot);
            if (!facts->is_value || facts->is_constant)
                PEN_TRY(pen_tensor_place(*slot, err));
        }
    return PEN_OK;
}

typedef struct {
    pen_heap heaps[2]; // by pen_memory, with addresses from 0
    uint32_t dram_top, pool_top;
} planner;

static bool is_planned(const pen_facts *facts) {
    return facts->is_value && !facts->is_constant;
}

// Each page takes a whole slot, so many narrow rows would crowd out other values and the steps' buffers.
static bool wastes_l1(const pen_tensor *value) {
    enum { MOST_WASTE = 8 };
    uint64_t slots = pen_tensor_footprint(value, PEN_IN_L1) / PEN_POOL_SLOT_BYTES;
    uint64_t strip_bytes = (uint64_t)pen_tiles_across(&value->tiles) * PEN_LAYOUT_BYTES(value->tiles.layout);
    return slots > (uint64_t)ROOM_QUANTUM * pen_device_tiles(value->device) &&
           strip_bytes * MOST_WASTE < PEN_POOL_SLOT_BYTES;
}

// `scratch` becomes the value's memory.
static pen_status take(planner *plan, pen_facts *facts, pen_error *err) {
    pen_error refusal;
    facts->scratch = PEN_IN_L1;
    facts->is_sharded =
        facts->is_sharded && pen_heap_take_aligned(&plan->heaps[PEN_IN_L1], pen_tensor_shards_footprint(facts->tensor),
                                                   pen_pool_round_bytes(facts->tensor->device), plan->pool_top,
                                                   &facts->planned, &refusal) == PEN_OK;
    if (facts->is_sharded)
        return PEN_OK;
    if (!wastes_l1(facts->tensor) &&
        pen_heap_take(&plan->heaps[PEN_IN_L1], pen_tensor_footprint(facts->tensor, PEN_IN_L1), &facts->planned,
                      &refusal) == PEN_OK)
        return PEN_OK;
    facts->scratch = PEN_IN_DRAM;
    pen_heap *dram = &plan->heaps[PEN_IN_DRAM];
    PEN_TRY(pen_heap_take(dram, pen_tensor_footprint(facts->tensor, PEN_IN_DRAM), &facts->planned, err));
    plan->dram_top = PEN_MAX(plan->dram_top, pen_heap_top(dram));
    return PEN_OK;
}

static uint32_t room_beside(const pen_program *program, uint32_t value_bytes) {
    uint32_t quantum = ROOM_QUANTUM * PEN_POOL_SLOT_BYTES * pen_device_tiles(program->device);
    return pen_device_buffer_bytes(program->device, pen_round_up((uint64_t)program->pool_top + value_bytes, quantum));
}

static pen_status assign_ranges(pen_graph *graph, planner *plan, pen_error *err) {
    uint32_t top_before = 0;
    pen_graph_find_last_readers(graph);
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_program *program = graph->program;
        PEN_FOR_OUTPUTS (slot, &at->node)
            if (is_planned(pen_facts_of(graph, *slot)))
                PEN_TRY(take(plan, pen_facts_of(graph, *slot), err));
        // An early step fills its buffers while other tiles still read the values of the step before.
        uint32_t top = pen_heap_top(&plan->heaps[PEN_IN_L1]), kept = PEN_MAX(top, top_before);
        at->buffer_bytes =
            kept ? room_beside(program, kept) : pen_device_buffer_bytes(program->device, program->pool_top);
        program->l1_bytes = PEN_MAX(program->l1_bytes, top);
        top_before = at->is_folded || at->is_hidden ? kept : top;
        PEN_FOR_TENSORS (slot, &at->node) {
            pen_facts *facts = pen_facts_of(graph, *slot);
            if (!is_planned(facts) || (facts->last_reader && facts->last_reader != at))
                continue;
            pen_heap_give_back(&plan->heaps[facts->scratch], facts->planned);
            facts->planned.bytes = 0;
        }
    }
    return PEN_OK;
}

static pen_status plan_with(pen_graph *graph, planner *plan, bool uses_l1, pen_error *err) {
    pen_program *program = graph->program;
    pen_device *device = program->device;
    pen_heap_give_back(&device->heap, program->arena);
    program->arena = (pen_range){0};
    plan->pool_top = program->pool_top = pen_heap_top(&device->pool);
    program->l1_bytes = 0;
    PEN_TRY(pen_heap_init(&plan->heaps[PEN_IN_DRAM], "DRAM", device->heap.banks, device->heap.bank_bytes, err));
    PEN_TRY(pen_heap_init(&plan->heaps[PEN_IN_L1], "L1", 1, uses_l1 ? device->pool.bank_bytes - program->pool_top : 0,
                          err));
    PEN_TRY(assign_ranges(graph, plan, err));
    PEN_TRY(pen_heap_take(&device->heap, plan->dram_top, &program->arena, err));
    const uint32_t starts[] = {[PEN_IN_DRAM] = program->arena.address, [PEN_IN_L1] = program->pool_top};
    PEN_FOR_INSTRUCTIONS (at, graph) {
        PEN_FOR_OUTPUTS (slot, &at->node) {
            const pen_facts *facts = pen_facts_of(graph, *slot);
            if (facts->is_sharded)
                pen_tensor_place_shards(*slot, starts[PEN_IN_L1] + facts->planned.address);
            else if (is_planned(facts))
                pen_tensor_place_at(*slot, facts->scratch, starts[facts->scratch] + facts->planned.address);
        }
        PEN_FOR_TENSORS (slot, &at->node)
            pen_tensor_refresh(*slot);
    }
    return PEN_OK;
}

pen_status pen_plan_memory(pen_graph *graph, bool uses_l1, pen_error *err) {
    planner plan = {0};
    pen_status status = plan_with(graph, &plan, uses_l1, err);
    pen_heap_destroy(&plan.heaps[PEN_IN_DRAM]);
    pen_heap_destroy(&plan.heaps[PEN_IN_L1]);
    return status;
}
