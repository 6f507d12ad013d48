#include "cli/cc_tools.h"

#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void cc_add(cc_command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *word;
    if (PEN_ARRAY_GROW(&command->words) && vasprintf(&word, format, arguments) >= 0)
        command->words.items[command->words.count++] = word;
    else
        command->incomplete = true;
    va_end(arguments);
}

void cc_command_free(cc_command *command) {
    while (command->words.count)
        free(command->words.items[--command->words.count]);
    free(command->words.items);
    *command = (cc_command){0};
}

static pen_status create(cc_file *file, pen_error *err) {
    file->fd = memfd_create("penrose-cc", 0);
    if (file->fd < 0)
        return pen_fail(err, PEN_ERR_IO, "cannot make a temporary file: %s", strerror(errno));
    snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->fd);
    return PEN_OK;
}

// The product is the tool's standard output: given a name, it would write beside that and then rename.
static pen_status spawn(cc_job *job, cc_command *command, pen_error *err) {
    PEN_TRY(create(&job->product, err));
    PEN_TRY(create(&job->messages, err));
    cc_add(command, "-o");
    cc_add(command, "-");
    posix_spawn_file_actions_t actions;
    if (command->incomplete || !PEN_ARRAY_GROW(&command->words) || posix_spawn_file_actions_init(&actions) != 0)
        return pen_fail_no_memory(err);
    char **words = command->words.items;
    words[command->words.count] = NULL;
    int error = posix_spawn_file_actions_adddup2(&actions, job->product.fd, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, job->messages.fd, STDERR_FILENO);
    if (!error)
        error = posix_spawnp(&job->process, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (!error)
        return PEN_OK;
    job->process = 0;
    return pen_fail(err, PEN_ERR_IO, "cannot run %s: %s (kernels need clang and lld)", words[0], strerror(error));
}

pen_status cc_start(cc_job *job, cc_command *command, pen_error *err) {
    pen_status status = spawn(job, command, err);
    cc_command_free(command);
    return status;
}

static void await(cc_job *job) {
    int outcome;
    job->succeeded = TEMP_FAILURE_RETRY(waitpid(job->process, &outcome, 0)) > 0 && outcome == 0;
    job->process = 0;
}

pen_status cc_finish(cc_job *job, pen_error *err) {
    await(job);
    return cli_read_text(job->messages.path, &job->said, err);
}

void cc_job_free(cc_job *job) {
    if (job->process)
        await(job);
    if (*job->product.path)
        close(job->product.fd);
    if (*job->messages.path)
        close(job->messages.fd);
    free(job->said.bytes);
}
