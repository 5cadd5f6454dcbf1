/* The directives of strategic merge patches. */
#pragma once

#define PATCH_DIRECTIVE "$patch"
#define RETAIN_KEYS_DIRECTIVE "$retainKeys"
#define ORDER_PREFIX "$setElementOrder/"
#define DELETE_PREFIX "$deleteFromPrimitiveList/"
