// penrose cc
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "cli/cc_tools.h"
#include "penrose/kernel.h"

// One compile for each core, and one of the library's builtins.c. Vector functions are compiled and linked apart, as if
// a core had floats, and then translated to routines for the SFPU. The link of the kernel comes last.
enum { BUILTINS = PEN_RISC_COUNT, COMPILES, VECTORS = COMPILES, VECTOR_LINK, ROUTINES, LINK, JOBS };
enum { OPTION_ONLY = CLI_LONG_OPTION, OPTION_DELAY };

// Far above clang's own. A report can name the kernel's line for a wait in the library only if that was inlined.
enum { INLINE_THRESHOLD = 2000 };

typedef struct {
    const char *source, *output;
    cc_command flags;
    char library[PATH_MAX]; // the folder that holds device/lib and hw
    bool checks_stack;      // as the kernel runs: see device/lib/stack.h
    cc_job jobs[JOBS];
} build;

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "Where the kernel goes (default: the source's name with .elf, in this folder)"},
    {NULL, 'I', "FOLDER", 0, "Look for headers there too"},
    {NULL, 'D', "NAME[=VALUE]", 0, "Define a macro"},
    {NULL, 'W', "WARNING", 0, "Pass a warning option to clang, as -Werror"},
    {NULL, 'O', "LEVEL", 0, "Optimise at this level: 1, 2, 3, s or z (default: 2)"},
    {"delay", OPTION_DELAY, "THREAD=CYCLES", 0, "Slow the unpack, math or pack thread at each page or half of Dest"},
    {"only", OPTION_ONLY, "THREAD", 0, "Let only that thread do its work, to time it. The results are meaningless"},
    {0},
};

// The pen_risc of the thread that the first `length` characters name.
static int parse_thread(struct argp_state *state, const char *text, size_t length) {
    static const char *const names[] = {"unpack", "math", "pack"};
    for (size_t i = 0; i < PEN_COUNT(names); i++)
        if (length == strlen(names[i]) && strncmp(text, names[i], length) == 0)
            return PEN_TRISC0 + (int)i;
    argp_error(state, "a thread is unpack, math or pack, not \"%.*s\"", (int)length, text);
    return 0;
}

static void parse_delay(struct argp_state *state, const char *text, cc_command *flags) {
    size_t length = strcspn(text, "=");
    int risc = parse_thread(state, text, length);
    uint32_t cycles = cli_parse_count(state, "--delay THREAD=", text + length + !!text[length], 0, UINT32_MAX);
    cc_add(flags, "-DPEN_DELAY_%d=%uu", risc, cycles);
}

static error_t parse(int key, char *arg, struct argp_state *state) {
    build *b = state->input;
    switch (key) {
    case 'o': b->output = arg; return 0;
    case 'I':
    case 'D':
    case 'W':
    case 'O':
        if (!*arg)
            argp_error(state, "-%c needs a value", key);
        cc_add(&b->flags, "-%c%s", key, arg);
        return 0;
    case OPTION_DELAY: parse_delay(state, arg, &b->flags); return 0;
    case OPTION_ONLY: cc_add(&b->flags, "-DPEN_ONLY=%d", parse_thread(state, arg, strlen(arg))); return 0;
    default: return cli_parse_one_file(key, arg, state, &b->source);
    }
}

static const struct argp parser = {
    options, parse, "KERNEL.c",
    "Builds a kernel's reader, compute and writer functions into one ELF file, for pen_kernel_open.\v"
    "PENROSE_DEVICE_CC and PENROSE_DEVICE_LD name other programs than clang and ld.lld."};

// In a build folder, `device` is a link into the checkout.
static pen_status find_library(build *b, pen_error *err) {
    if (cli_find_installed("include/penrose/device/lib/../..", b->library, err) != PEN_OK)
        return pen_fail(err, PEN_ERR_IO,
                        "the kernel library is not in include/penrose/device/lib under `penrose --prefix`");
    return PEN_OK;
}

static const char *tool(const char *variable, const char *usual) {
    const char *name = getenv(variable);
    return name && *name ? name : usual;
}

static cc_command clang_command(const build *b) {
    cc_command command = {.incomplete = b->flags.incomplete};
    cc_add(&command, "%s", tool("PENROSE_DEVICE_CC", "clang"));
    cc_add(&command, "@%s/device/lib/compile_flags.txt", b->library);
    cc_add(&command, "-ffile-prefix-map=%s/=", b->library);
    cc_add(&command, "-f%scolor-diagnostics", isatty(STDERR_FILENO) ? "" : "no-");
    cc_add(&command, "-fstack-size-section");
    cc_add(&command, "-c");
    return command;
}

static void add_each(cc_command *command, const char *const *words) {
    for (; *words; words++)
        cc_add(command, "%s", *words);
}

#define ADD_EACH(command, ...) add_each(command, (const char *const[]){__VA_ARGS__, NULL})

static pen_status start_compile(build *b, int job, pen_error *err) {
    cc_command command = clang_command(b);
    cc_add(&command, "-xc");
    if (job == BUILTINS) {
        cc_add(&command, "%s/device/lib/builtins.c", b->library);
        return cc_start(&b->jobs[job], &command, err);
    }
    ADD_EACH(&command, "-g", "-DPEN_ALL_FORMATS=1", "-Werror=implicit-function-declaration", "-Werror=vla",
             "-Werror=alloca", "-Wno-missing-field-initializers", "-Wno-unused-parameter", "-mllvm");
    cc_add(&command, "-inline-threshold=%d", INLINE_THRESHOLD);
    cc_add(&command, "-DPEN_RISC=%d", job == VECTORS ? PEN_TRISC1 : job);
    for (size_t i = 0; i < b->flags.words.count; i++)
        cc_add(&command, "%s", b->flags.words.items[i]);
    if (job == VECTORS)
        ADD_EACH(&command, "-DPEN_VECTOR_BUILD", "-march=rv32imf", "-msmall-data-limit=0", "-O2", "-ffp-contract=fast",
                 "-fno-math-errno", "-fno-optimize-sibling-calls", "-fno-unroll-loops", "-Xclang",
                 "-cl-single-precision-constant", "-w");
    else if (b->checks_stack)
        ADD_EACH(&command, "-DPEN_CHECKS_STACK", "-finstrument-functions-after-inlining", "-w");
    cc_add(&command, "-I%s", b->library);
    cc_add(&command, "%s%s", strchr("-@", *b->source) ? "./" : "", b->source);
    return cc_start(&b->jobs[job], &command, err);
}

static pen_status finish(build *b, int job, const char *verb, pen_error *err) {
    PEN_TRY(cc_finish(&b->jobs[job], err));
    if (b->jobs[job].succeeded)
        return PEN_OK;
    const char *said = b->jobs[job].said.bytes, *hint = "";
    fputs(said, stderr);
    if (strstr(said, "duplicate symbol"))
        hint = ": the file is compiled for each core, so its functions and constants must be static";
    else if (strstr(said, "-Wvla") || strstr(said, "-Walloca"))
        hint = ": an array needs a constant size, so that the stack cannot overflow";
    return pen_fail(err, PEN_ERR_FORMAT, "%s did not %s%s", b->source, verb, hint);
}

// Most messages are the same for every core. After a failure, those of the first core that failed are enough.
static pen_status compile(build *b, pen_error *err) {
    for (int job = 0; job < COMPILES; job++)
        PEN_TRY(start_compile(b, job, err));
    for (int job = 0; job < COMPILES; job++)
        PEN_TRY(finish(b, job, "compile", err));
    for (int job = 0; job < COMPILES; job++) {
        int first = 0;
        while (strcmp(b->jobs[first].said.bytes, b->jobs[job].said.bytes) != 0)
            first++;
        if (first == job)
            fputs(b->jobs[job].said.bytes, stderr);
    }
    return PEN_OK;
}

// Symbols that are missing are left to the library, which can name the line that needs each.
static cc_command linker_command(const build *b) {
    cc_command command = {0};
    cc_add(&command, "%s", tool("PENROSE_DEVICE_LD", "ld.lld"));
    cc_add(&command, "@%s/device/lib/link_flags.txt", b->library);
    cc_add(&command, "--script=%s/device/lib/kernel.ld", b->library);
    cc_add(&command, "--unresolved-symbols=ignore-all");
    return command;
}

static pen_status translate_vectors(build *b, const cli_text *object, FILE *assembly, pen_error *err) {
    PEN_TRY(start_compile(b, VECTORS, err));
    PEN_TRY(finish(b, VECTORS, "compile", err));
    cc_command command = linker_command(b);
    ADD_EACH(&command, "--no-gc-sections", b->jobs[VECTORS].product.path);
    PEN_TRY(cc_start(&b->jobs[VECTOR_LINK], &command, err));
    PEN_TRY(finish(b, VECTOR_LINK, "link", err));
    cli_text linked;
    PEN_TRY(cli_read_text(b->jobs[VECTOR_LINK].product.path, &linked, err));
    pen_status status =
        pen_vector_translate(b->source, object->bytes, object->count, linked.bytes, linked.count, assembly, err);
    free(linked.bytes);
    PEN_TRY(status);
    if (fflush(assembly) != 0)
        return pen_fail(err, PEN_ERR_IO, "cannot write a temporary file: %s", strerror(errno));
    command = clang_command(b);
    ADD_EACH(&command, "-g0", "-Qunused-arguments", "-xassembler");
    cc_add(&command, "/proc/%d/fd/%d", getpid(), fileno(assembly));
    PEN_TRY(cc_start(&b->jobs[ROUTINES], &command, err));
    return finish(b, ROUTINES, "assemble", err);
}

static pen_status make_routines(build *b, pen_error *err) {
    static const char prefix[] = "pen_routine_";
    cli_text object;
    PEN_TRY(cli_read_text(b->jobs[PEN_TRISC1].product.path, &object, err));
    pen_status status = PEN_OK;
    if (memmem(object.bytes, object.count, prefix, strlen(prefix))) {
        FILE *assembly = tmpfile();
        status = assembly ? translate_vectors(b, &object, assembly, err)
                          : pen_fail(err, PEN_ERR_IO, "cannot make a temporary file: %s", strerror(errno));
        if (assembly)
            fclose(assembly);
    }
    free(object.bytes);
    return status;
}

static pen_status link_cores(build *b, pen_error *err) {
    cc_command command = linker_command(b);
    for (int job = 0; job < PEN_RISC_COUNT; job++)
        cc_add(&command, "%s", b->jobs[job].product.path);
    if (b->jobs[ROUTINES].succeeded)
        cc_add(&command, "%s", b->jobs[ROUTINES].product.path);
    cc_add(&command, "%s", b->jobs[BUILTINS].product.path);
    PEN_TRY(cc_start(&b->jobs[LINK], &command, err));
    PEN_TRY(finish(b, LINK, "link", err));
    fputs(b->jobs[LINK].said.bytes, stderr);
    return PEN_OK;
}

static pen_status save(const build *b, pen_error *err) {
    cli_text elf;
    PEN_TRY(cli_read_text(b->jobs[LINK].product.path, &elf, err));
    cli_output output = {0};
    pen_status status = pen_kernel_check(b->source, elf.bytes, elf.count, err);
    if (status == PEN_OK)
        status = cli_output_open(b->output, &output, err);
    if (status == PEN_OK)
        status = cli_output_write(&output, elf.bytes, elf.count, err);
    free(elf.bytes);
    return cli_output_close(&output, status, err);
}

static void free_jobs(build *b) {
    for (int job = 0; job < JOBS; job++)
        cc_job_free(&b->jobs[job]);
    memset(b->jobs, 0, sizeof b->jobs);
}

static pen_status build_kernel(build *b, pen_error *err) {
    PEN_TRY(compile(b, err));
    PEN_TRY(make_routines(b, err));
    PEN_TRY(link_cores(b, err));
    pen_status status = save(b, err);
    if (status != PEN_ERR_UNSUPPORTED || b->checks_stack)
        return status;
    free_jobs(b);
    b->checks_stack = true;
    return build_kernel(b, err);
}

static pen_status run(build *b, pen_error *err) {
    struct stat source;
    if (stat(b->source, &source) != 0)
        return pen_fail(err, PEN_ERR_IO, "cannot read %s: %s", b->source, strerror(errno));
    if (!S_ISREG(source.st_mode))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s is not a regular file", b->source);
    PEN_TRY(cli_protect_input(b->source, err));
    char output[PATH_MAX];
    const char *suffix = realpath(b->output, output) ? strrchr(output, '.') : NULL;
    if (suffix && (strcmp(suffix, ".c") == 0 || strcmp(suffix, ".h") == 0)) // the kernel may include it
        return pen_fail(err, PEN_ERR_ARGUMENT, "the output would overwrite %s, which is source code", b->output);
    PEN_TRY(find_library(b, err));
    return build_kernel(b, err);
}

pen_status cli_cc(int argc, char **argv, pen_error *err) {
    build b = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &b);
    char usual_output[PATH_MAX];
    if (!b.output) {
        const char *slash = strrchr(b.source, '/'), *name = slash ? slash + 1 : b.source, *dot = strrchr(name, '.');
        snprintf(usual_output, sizeof usual_output, "%.*s.elf", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
        b.output = usual_output;
    }
    pen_status status = run(&b, err);
    free_jobs(&b);
    cc_command_free(&b.flags);
    return status;
}
