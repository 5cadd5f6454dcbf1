#include "model/quantity.h"

#include <ctype.h>
#include <stdio.h>

typedef __int128 Wide;

#define GIGA ((Wide)1000000000)
#define MAX_NANOS (GIGA * GIGA * GIGA * GIGA)

enum { MAX_DIGITS = 64, MAX_EXPONENT = 1000 };

static const char *const decimal_suffixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
static const char *const binary_suffixes[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};

/* A number as decimal digits, least significant first, so that scaling it is exact. */
typedef struct {
    unsigned char digits[MAX_DIGITS + 24];
    int count, exponent;
} Decimal;

static void decimal_multiply(Decimal *number, unsigned factor)
{
    unsigned carry = 0;
    for (int i = 0; i < number->count || carry; i++) {
        carry += number->digits[i] * factor;
        number->digits[i] = (unsigned char)(carry % 10);
        carry /= 10;
        number->count = MAX(number->count, i + 1);
    }
}

static bool take_number(Str *text, Decimal *number)
{
    size_t end = 0;
    bool seen_point = false;
    for (; end < text->len; end++) {
        if (text->ptr[end] == '.' && !seen_point)
            seen_point = true;
        else if (!isdigit((unsigned char)text->ptr[end]))
            break;
    }
    if (end > MAX_DIGITS)
        return false;
    for (size_t i = end; i-- > 0;) {
        if (text->ptr[i] == '.')
            number->exponent = -number->count;
        else
            number->digits[number->count++] = (unsigned char)(text->ptr[i] - '0');
    }
    *text = (Str){text->ptr + end, text->len - end};
    return number->count > 0;
}

static bool apply_suffix(Str suffix, Decimal *number, QuantityFormat *format)
{
    for (int i = 0; i < (int)COUNT(decimal_suffixes); i++) {
        if (str_is(suffix, decimal_suffixes[i])) {
            number->exponent += 3 * i - 9;
            *format = QUANTITY_DECIMAL;
            return true;
        }
    }
    for (size_t i = 1; i < COUNT(binary_suffixes); i++) {
        if (str_is(suffix, binary_suffixes[i])) {
            for (size_t step = 0; step < i; step++)
                decimal_multiply(number, 1024);
            *format = QUANTITY_BINARY;
            return true;
        }
    }
    int64_t exponent = 0;
    if (!str_starts(suffix, "e") && !str_starts(suffix, "E"))
        return false;
    if (!str_to_int((Str){suffix.ptr + 1, suffix.len - 1}, &exponent))
        return false;
    number->exponent += (int)MAX(-MAX_EXPONENT, MIN(exponent, MAX_EXPONENT));
    *format = QUANTITY_EXPONENT;
    return true;
}

static bool decimal_to_nanos(const Decimal *number, Wide *out)
{
    int shift = number->exponent + 9;
    Wide nanos = 0;
    bool inexact = false;
    for (int i = number->count - 1; i >= MIN(0, -shift); i--) {
        int digit = i >= 0 ? number->digits[i] : 0;
        if (i < -shift)
            inexact |= digit != 0;
        else
            nanos = nanos * 10 + digit;
        if (nanos + inexact > MAX_NANOS)
            return false;
    }
    *out = nanos + inexact;
    return true;
}

bool quantity_parse(Str text, Quantity *out)
{
    if (text.len == 0)
        return false;
    bool negative = text.ptr[0] == '-';
    if (negative || text.ptr[0] == '+')
        text = (Str){text.ptr + 1, text.len - 1};
    Decimal number = {0};
    Quantity quantity = {0};
    if (!take_number(&text, &number) || !apply_suffix(text, &number, &quantity.format) ||
        !decimal_to_nanos(&number, &quantity.nanos))
        return false;
    if (quantity.format == QUANTITY_BINARY)
        quantity.nanos = MIN(quantity.nanos, GIGA * INT64_MAX);
    if (negative)
        quantity.nanos = -quantity.nanos;
    *out = quantity;
    return true;
}

static QuantityText spell(bool negative, Wide mantissa, const char *suffix)
{
    char digits[40] = {0};
    size_t start = sizeof digits - 1;
    for (; mantissa > 0; mantissa /= 10)
        digits[--start] = (char)('0' + (int)(mantissa % 10));
    QuantityText out;
    snprintf(out.text, sizeof out.text, "%s%s%.12s", negative ? "-" : "", digits + start, suffix);
    return out;
}

QuantityText quantity_canonical(Quantity quantity)
{
    if (quantity.nanos == 0)
        return (QuantityText){"0"};
    bool negative = quantity.nanos < 0;
    Wide mantissa = negative ? -quantity.nanos : quantity.nanos;
    size_t step = 0;
    if (quantity.format == QUANTITY_BINARY && mantissa % GIGA == 0 && mantissa >= 1024 * GIGA) {
        for (mantissa /= GIGA; mantissa % 1024 == 0 && step + 1 < COUNT(binary_suffixes); step++)
            mantissa /= 1024;
        return spell(negative, mantissa, binary_suffixes[step]);
    }
    bool exponent_form = quantity.format == QUANTITY_EXPONENT;
    for (; mantissa % 1000 == 0 && (exponent_form || step + 1 < COUNT(decimal_suffixes)); step++)
        mantissa /= 1000;
    if (!exponent_form)
        return spell(negative, mantissa, decimal_suffixes[step]);
    char suffix[16] = "";
    if (step != 3)
        snprintf(suffix, sizeof suffix, "e%d", 3 * (int)step - 9);
    return spell(negative, mantissa, suffix);
}

int quantity_compare(Quantity a, Quantity b)
{
    return (a.nanos > b.nanos) - (a.nanos < b.nanos);
}

static int64_t scale_down(Wide nanos, Wide divisor)
{
    Wide size = ((nanos < 0 ? -nanos : nanos) + divisor - 1) / divisor;
    int64_t clamped = (int64_t)MIN(size, INT64_MAX);
    return nanos < 0 ? -clamped : clamped;
}

int64_t quantity_units(Quantity quantity)
{
    return scale_down(quantity.nanos, GIGA);
}

int64_t quantity_millis(Quantity quantity)
{
    return scale_down(quantity.nanos, 1000000);
}

Quantity quantity_of_bytes(int64_t bytes)
{
    Quantity binary = {bytes * GIGA, QUANTITY_BINARY}, decimal = {bytes * GIGA, QUANTITY_DECIMAL};
    return strlen(quantity_canonical(decimal).text) < strlen(quantity_canonical(binary).text) ? decimal : binary;
}

Quantity quantity_of_millis(int64_t millis)
{
    return (Quantity){(Wide)millis * 1000000, QUANTITY_DECIMAL};
}
