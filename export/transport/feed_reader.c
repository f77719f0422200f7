#include "export/transport/feed_reader.h"

#include "export/transport/transport.h"

bool feed_read(const FeedReadRequest *request, GError **error) {
    g_assert(request->consume && request->flush);
    if (!request->dataset->topic)
        return fail_with_code(error, ERROR_USAGE, "`%s` has `topic: false`, so it has no feed",
                              request->dataset->name);
    if (request->group && !*request->group)
        return fail_with_code(error, ERROR_USAGE, "a group's name cannot be empty");
    g_autoptr(RefResolver) resolver =
        ref_resolver_new(request->config, request->refs, request->cancel, error);
    if (!resolver)
        return false;
    return transport_get_driver(request->config)->read(request, resolver, error);
}
