// From tokens to a syntax tree, by recursive descent.
#include "model/jinja/syntax.h"

typedef struct {
    jinja *vm;
    const token *at;
    node *macro;       // the innermost one that is open
    bool in_loop;      // `break` has somewhere to go
    uint32_t scopes;   // that are open, other than the template's own
    uint32_t branches; // of `if` that are open
    dict mentioned;    // the names that the top level has used so far
    list own_names;
} parser;

// Tokens

static bool is_word(const token *candidate, const char *word) {
    return candidate->kind >= TOKEN_NAME && jinja_is(candidate->value.string, word);
}

static bool is_any_word(const token *candidate, const char *words) {
    return candidate->kind >= TOKEN_NAME && jinja_is_among(candidate->value.string, words);
}

static _Noreturn void expected(parser *in, const char *what) {
    in->vm->line = in->at->line;
    jinja_fail(in->vm, "%s was expected, not '%s'", what, jinja_quote(in->vm, jinja_str(in->vm, in->at->value)));
}

static value take(parser *in) {
    const token *taken = in->at;
    in->vm->line = taken->line;
    in->at = taken->next;
    return taken->value;
}

static bool accept(parser *in, const char *word) {
    bool found = is_word(in->at, word);
    if (found)
        take(in);
    return found;
}

static void expect(parser *in, const char *word) {
    if (!accept(in, word))
        expected(in, word);
}

static string expect_name(parser *in) {
    if (in->at->kind != TOKEN_NAME)
        expected(in, "a name");
    return take(in).string;
}

// For a loop over items between commas. Takes the comma, or `closer` and then gives false.
static bool has_item(parser *in, bool first, const char *closer) {
    if (!first && !is_word(in->at, closer))
        expect(in, ",");
    return !accept(in, closer);
}

#define new_node(in, node_kind, ...) jinja_new((in)->vm, node, .kind = (node_kind), .line = (in)->vm->line, __VA_ARGS__)

// Adds to a chain, and gives its new end.
static node **link_node(node **end, node *added) {
    *end = added;
    return &added->next;
}

static void mention(parser *in, string name, bool sets) {
    if (in->scopes || jinja_lookup(in->vm, &in->mentioned, string_value(name)))
        return;
    jinja_store(in->vm, &in->mentioned, string_value(name), NONE_VALUE);
    if (sets && !in->branches)
        jinja_push(in->vm, &in->own_names, string_value(name));
}

// Expressions, from the tightest binding to the loosest

static node *parse_expression(parser *in);

// One item, or with commas a tuple.
static node *parse_tuple(parser *in, node *(*parse_item)(parser *)) {
    node *first = parse_item(in), **end = &first->next;
    if (!is_word(in->at, ","))
        return first;
    while (accept(in, ",") && !is_any_word(in->at, ") }} %} in"))
        end = link_node(end, parse_item(in));
    return new_node(in, NODE_TUPLE, .items = first);
}

static node *parse_name(parser *in) {
    string name = take(in).string;
    if (jinja_is_among(name, "true True false False"))
        return new_node(in, NODE_CONSTANT, .constant = boolean_value(jinja_is_among(name, "true True")));
    if (jinja_is_among(name, "none None"))
        return new_node(in, NODE_CONSTANT, .constant = NONE_VALUE);
    if (in->macro) {
        in->macro->uses_varargs |= jinja_is(name, "varargs");
        in->macro->uses_kwargs |= jinja_is(name, "kwargs");
        in->macro->uses_caller |= jinja_is(name, "caller");
    }
    mention(in, name, false);
    return new_node(in, NODE_NAME, .name = name);
}

static node *parse_container(parser *in, node_kind kind, const char *closer) {
    node *container = new_node(in, kind), **end = &container->items;
    while (has_item(in, !container->items, closer)) {
        end = link_node(end, parse_expression(in));
        if (kind == NODE_DICT) {
            expect(in, ":");
            end = link_node(end, parse_expression(in));
        }
    }
    return container;
}

static node *parse_primary(parser *in) {
    if (in->at->kind == TOKEN_NAME)
        return parse_name(in);
    if (in->at->kind == TOKEN_LITERAL) {
        value constant = take(in);
        while (constant.kind == STRING && in->at->kind == TOKEN_LITERAL && in->at->value.kind == STRING)
            jinja_append(in->vm, &constant.string, take(in).string);
        return new_node(in, NODE_CONSTANT, .constant = constant);
    }
    if (accept(in, "["))
        return parse_container(in, NODE_LIST, "]");
    if (accept(in, "{"))
        return parse_container(in, NODE_DICT, "}");
    if (!accept(in, "("))
        expected(in, "an expression");
    node *inner = is_word(in->at, ")") ? new_node(in, NODE_TUPLE) : parse_tuple(in, parse_expression);
    expect(in, ")");
    return inner;
}

// After the opening parenthesis.
static node *parse_arguments(parser *in) {
    node *first = NULL, **end = &first;
    while (has_item(in, !first, ")")) {
        node *wrapper = accept(in, "*")    ? new_node(in, NODE_SPREAD)
                        : accept(in, "**") ? new_node(in, NODE_SPREAD_DICT)
                                           : NULL;
        if (!wrapper && in->at->kind == TOKEN_NAME && is_word(in->at->next, "=")) {
            wrapper = new_node(in, NODE_KEYWORD, .name = take(in).string);
            take(in);
        }
        node *argument = parse_expression(in);
        if (wrapper)
            wrapper->operand = argument;
        end = link_node(end, wrapper ? wrapper : argument);
    }
    return first;
}

static node *parse_slice_bound(parser *in) {
    return is_any_word(in->at, ": ]") ? new_node(in, NODE_CONSTANT, .constant = NONE_VALUE) : parse_expression(in);
}

static node *parse_subscript(parser *in, node *subject) {
    if (is_word(in->at, "]"))
        expected(in, "an index");
    node *start = parse_slice_bound(in);
    if (accept(in, "]"))
        return new_node(in, NODE_ITEM, .subject = subject, .operand = start);
    expect(in, ":");
    start->next = parse_slice_bound(in);
    if (!is_word(in->at, "]"))
        expect(in, ":");
    start->next->next = parse_slice_bound(in);
    expect(in, "]");
    return new_node(in, NODE_SLICE, .subject = subject, .items = start);
}

static node *parse_postfix(parser *in, node *subject) {
    for (;;) {
        if (accept(in, "["))
            subject = parse_subscript(in, subject);
        else if (accept(in, "("))
            subject = new_node(in, NODE_CALL, .subject = subject, .items = parse_arguments(in));
        else if (!accept(in, "."))
            return subject;
        else if (in->at->value.kind == INTEGER)
            subject = new_node(in, NODE_ITEM, .subject = subject, .operand = parse_primary(in));
        else
            subject = new_node(in, NODE_ATTRIBUTE, .subject = subject, .name = expect_name(in));
    }
}

static node *parse_filter(parser *in, node *subject) {
    node *filter = new_node(in, NODE_FILTER, .subject = subject, .name = expect_name(in));
    if (accept(in, "("))
        filter->items = parse_arguments(in);
    return filter;
}

static node *parse_test(parser *in, node *subject) {
    bool negated = accept(in, "not");
    node *test = new_node(in, NODE_TEST, .subject = subject, .name = expect_name(in));
    if (accept(in, "("))
        test->items = parse_arguments(in);
    else if (in->at->kind == TOKEN_SYMBOL ? is_any_word(in->at, "[ {") : !is_any_word(in->at, "else or and"))
        test->items = parse_postfix(in, parse_primary(in));
    return negated ? new_node(in, NODE_NOT, .operand = test) : test;
}

static node *parse_signed(parser *in) {
    if (!is_any_word(in->at, "- +"))
        return parse_postfix(in, parse_primary(in));
    bool plus = jinja_is(take(in).string, "+");
    jinja_enter(in->vm);
    node *negated = new_node(in, NODE_NEGATE, .operand = parse_signed(in));
    jinja_leave(in->vm);
    return plus ? new_node(in, NODE_NEGATE, .operand = negated) : negated;
}

static node *parse_filtered(parser *in) {
    node *subject = parse_signed(in);
    while (is_any_word(in->at, "| is"))
        subject = jinja_is(take(in).string, "|") ? parse_filter(in, subject) : parse_test(in, subject);
    return subject;
}

enum { COMPARISONS, TIGHTEST = 4 };

static bool accept_operator(parser *in, int precedence, binary_operator *operation) {
    static const struct {
        const char *word;
        int precedence;
    } operators[] = {[EQUAL] = {"=="},
                     [NOT_EQUAL] = {"!="},
                     [LESS] = {"<"},
                     [LESS_OR_EQUAL] = {"<="},
                     [GREATER] = {">"},
                     [GREATER_OR_EQUAL] = {">="},
                     [IN] = {"in"},
                     [NOT_IN] = {"not"},
                     [ADD] = {"+", 1},
                     [SUBTRACT] = {"-", 1},
                     [CONCATENATE] = {"~", 2},
                     [MULTIPLY] = {"*", 3},
                     [DIVIDE] = {"/", 3},
                     [FLOOR_DIVIDE] = {"//", 3},
                     [MODULO] = {"%", 3},
                     [POWER] = {"**", TIGHTEST}};
    for (*operation = 0; *operation < PEN_COUNT(operators); ++*operation) {
        if (operators[*operation].precedence == precedence && accept(in, operators[*operation].word)) {
            if (*operation == NOT_IN)
                expect(in, "in");
            return true;
        }
    }
    return false;
}

static node *parse_binary(parser *in, int precedence) {
    if (precedence > TIGHTEST)
        return parse_filtered(in);
    node *left = parse_binary(in, precedence + 1);
    for (binary_operator operation; accept_operator(in, precedence, &operation);)
        left = new_node(in, NODE_BINARY, .subject = left, .operation = operation,
                        .operand = parse_binary(in, precedence + 1));
    return left;
}

static node *parse_comparison(parser *in) {
    node *left = parse_binary(in, COMPARISONS + 1), *links = NULL, **end = &links;
    for (binary_operator operation; accept_operator(in, COMPARISONS, &operation);)
        end = link_node(
            end, new_node(in, NODE_BINARY, .operation = operation, .operand = parse_binary(in, COMPARISONS + 1)));
    return links ? new_node(in, NODE_COMPARE, .subject = left, .items = links) : left;
}

static node *parse_not(parser *in) {
    jinja_enter(in->vm);
    node *parsed = accept(in, "not") ? new_node(in, NODE_NOT, .operand = parse_not(in)) : parse_comparison(in);
    jinja_leave(in->vm);
    return parsed;
}

static node *parse_and(parser *in) {
    node *left = parse_not(in);
    while (accept(in, "and"))
        left = new_node(in, NODE_AND, .subject = left, .operand = parse_not(in));
    return left;
}

static node *parse_or(parser *in) {
    node *left = parse_and(in);
    while (accept(in, "or"))
        left = new_node(in, NODE_OR, .subject = left, .operand = parse_and(in));
    return left;
}

static node *parse_expression(parser *in) {
    jinja_enter(in->vm);
    node *chosen = parse_or(in);
    while (accept(in, "if")) {
        chosen = new_node(in, NODE_CHOICE, .subject = chosen, .condition = parse_or(in));
        if (accept(in, "else"))
            chosen->otherwise = parse_expression(in);
    }
    jinja_leave(in->vm);
    return chosen;
}

// Statements. Each starts after its keyword, and leaves its last "%}".

static node *parse_statements(parser *in, const char *enders);

// From the end of a tag up to a keyword among `enders`, which it leaves.
static node *parse_body(parser *in, const char *enders) {
    accept(in, ":");
    expect(in, "%}");
    return parse_statements(in, enders);
}

static node *parse_scope(parser *in, const char *enders, bool in_loop) {
    bool was_in_loop = in->in_loop;
    in->in_loop = in_loop;
    in->scopes++;
    node *body = parse_body(in, enders);
    in->scopes--;
    in->in_loop = was_in_loop;
    return body;
}

// `break` cannot leave a block whose text is captured.
static void parse_capture(parser *in, node *capture, const char *ender) {
    capture->body = parse_scope(in, ender, false);
    take(in);
}

static node *parse_target(parser *in) {
    if (accept(in, "(")) {
        jinja_enter(in->vm);
        node *inner = parse_tuple(in, parse_target);
        jinja_leave(in->vm);
        expect(in, ")");
        return inner;
    }
    node *name = new_node(in, NODE_NAME, .name = expect_name(in));
    return accept(in, ".") ? new_node(in, NODE_ATTRIBUTE, .subject = name, .name = expect_name(in)) : name;
}

static void mention_target(parser *in, const node *target) {
    if (target->kind == NODE_NAME)
        mention(in, target->name, true);
    for (const node *item = target->items; item; item = item->next)
        mention_target(in, item);
}

static node *parse_if(parser *in) {
    node *first = NULL, **branch = &first;
    in->branches++;
    do {
        *branch = new_node(in, NODE_IF, .condition = parse_tuple(in, parse_or));
        (*branch)->body = parse_body(in, "elif else endif");
        branch = &(*branch)->otherwise;
    } while (accept(in, "elif"));
    if (accept(in, "else"))
        *branch = parse_body(in, "endif");
    take(in);
    in->branches--;
    return first;
}

static node *parse_for(parser *in) {
    node *loop = new_node(in, NODE_FOR, .subject = parse_tuple(in, parse_target));
    expect(in, "in");
    loop->operand = parse_tuple(in, parse_or);
    in->scopes++;
    if (accept(in, "if"))
        loop->condition = parse_expression(in);
    in->scopes--;
    loop->recursive = accept(in, "recursive");
    loop->body = parse_scope(in, "else endfor", true);
    if (accept(in, "else"))
        loop->otherwise = parse_scope(in, "endfor", in->in_loop && !loop->recursive);
    take(in);
    return loop;
}

static node *parse_filters(parser *in, node *subject) {
    while (accept(in, "|"))
        subject = parse_filter(in, subject);
    return subject;
}

static node *parse_set(parser *in) {
    node *set = new_node(in, NODE_SET, .subject = parse_tuple(in, parse_target));
    if (accept(in, "=")) {
        set->operand = parse_tuple(in, parse_expression);
    } else {
        node *capture = new_node(in, NODE_CAPTURE);
        set->operand = parse_filters(in, capture);
        parse_capture(in, capture, "endset");
    }
    mention_target(in, set->subject);
    return set;
}

static node *parse_filter_block(parser *in) {
    node *capture = new_node(in, NODE_CAPTURE);
    node *print = new_node(in, NODE_PRINT, .operand = parse_filters(in, parse_filter(in, capture)));
    parse_capture(in, capture, "endfilter");
    return print;
}

// transformers' tag that marks what the assistant says, for training.
static node *parse_generation(parser *in) {
    node *capture = new_node(in, NODE_CAPTURE);
    parse_capture(in, capture, "endgeneration");
    return new_node(in, NODE_PRINT, .operand = capture);
}

static node *parse_with(parser *in) {
    node *with = new_node(in, NODE_WITH), **end = &with->items;
    while (!is_word(in->at, "%}")) {
        if (with->items)
            expect(in, ",");
        node *set = new_node(in, NODE_SET, .subject = parse_target(in));
        expect(in, "=");
        set->operand = parse_expression(in);
        end = link_node(end, set);
    }
    with->body = parse_scope(in, "endwith", in->in_loop);
    take(in);
    return with;
}

// After the opening parenthesis.
static node *parse_parameters(parser *in) {
    node *first = NULL, **end = &first;
    in->scopes++;
    while (has_item(in, !first, ")")) {
        node *parameter = new_node(in, NODE_KEYWORD, .name = expect_name(in));
        if (jinja_is_among(parameter->name, "varargs kwargs caller"))
            jinja_refuse(in->vm, "a parameter named '%s'", jinja_quote(in->vm, parameter->name));
        if (accept(in, "="))
            parameter->operand = parse_expression(in);
        end = link_node(end, parameter);
    }
    in->scopes--;
    return first;
}

static void parse_macro_body(parser *in, node *macro, const char *ender) {
    node *outer = in->macro;
    in->macro = macro;
    parse_capture(in, macro, ender);
    in->macro = outer;
    if (outer) {
        outer->uses_varargs |= macro->uses_varargs;
        outer->uses_kwargs |= macro->uses_kwargs;
        outer->uses_caller |= macro->uses_caller;
    }
}

static node *parse_macro(parser *in) {
    node *macro = new_node(in, NODE_MACRO, .name = expect_name(in));
    mention(in, macro->name, true);
    expect(in, "(");
    macro->items = parse_parameters(in);
    parse_macro_body(in, macro, "endmacro");
    return new_node(in, NODE_SET, .subject = new_node(in, NODE_NAME, .name = macro->name), .operand = macro);
}

// The block becomes a macro, which the call gets as its argument `caller`.
static node *parse_call_block(parser *in) {
    node *caller = new_node(in, NODE_MACRO, .name = jinja_ascii(in->vm, "caller"));
    if (accept(in, "("))
        caller->items = parse_parameters(in);
    node *call = parse_expression(in);
    if (call->kind != NODE_CALL)
        jinja_fail(in->vm, "a call block needs a call");
    call->items = new_node(in, NODE_KEYWORD, .name = caller->name, .operand = caller, .next = call->items);
    parse_macro_body(in, caller, "endcall");
    return new_node(in, NODE_PRINT, .operand = call);
}

static node *parse_statement(parser *in) {
    static const struct {
        const char *keyword;
        node *(*parse)(parser *);
    } statements[] = {{"if", parse_if},           {"for", parse_for},
                      {"set", parse_set},         {"macro", parse_macro},
                      {"call", parse_call_block}, {"filter", parse_filter_block},
                      {"with", parse_with},       {"generation", parse_generation}};
    string keyword = expect_name(in);
    for (size_t i = 0; i < PEN_COUNT(statements); i++)
        if (jinja_is(keyword, statements[i].keyword))
            return statements[i].parse(in);
    if (!jinja_is_among(keyword, "break continue"))
        jinja_refuse(in->vm, "the tag '%s'", jinja_quote(in->vm, keyword));
    if (!in->in_loop)
        jinja_refuse(in->vm, "'%s' outside a loop's own body", jinja_quote(in->vm, keyword));
    return new_node(in, jinja_is(keyword, "break") ? NODE_BREAK : NODE_CONTINUE);
}

// With no `enders`, up to the template's end.
static node *parse_statements(parser *in, const char *enders) {
    node *first = NULL, **end = &first;
    jinja_enter(in->vm);
    while (in->at->kind != TOKEN_END) {
        if (in->at->kind == TOKEN_TEXT) {
            end =
                link_node(end, new_node(in, NODE_PRINT, .operand = new_node(in, NODE_CONSTANT, .constant = take(in))));
        } else if (accept(in, "{{")) {
            end = link_node(end, new_node(in, NODE_PRINT, .operand = parse_tuple(in, parse_expression)));
            expect(in, "}}");
        } else {
            expect(in, "{%");
            if (is_any_word(in->at, enders))
                break;
            end = link_node(end, parse_statement(in));
            expect(in, "%}");
        }
    }
    if (*enders && in->at->kind == TOKEN_END)
        expected(in, strrchr(enders, ' ') ? strrchr(enders, ' ') + 1 : enders);
    jinja_leave(in->vm);
    return first;
}

syntax_tree jinja_parse(jinja *vm, string source) {
    parser in = {vm, jinja_tokenize(vm, source)};
    node *body = parse_statements(&in, "");
    return (syntax_tree){body, in.own_names};
}
