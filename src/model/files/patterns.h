// The patterns by which the common tokenizers split text into words, exactly as their tokenizer.json has them.
#ifndef PEN_MODEL_FILES_PATTERNS_H
#define PEN_MODEL_FILES_PATTERNS_H

#define PEN_DIGIT_PATTERN "\\p{N}"
#define PEN_GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define PEN_GPT4_PATTERN(number)                                                                           \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" number "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*" \
    "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define PEN_LLAMA3_PATTERN PEN_GPT4_PATTERN("\\p{N}{1,3}")
#define PEN_QWEN_PATTERN PEN_GPT4_PATTERN("\\p{N}")
#define PEN_QWEN3_5_PATTERN                                                                                          \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" \
    "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

#endif
