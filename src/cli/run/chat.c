// The chat on a terminal: its turns and commands.
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/run/run.h"

static volatile sig_atomic_t interrupted;
static struct sigaction usual_action;

static void note_interrupt(int number) {
    interrupted = 1;
    sigaction(number, &usual_action, NULL);
}

// Ctrl-C ends the reply; a second one, or one at the prompt, ends the program.
static pen_status reply_until_interrupted(run_state *run, pen_error *err) {
    interrupted = 0;
    pen_device_set_cancel(run->session.device, &interrupted);
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt, .sa_flags = SA_RESTART}, &usual_action);
    pen_status status = run_reply(run, err);
    sigaction(SIGINT, &usual_action, NULL);
    if (status != PEN_ERR_CANCELLED)
        return status;
    return run_end_reply(run, err);
}

typedef enum { HELP, NEW, EXIT, NO_COMMAND } command;

static command find_command(const char *text, size_t bytes) {
    static const char *const names[] = {[HELP] = "/help", [NEW] = "/new", [EXIT] = "/exit"};
    while (bytes && text[bytes - 1] == ' ')
        bytes--;
    command found = 0;
    while (found < NO_COMMAND && (strlen(names[found]) != bytes || memcmp(text, names[found], bytes) != 0))
        found++;
    return found;
}

bool run_is_command(const char *text, size_t bytes) {
    return find_command(text, bytes) != NO_COMMAND;
}

static pen_status take_turn(run_state *run, const char *turn, pen_error *err) {
    if (!turn[strspn(turn, " \t\n")])
        return PEN_OK;
    if (*turn == '/' && turn[1] && !turn[1 + strspn(turn + 1, "abcdefghijklmnopqrstuvwxyz")]) {
        fprintf(stderr, "There is no command %s; /help lists them. To say it to the model, start with a space.\n",
                turn);
        return PEN_OK;
    }
    if (run_prompt(run, turn, strlen(turn), err) == PEN_OK)
        return reply_until_interrupted(run, err);
    fprintf(stderr, "penrose: %s%s\n", err->message, err->status == PEN_ERR_RANGE ? "; /new starts over" : "");
    return PEN_OK;
}

static pen_status take_turns(run_state *run, pen_error *err) {
    fputs("Ctrl-C cuts a reply short, /help lists the commands, and /exit or Ctrl-D ends the chat.\n", stderr);
    pen_status status = PEN_OK;
    command asked = NO_COMMAND;
    for (char *turn; status == PEN_OK && asked != EXIT && (turn = run_editor_read()); free(turn)) {
        switch (asked = find_command(turn, strlen(turn))) {
        case HELP:
            fputs("/help   Shows this\n"
                  "/new    Starts a new conversation\n"
                  "/exit   Ends the chat, as does Ctrl-D\n"
                  "Enter sends a turn, and a pasted text of several lines is one turn. Ctrl-C cuts a reply short.\n",
                  stderr);
            break;
        case NEW:
            pen_generator_reset(run->generator);
            fputs("A new conversation begins.\n", stderr);
            break;
        case EXIT: break;
        case NO_COMMAND: status = take_turn(run, turn, err);
        }
    }
    return status;
}

pen_status run_chat(run_state *run, pen_error *err) {
    pen_status status = run_editor_open(err);
    if (status == PEN_OK)
        status = take_turns(run, err);
    run_editor_close();
    return status;
}
