// The common patterns as plain code, which cuts text several times as fast as a regular expression does.
#ifndef PEN_MODEL_TEXT_SCANNER_H
#define PEN_MODEL_TEXT_SCANNER_H

// Gives the end of the piece that starts at `start`, which is before `end`: a match, or what lies before the next one.
typedef const char *pen_scanner(const char *start, const char *end);

// NULL if the pattern has none.
pen_scanner *pen_scanner_for(const char *pattern);

#endif
