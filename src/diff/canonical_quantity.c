/* Exact arithmetic in billionths, which is the precision that Kubernetes rounds up to. */
#include <ctype.h>

#include "diff/canonical.h"

typedef unsigned __int128 Wide;

#define BILLION 1000000000U
#define WIDE_LIMIT ((Wide)1 << 120)

static const char *const decimal_suffixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
static const char *const binary_suffixes[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};

typedef struct {
    Wide digits;
    int64_t power_of_ten;
    size_t power_of_1024;
    bool negative, with_exponent;
} Written;

static bool multiply(Wide *value, unsigned factor)
{
    if (*value > WIDE_LIMIT / factor)
        return false;
    *value *= factor;
    return true;
}

static bool parse_suffix(Str suffix, Written *number)
{
    for (size_t i = 0; i < COUNT(decimal_suffixes); i++)
        if (str_is(suffix, decimal_suffixes[i])) {
            number->power_of_ten += 3 * (int64_t)i - 9;
            return true;
        }
    for (size_t i = 1; i < COUNT(binary_suffixes); i++)
        if (str_is(suffix, binary_suffixes[i])) {
            number->power_of_1024 = i;
            return true;
        }
    int64_t exponent = 0;
    if (tolower((unsigned char)*suffix.ptr) != 'e' || !str_to_int((Str){suffix.ptr + 1, suffix.len - 1}, &exponent) ||
        exponent < -100 || exponent > 100)
        return false;
    number->power_of_ten += exponent;
    number->with_exponent = true;
    return true;
}

static bool parse(Str text, Written *number)
{
    number->negative = str_starts(text, "-");
    size_t at = number->negative || str_starts(text, "+"), digit_count = 0;
    for (bool in_fraction = false; at < text.len; at++) {
        char c = text.ptr[at];
        if (c == '.' && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (!isdigit((unsigned char)c))
            break;
        if (!multiply(&number->digits, 10))
            return false;
        number->digits += (unsigned)(c - '0');
        number->power_of_ten -= in_fraction;
        digit_count++;
    }
    return digit_count > 0 && parse_suffix((Str){text.ptr + at, text.len - at}, number);
}

static bool to_billionths(const Written *number, Wide *out)
{
    Wide value = number->digits;
    for (size_t i = 0; i < number->power_of_1024; i++)
        if (!multiply(&value, 1024))
            return false;
    for (int64_t i = number->power_of_ten + 9; i > 0; i--)
        if (!multiply(&value, 10))
            return false;
    for (int64_t i = number->power_of_ten + 9; i < 0; i++)
        value = (value + 9) / 10;
    *out = value;
    return true;
}

static void write_digits(Buf *out, Wide value)
{
    if (value >= 10)
        write_digits(out, value / 10);
    buf_add_char(out, (char)('0' + value % 10));
}

bool canonical_quantity(Buf *out, Str text)
{
    Written number = {0};
    Wide value = 0;
    if (!parse(str_trim(text), &number) || !to_billionths(&number, &value))
        return false;
    if (value == 0) {
        buf_add(out, "0");
        return true;
    }
    if (number.negative)
        buf_add(out, "-");
    size_t step = 0;
    if (number.power_of_1024 > 0 && value % BILLION == 0 && value / BILLION >= 1024) {
        for (value /= BILLION; value % 1024 == 0 && step + 1 < COUNT(binary_suffixes); step++)
            value /= 1024;
        write_digits(out, value);
        buf_add(out, binary_suffixes[step]);
        return true;
    }
    for (; value % 1000 == 0 && (number.with_exponent || step + 1 < COUNT(decimal_suffixes)); step++)
        value /= 1000;
    write_digits(out, value);
    int exponent = 3 * (int)step - 9;
    if (!number.with_exponent)
        buf_add(out, decimal_suffixes[step]);
    else if (exponent != 0)
        buf_printf(out, "e%d", exponent);
    return true;
}
