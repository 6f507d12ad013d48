#include "tests/support/marks.h"

#include "base/arith.h"

typedef struct {
    char name[32];
    uint64_t order;
    uint32_t value;
} mark;

static mark kept[PEN_COUNT(((marks *)0)->values)];
static size_t kept_count;
static char text[1 << 18];

pen_program *program_of(const pen_image *image, pen_launch launch) {
    pen_program *program;
    EXPECT_OK(pen_kernel_load(test_device, image->name, image->start, image->end - image->start, &launch.kernel, &err));
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_program_add(program, &launch, &err));
    pen_kernel_free(launch.kernel);
    return program;
}

static void keep(const pen_event *event, void *file) {
    pen_event_print(event, file);
    if (event->kind != PEN_EVENT_MARK)
        return;
    assert_true(kept_count < PEN_COUNT(kept));
    uint64_t core = event->tile.y << 16 | event->tile.x << 8 | event->core;
    kept[kept_count] = (mark){.order = core << 32 | kept_count, .value = event->value};
    snprintf(kept[kept_count++].name, sizeof kept->name, "%s", event->text);
}

static int compare_marks(const void *left, const void *right) {
    const mark *a = left, *b = right;
    return (a->order > b->order) - (a->order < b->order);
}

pen_status run_listening(pen_program *program, pen_error *err) {
    kept_count = 0;
    *text = '\0';
    FILE *file = fmemopen(text, sizeof text - 1, "w");
    assert_non_null(file);
    pen_device_set_listener(test_device, keep, file);
    pen_status status = pen_program_run(program, NULL, 0, err);
    pen_device_set_listener(test_device, NULL, NULL);
    fclose(file);
    pen_program_free(program);
    qsort(kept, kept_count, sizeof *kept, compare_marks);
    return status;
}

const char *heard_text(void) {
    return text;
}

const marks *heard_marks(const char *name) {
    static marks found;
    found.count = 0;
    for (size_t i = 0; i < kept_count; i++)
        if (strcmp(kept[i].name, name) == 0)
            found.values[found.count++] = kept[i].value;
    witness_bytes(found.values, found.count * sizeof *found.values);
    return &found;
}
