// A template's tokens, and its syntax tree.
#ifndef PEN_MODEL_JINJA_SYNTAX_H
#define PEN_MODEL_JINJA_SYNTAX_H

#include "model/jinja/value.h"

typedef enum {
    TOKEN_END,
    TOKEN_TEXT,    // outside the tags
    TOKEN_LITERAL, // a string or a number
    TOKEN_NAME,
    TOKEN_SYMBOL, // an operator, a bracket, or a tag's delimiter
} token_kind;

typedef struct token {
    token_kind kind;
    uint32_t line;
    value value; // for all but a number, a string
    const struct token *next;
} token;

// The last token is TOKEN_END. White space is already trimmed as the tags ask, and comments are gone.
const token *jinja_tokenize(jinja *vm, string source);

// The comments give each kind's members of `node`. A *chain* is nodes linked by `next`.
typedef enum {
    NODE_CONSTANT,    // constant
    NODE_NAME,        // name
    NODE_LIST,        // items
    NODE_TUPLE,       // items
    NODE_DICT,        // items: a key, its value, the next key...
    NODE_ATTRIBUTE,   // subject.name
    NODE_ITEM,        // subject[operand]
    NODE_SLICE,       // subject[items], which are three
    NODE_CALL,        // subject(items)
    NODE_FILTER,      // subject | name(items)
    NODE_TEST,        // subject is name(items)
    NODE_KEYWORD,     // name=operand, among a call's items; or a macro's parameter, whose operand may be NULL
    NODE_SPREAD,      // *operand, among a call's items
    NODE_SPREAD_DICT, // **operand
    NODE_NOT,         // operand
    NODE_NEGATE,      // operand
    NODE_AND,         // subject, operand
    NODE_OR,          // subject, operand
    NODE_BINARY,      // subject operation operand
    NODE_COMPARE,     // subject, and items that each have an operation and an operand
    NODE_CHOICE,      // subject if condition else otherwise
    NODE_CAPTURE,     // the text that body writes, in a scope of its own
    NODE_MACRO,       // name(items) body

    NODE_PRINT, // operand
    NODE_IF,    // condition body otherwise
    NODE_FOR,   // for subject in operand if condition: body otherwise
    NODE_SET,   // subject = operand
    NODE_WITH,  // items, which are NODE_SET; body
    NODE_BREAK,
    NODE_CONTINUE,
} node_kind;

typedef struct node node;
struct node {
    node_kind kind;
    uint32_t line;
    binary_operator operation;
    bool recursive;                              // a loop
    bool uses_varargs, uses_kwargs, uses_caller; // a macro
    string name;
    value constant;
    node *subject, *operand, *condition;
    node *items, *body, *otherwise; // chains
    node *next;
};

typedef struct {
    node *body;
    // Names whose first mention at the top level sets them, outside any `if`. Jinja never looks these up among the
    // variables, not even for a loop or macro that reads one earlier.
    list own_names;
} syntax_tree;

syntax_tree jinja_parse(jinja *vm, string source);

#endif
