#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/chip_time.h"
#include "cli/run/run.h"

enum { DEFAULT_TOKENS = 512 };

pen_status run_prompt(run_state *run, const char *text, size_t bytes, pen_error *err) {
    pen_request request = run->request;
    request.text = text;
    request.bytes = bytes;
    return pen_generator_request(run->generator, &request, err);
}

// A terminal would obey control characters, so there they are shown as escapes, but for tabs and newlines.
static void print_text(const char *text, size_t bytes) {
    bool terminal = isatty(STDOUT_FILENO);
    for (const uint8_t *at = (const uint8_t *)text, *end = at + bytes; at < end; at++) {
        bool c0 = (*at < ' ' && *at != '\t' && *at != '\n') || *at == 0x7f, c1 = *at == 0xc2 && at[1] < 0xa0;
        if (terminal && (c0 || c1))
            printf("\\x%02x", c1 ? *++at : *at);
        else
            putchar(*at);
    }
}

pen_status run_end_reply(run_state *run, pen_error *err) {
    const char *rest = pen_generator_finish(run->generator);
    print_text(rest, strlen(rest));
    putchar('\n');
    return cli_flush(err);
}

static pen_status save_logits(run_state *run, pen_error *err) {
    if (!run->logits_file.file)
        return PEN_OK;
    size_t bytes = pen_model_describe(run->session.model)->vocabulary * sizeof *run->logits;
    if (!run->logits && !(run->logits = malloc(bytes)))
        return pen_fail_no_memory(err);
    PEN_TRY(pen_model_logits(run->session.model, run->logits, err));
    return cli_output_write(&run->logits_file, run->logits, bytes, err);
}

static pen_status print_next(run_state *run, pen_piece *piece, pen_error *err) {
    PEN_TRY(pen_generator_next(run->generator, &run->sampler, piece, err));
    PEN_TRY(save_logits(run, err));
    print_text(piece->text, piece->bytes);
    return cli_flush(err);
}

typedef struct {
    double host, chip;
} moment;

static pen_status note_time(const run_state *run, moment *now, pen_error *err) {
    *now = (moment){pen_seconds()};
    return run->chip_time ? cli_chip_seconds(run->session.device, &now->chip, err) : PEN_OK;
}

static void print_chip_time(const run_state *run, double prompt, double reply, uint32_t later_tokens) {
    const pen_chip_info *chip = pen_device_describe(run->session.device);
    fprintf(stderr, "%s on a %s at %u MHz: prompt in %.3g ms", run->chip_time, chip->board, chip->clock_mhz,
            prompt * 1e3);
    if (later_tokens)
        fprintf(stderr, "; reply at %.4g %s tokens/s", later_tokens / reply, run->chip_time);
    fputc('\n', stderr);
}

static uint32_t reply_limit(const run_state *run) {
    uint32_t models = pen_model_reply_limit(run->session.model, pen_generator_length(run->generator));
    return run->limit ? run->limit : models != UINT32_MAX ? models : DEFAULT_TOKENS;
}

pen_status run_reply(run_state *run, pen_error *err) {
    static const char *const endings[] = {[PEN_GOES_ON] = ", ended by the limit of -n",
                                          [PEN_END_OF_REPLY] = "",
                                          [PEN_END_OF_CONTEXT] = ", ended by a full context"};
    uint32_t limit = reply_limit(run);
    pen_piece piece;
    moment start, first, last;
    PEN_TRY(note_time(run, &start, err));
    PEN_TRY(print_next(run, &piece, err));
    PEN_TRY(note_time(run, &first, err));
    size_t prompt_tokens = piece.fed;
    uint32_t count = 1;
    for (; !piece.end && count < limit; count++)
        PEN_TRY(print_next(run, &piece, err));
    PEN_TRY(note_time(run, &last, err));
    PEN_TRY(run_end_reply(run, err));

    fprintf(stderr, "prompt: %zu tokens in %.2f s; reply: %u tokens", prompt_tokens, first.host - start.host, count);
    if (count > 1)
        fprintf(stderr, " at %.3g tokens/s", (count - 1) / (last.host - first.host));
    fprintf(stderr, "%s\n", endings[piece.end]);
    if (run->chip_time)
        print_chip_time(run, first.chip - start.chip, last.chip - first.chip, count - 1);
    return PEN_OK;
}
