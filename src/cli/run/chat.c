// The chat on a terminal, with line editing and a history that lasts as long as the chat.
#include <editline/readline.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/run/run.h"

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number) {
    (void)number;
    interrupted = 1;
}

// Ctrl-C ends the reply; a second one, or one at the prompt, ends the program.
static pen_status reply_until_interrupted(run_state *run, pen_error *err) {
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART}, before;
    interrupted = 0;
    pen_device_set_cancel(run->session.device, &interrupted);
    sigaction(SIGINT, &action, &before);
    pen_status status = run_reply(run, err);
    sigaction(SIGINT, &before, NULL);
    if (status != PEN_ERR_CANCELLED)
        return status;
    putchar('\n');
    return PEN_OK;
}

static pen_status take_turn(run_state *run, const char *line, pen_error *err) {
    if (!line[strspn(line, " \t")])
        return PEN_OK;
    add_history(line);
    if (strcmp(line, "/new") == 0) {
        pen_generator_reset(run->generator);
        fputs("A new conversation begins.\n", stderr);
        return PEN_OK;
    }
    if (pen_generator_prompt(run->generator, line, strlen(line), err) == PEN_OK)
        return reply_until_interrupted(run, err);
    fprintf(stderr, "penrose: %s%s\n", err->message, err->status == PEN_ERR_RANGE ? "; /new starts over" : "");
    return PEN_OK;
}

pen_status run_chat(run_state *run, pen_error *err) {
    // The tokenizer takes UTF-8, and in the C locale the line editor would drop all but ASCII.
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
    rl_outstream = stderr;
    rl_inhibit_completion = 1;
    fputs("Ctrl-C cuts a reply short, /new starts over, and Ctrl-D ends the chat.\n", stderr);
    pen_status status = PEN_OK;
    for (char *line; status == PEN_OK && (line = readline("> ")); free(line))
        status = take_turn(run, line, err);
    fputc('\n', stderr);
    return status;
}
