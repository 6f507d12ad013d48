// The line editor, for which a pasted text of several lines is one turn.
//
// A terminal in bracketed paste mode marks a paste, which then waits for Enter. On any other, a line break with more
// input right behind it was not typed by hand.
#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "base/arith.h"
#include "base/error.h"
#include "cli/run/run.h"

enum { PASTE_GAP_MS = 20, BRACKET_WAIT_MS = 5000, HISTORY_TURNS = 1000, END_OF_INPUT = 4 };

static const char mark_pastes[] = "\033[?2004h", unmark_pastes[] = "\033[?2004l";
static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};

// There is one terminal, and a signal handler must reach it.
static struct {
    EditLine *line;
    History *history;
    FILE *screen;
    int marking_fd; // the terminal while it marks pastes, else 0
    struct sigaction before[PEN_COUNT(fatal_signals)];
} editor;

// Keys

static bool input_follows(int milliseconds) {
    struct pollfd input = {STDIN_FILENO, POLLIN};
    return poll(&input, 1, milliseconds) > 0;
}

static bool is_line_break(wint_t key) {
    return key == '\r' || key == '\n';
}

static unsigned char paste(EditLine *line, wint_t key) {
    static const wchar_t end[] = L"\033[201~";
    const size_t end_length = PEN_COUNT(end) - 1;
    wint_t half_break = 0; // CR and LF together, in either order, are one break
    for (wchar_t next; input_follows(BRACKET_WAIT_MS) && el_wgetc(line, &next) == 1;) {
        key = (wint_t)next;
        bool second_half = half_break && is_line_break(key) && key != half_break;
        half_break = is_line_break(key) && !second_half ? key : 0;
        if (!second_half)
            el_winsertstr(line, (wchar_t[]){half_break ? L'\n' : next, 0});
        const LineInfoW *text = el_wline(line);
        if ((size_t)(text->cursor - text->buffer) >= end_length &&
            wmemcmp(text->cursor - end_length, end, end_length) == 0) {
            el_wdeletestr(line, (int)end_length);
            break;
        }
    }
    return CC_REFRESH;
}

// Whether the line break `key` has more of a paste behind it.
static bool paste_goes_on(EditLine *line, wint_t key) {
    for (wchar_t next; input_follows(PASTE_GAP_MS) && el_wgetc(line, &next) == 1; key = 0) {
        if (!key || !is_line_break((wint_t)next) || (wint_t)next == key) {
            el_wpush(line, (wchar_t[]){next, 0});
            return next != END_OF_INPUT;
        }
    }
    return false;
}

static unsigned char enter(EditLine *line, wint_t key) {
    const LineInfo *text = el_line(line);
    bool ends = run_is_command(text->buffer, (size_t)(text->lastchar - text->buffer)) || !paste_goes_on(line, key);
    if (ends)
        el_cursor(line, (int)(text->lastchar - text->cursor));
    el_winsertstr(line, L"\n");
    return ends ? CC_NEWLINE : CC_REFRESH;
}

static char *prompt(EditLine *line) {
    (void)line;
    return "> ";
}

// The terminal

static void stop_marking(void) {
    if (editor.marking_fd && write(editor.marking_fd, unmark_pastes, strlen(unmark_pastes)) >= 0)
        editor.marking_fd = 0;
}

static void restore_signals(void) {
    for (size_t i = 0; i < PEN_COUNT(fatal_signals); i++)
        sigaction(fatal_signals[i], &editor.before[i], NULL);
}

static void leave_on_signal(int number) {
    stop_marking();
    restore_signals();
    raise(number);
}

static void start_marking(void) {
    const char *terminal = getenv("TERM");
    bool capable = terminal && strcmp(terminal, "dumb") != 0;
    for (size_t i = 0; i < PEN_COUNT(fatal_signals); i++) {
        sigaction(fatal_signals[i], NULL, &editor.before[i]);
        if (editor.before[i].sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = leave_on_signal}, NULL);
    }
    if (capable && write(fileno(editor.screen), mark_pastes, strlen(mark_pastes)) >= 0)
        editor.marking_fd = fileno(editor.screen);
}

pen_status run_editor_open(pen_error *err) {
    // The tokenizer takes UTF-8, and in the C locale the line editor would drop all but ASCII.
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
    const char *terminal = isatty(STDERR_FILENO) ? NULL : ttyname(STDIN_FILENO);
    if (!terminal || !(editor.screen = fopen(terminal, "we")))
        editor.screen = stderr;
    start_marking();
    EditLine *line = editor.line = el_init("penrose", stdin, editor.screen, stderr);
    if (!line || !(editor.history = history_init()))
        return pen_fail_no_memory(err);
    history(editor.history, &(HistEvent){0}, H_SETSIZE, HISTORY_TURNS);
    el_set(line, EL_HIST, history, editor.history);
    el_set(line, EL_PROMPT, prompt);
    el_set(line, EL_EDITOR, "emacs");
    el_set(line, EL_SIGNAL, 1);
    el_set(line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_source(line, NULL);
    el_wset(line, EL_ADDFN, L"paste", L"Insert a bracketed paste", paste);
    el_wset(line, EL_ADDFN, L"enter", L"End the turn, unless this is a paste", enter);
    el_set(line, EL_BIND, "\\e[200~", "paste", NULL);
    el_set(line, EL_BIND, "^J", "enter", NULL);
    el_set(line, EL_BIND, "^M", "enter", NULL);
    el_set(line, EL_BIND, "^I", "ed-insert", NULL);
    return PEN_OK;
}

char *run_editor_read(void) {
    int count;
    const char *typed;
    el_set(editor.line, EL_PREP_TERM, 1); // before the prompt shows, so that the terminal changes no key after it
    do
        typed = el_gets(editor.line, &count);
    while (count < 0 && errno == EINTR); // after Ctrl-Z, or a change of the window's size
    fputc('\n', editor.screen);
    fflush(editor.screen);
    if (!typed || count <= 0)
        return NULL;
    char *turn = strndup(typed, (size_t)count - 1); // less the break that ended it
    if (turn && *turn)
        history(editor.history, &(HistEvent){0}, H_ENTER, turn);
    return turn;
}

void run_editor_close(void) {
    if (editor.line)
        el_end(editor.line);
    if (editor.history)
        history_end(editor.history);
    stop_marking();
    restore_signals();
    if (editor.screen != stderr)
        fclose(editor.screen);
}
