#include <stdlib.h>

#include "base/clock.h"
#include "cli/run/run.h"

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
    fwrite(piece->text, 1, piece->bytes, stdout);
    return cli_flush(err);
}

pen_status run_reply(run_state *run, pen_error *err) {
    static const char *const endings[] = {[PEN_GOES_ON] = ", ended by the limit of -n",
                                          [PEN_END_OF_REPLY] = "",
                                          [PEN_END_OF_CONTEXT] = ", ended by a full context"};
    pen_piece piece;
    double start = pen_seconds();
    PEN_TRY(print_next(run, &piece, err));
    double first = pen_seconds();
    size_t prompt_tokens = piece.fed;
    uint32_t count = 1;
    for (; !piece.end && count < run->limit; count++)
        PEN_TRY(print_next(run, &piece, err));
    double last = pen_seconds();
    puts(pen_generator_finish(run->generator));
    PEN_TRY(cli_flush(err));

    fprintf(stderr, "prompt: %zu tokens in %.2f s; reply: %u tokens", prompt_tokens, first - start, count);
    if (count > 1)
        fprintf(stderr, " at %.3g tokens/s", (count - 1) / (last - first));
    fprintf(stderr, "%s\n", endings[piece.end]);
    return PEN_OK;
}
