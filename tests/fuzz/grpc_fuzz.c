/* gRPC's framing and the conversion of messages: the input is a stream's bytes, and its first byte picks the type.
 * Whatever decodes must come back the same from a second trip. */
#include <stdlib.h>

#include "cmp.pb-c.h"
#include "io/grpc_link.h"
#include "repo.pb-c.h"

static void check_round_trip(const ProtobufCMessageDescriptor *type, const json_t *message)
{
    AUTO(buf_drop) Buf first = {0};
    AUTO(buf_drop) Buf second = {0};
    json_auto_t *again = NULL;
    message_encode(type, message, &first);
    if (error_discard(message_decode(type, buf_view(&first), &again)))
        abort();
    message_encode(type, again, &second);
    if (!str_eq(buf_view(&first), buf_view(&second)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const ProtobufCMessageDescriptor *const types[] = {
        &repo__upload__descriptor,   &repo__resolve_request__descriptor, &crd__source__descriptor,
        &crd__kustomize__descriptor, &cmp__upload__descriptor,           &cmp__announcements__descriptor,
        &repo__commit__descriptor,   &repo__files__descriptor,
    };
    if (size == 0)
        return 0;
    const ProtobufCMessageDescriptor *type = types[data[0] % COUNT(types)];
    Str bytes = {(const char *)data + 1, size - 1};

    /* Chance seldom gets a length prefix right, so the bytes are also tried as one message. */
    json_auto_t *whole = NULL;
    if (!error_discard(message_decode(type, bytes, &whole)))
        check_round_trip(type, whole);

    AUTO(grpc_call_release) GrpcCall call = {.input_ended = true};
    buf_append(&call.input, bytes);
    for (;;) {
        json_auto_t *message = NULL;
        if (error_discard(grpc_call_read(&call, type, NO_TIMEOUT, &message)) || !message)
            return 0;
        check_round_trip(type, message);
    }
}
