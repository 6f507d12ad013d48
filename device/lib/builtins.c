// The functions that the compiler may call even in freestanding code. The linker drops them where it did not.
#include <stddef.h>
#include <stdint.h>

typedef uint32_t __attribute__((may_alias)) word;

// The bytes that can go as words, at these addresses.
static size_t in_words(uintptr_t addresses, size_t bytes) {
    return addresses % sizeof(word) ? 0 : bytes - bytes % sizeof(word);
}

void *memcpy(void *restrict to, const void *restrict from, size_t bytes) {
    size_t i = 0;
    for (size_t end = in_words((uintptr_t)to | (uintptr_t)from, bytes); i < end; i += sizeof(word))
        *(word *)((char *)to + i) = *(const word *)((const char *)from + i);
    for (; i < bytes; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int value, size_t bytes) {
    size_t i = 0;
    for (size_t end = in_words((uintptr_t)to, bytes); i < end; i += sizeof(word))
        *(word *)((char *)to + i) = (uint8_t)value * 0x01010101u;
    for (; i < bytes; i++)
        ((char *)to)[i] = (char)value;
    return to;
}

// Float to double, for the arguments of pen_printf. Denormals become zero, as they do in the coprocessor.
uint64_t __extendsfdf2(uint32_t bits) {
    enum { MANTISSA_BITS = 23, WIDENING = 52 - MANTISSA_BITS, TOP_EXPONENT = 0xFF, REBIAS = 1023 - 127 };
    uint32_t magnitude = bits << 1 >> 1, exponent = magnitude >> MANTISSA_BITS;
    uint64_t sign = (uint64_t)(bits ^ magnitude) << 32, rebias = exponent == TOP_EXPONENT ? 2 * REBIAS : REBIAS;
    return exponent ? sign | (magnitude + (rebias << MANTISSA_BITS)) << WIDENING : sign;
}
