// Completions for bash, zsh and fish. Each offers the commands of a group, a command's options, and otherwise files.
#include <string.h>

#include "cli/manual/manual.h"

// Inside single quotes, with a backslash before each of the `special` characters.
static void put_quoted(const char *text, const char *special) {
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

// Each script matches the words before the cursor. A group's pattern is exact, and a command's is a prefix.

static void bash_group(const char *path, const cli_entry *entries, size_t count) {
    printf("    '%s ') words='", path);
    for (size_t i = 0; i < count; i++)
        printf(" %s", entries[i].name);
    puts("' ;;");
}

static void bash_command(const char *path, const char *operands, const char *doc) {
    (void)operands, (void)doc;
    printf("    '%s '*) [[ $2 == -* ]] && words='", path);
}

static void bash_option(const char *path, const struct argp_option *option) {
    (void)path;
    if (option->name)
        printf(" --%s", option->name);
    else
        printf(" -%c", manual_letter(option));
}

const manual_writer manual_bash = {
    .kind = "bash",
    .opening = "_penrose() {\n"
               "    local IFS=' ' words= before=(penrose \"${COMP_WORDS[@]:1:COMP_CWORD-1}\")\n"
               "    case \"${before[*]} \" in\n",
    .closing = "    esac\n"
               "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
               "}\n"
               "complete -o default -F _penrose penrose\n",
    .group = bash_group,
    .command = bash_command,
    .option = bash_option,
    .after_options = "' ;;\n",
};

static void zsh_group(const char *path, const cli_entry *entries, size_t count) {
    printf("'%s ')\n    local -a entries=(\n", path);
    for (size_t i = 0; i < count; i++) {
        printf("        '%s:", entries[i].name);
        put_quoted(entries[i].summary, "\\");
        puts("'");
    }
    puts("    )\n    _describe command entries ;;");
}

static void zsh_command(const char *path, const char *operands, const char *doc) {
    (void)operands, (void)doc;
    printf("'%s '*)\n    _arguments", path);
}

static void zsh_spelling(const char *dashes, const char *name, const char *joint, const struct argp_option *option) {
    printf(" \\\n        '*%s%s%s[", dashes, name, option->arg ? joint : "");
    put_quoted(option->doc, "\\[]:");
    printf("]%s'", option->arg ? ":value:_files" : "");
}

static void zsh_option(const char *path, const struct argp_option *option) {
    (void)path;
    if (manual_letter(option))
        zsh_spelling("-", (char[]){manual_letter(option), '\0'}, "+", option);
    if (option->name)
        zsh_spelling("--", option->name, "=", option);
}

const manual_writer manual_zsh = {
    .kind = "zsh",
    .opening = "#compdef penrose\n"
               "local -a before=(penrose ${words[2,CURRENT-1]})\n"
               "case \"$before \" in\n",
    .closing = "esac\n",
    .group = zsh_group,
    .command = zsh_command,
    .option = zsh_option,
    .after_options = " '*:file:_files' ;;\n",
};

static void fish_description(const char *text) {
    fputs(" -d '", stdout);
    put_quoted(text, "\\");
    puts("'");
}

static void fish_group(const char *path, const cli_entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        printf("complete -c penrose -n '__penrose_after \"%s \"' -f -a '%s'", path, entries[i].name);
        fish_description(entries[i].summary);
    }
}

static void fish_command(const char *path, const char *operands, const char *doc) {
    (void)doc;
    if (!operands)
        printf("complete -c penrose -n '__penrose_after \"%s *\"' -f\n", path);
}

static void fish_option(const char *path, const struct argp_option *option) {
    printf("complete -c penrose -n '__penrose_after \"%s *\"'%s", path, option->arg ? " -rF" : "");
    if (manual_letter(option))
        printf(" -s %c", manual_letter(option));
    if (option->name)
        printf(" -l %s", option->name);
    fish_description(option->doc);
}

const manual_writer manual_fish = {
    .kind = "fish",
    .opening = "function __penrose_after\n"
               "    set -l before (commandline -opc)\n"
               "    set before[1] penrose\n"
               "    string match -q -- $argv[1] \"$before \"\n"
               "end\n",
    .closing = "",
    .group = fish_group,
    .command = fish_command,
    .option = fish_option,
    .after_options = "",
};
