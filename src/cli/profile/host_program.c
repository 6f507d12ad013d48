// Profiling another process, whose library writes what it runs to a file that the environment names.
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/profile/profile.h"

static int start(char **command, bool quiet, pid_t *process) {
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    if (quiet)
        error = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (!error)
        error = posix_spawnp(process, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static pen_status run(char **command, bool quiet, pen_error *err) {
    pid_t process;
    int outcome, error = start(command, quiet, &process);
    if (error || TEMP_FAILURE_RETRY(waitpid(process, &outcome, 0)) < 0)
        return pen_fail(err, PEN_ERR_IO, "cannot run %s: %s", command[0], strerror(error ? error : errno));
    if (WIFSIGNALED(outcome))
        return pen_fail(err, PEN_ERR_IO, "%s was ended by a signal: %s", command[0], strsignal(WTERMSIG(outcome)));
    if (WEXITSTATUS(outcome))
        return pen_fail(err, PEN_ERR_IO, "%s failed with status %d", command[0], WEXITSTATUS(outcome));
    return PEN_OK;
}

// The file has no name but through this process, so it cannot be left behind.
pen_status profile_host_program(char **command, bool quiet, const char *variable, profile_reader *read, void *context,
                                pen_error *err) {
    FILE *steps = tmpfile();
    if (!steps)
        return pen_fail(err, PEN_ERR_IO, "cannot make a temporary file: %s", strerror(errno));
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fileno(steps));
    setenv(variable, path, true);
    pen_status status = run(command, quiet, err);
    if (status == PEN_OK)
        status = read(path, context, err);
    fclose(steps);
    return status;
}
