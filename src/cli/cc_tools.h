// Running the compiler and the linker for `penrose cc`. A tool's messages and product go to files that have no name,
// so that nothing is left behind however the command ends.
#ifndef PEN_CLI_CC_TOOLS_H
#define PEN_CLI_CC_TOOLS_H

#include <sys/types.h>

#include "base/array.h"
#include "cli/files.h"

typedef struct {
    PEN_ARRAY(char *) words; // which the list owns
    bool incomplete;         // the host had no memory for one
} cc_command;

void cc_add(cc_command *command, const char *format, ...) __attribute__((format(printf, 2, 3)));
void cc_command_free(cc_command *command);

typedef struct {
    int fd;
    char path[32]; // by which this process and its children can open it
} cc_file;

typedef struct {
    pid_t process; // 0 when none is running
    cc_file product, messages;
    bool succeeded;
    cli_text said;
} cc_job;

// Starts `command`, with "-o" and the job's product added, and frees it. `job` starts zeroed.
pen_status cc_start(cc_job *job, cc_command *command, pen_error *err);

// Waits for the tool, and fills in `succeeded` and `said`.
pen_status cc_finish(cc_job *job, pen_error *err);

void cc_job_free(cc_job *job);

#endif
