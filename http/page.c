#include "http/page.h"

constexpr char CONTENT_SECURITY_POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

typedef struct {
    const char *name;
    const unsigned char *text; /* NUL-terminated */
} Asset;

static const unsigned char page_html[] = {
#embed "page/index.html" suffix(, 0)
};

// clang-format off
static const Asset assets[] = {
    {"style.css", (const unsigned char[]){
#embed "page/style.css" suffix(, 0)
    }},
    {"actions.js", (const unsigned char[]){
#embed "page/actions.js" suffix(, 0)
    }},
    {"api.js", (const unsigned char[]){
#embed "page/api.js" suffix(, 0)
    }},
    {"charts.js", (const unsigned char[]){
#embed "page/charts.js" suffix(, 0)
    }},
    {"consumer_view.js", (const unsigned char[]){
#embed "page/consumer_view.js" suffix(, 0)
    }},
    {"dataset_view.js", (const unsigned char[]){
#embed "page/dataset_view.js" suffix(, 0)
    }},
    {"dom.js", (const unsigned char[]){
#embed "page/dom.js" suffix(, 0)
    }},
    {"downloads.js", (const unsigned char[]){
#embed "page/downloads.js" suffix(, 0)
    }},
    {"format.js", (const unsigned char[]){
#embed "page/format.js" suffix(, 0)
    }},
    {"json_format.js", (const unsigned char[]){
#embed "page/json_format.js" suffix(, 0)
    }},
    {"lookup.js", (const unsigned char[]){
#embed "page/lookup.js" suffix(, 0)
    }},
    {"main.js", (const unsigned char[]){
#embed "page/main.js" suffix(, 0)
    }},
    {"resend.js", (const unsigned char[]){
#embed "page/resend.js" suffix(, 0)
    }},
    {"session.js", (const unsigned char[]){
#embed "page/session.js" suffix(, 0)
    }},
    {"status_view.js", (const unsigned char[]){
#embed "page/status_view.js" suffix(, 0)
    }},
    {"store.js", (const unsigned char[]){
#embed "page/store.js" suffix(, 0)
    }},
};
// clang-format on

static bool respond_with_text(Request *request, unsigned status, const char *content_type,
                              const unsigned char *text) {
    Buffer body = {};
    buffer_append(&body, bytes_from_string((const char *)text));
    return respond_with_body(request, status, content_type, &body);
}

bool page_respond(Request *request, unsigned status) {
    respond_with_text(request, status, "text/html; charset=utf-8", page_html);
    MHD_add_response_header(request->response, "Content-Security-Policy", CONTENT_SECURITY_POLICY);
    return true;
}

bool page_handle_asset(Request *request, GError **error) {
    const char *name = request->segments[1].data;
    const char *content_type =
        g_str_has_suffix(name, ".css") ? "text/css; charset=utf-8" : "text/javascript; charset=utf-8";
    for (const Asset *asset = assets; asset < assets + G_N_ELEMENTS(assets); asset++)
        if (g_str_equal(asset->name, name))
            return respond_with_text(request, MHD_HTTP_OK, content_type, asset->text);
    return fail_with_code(error, ERROR_NOT_FOUND, "the status page has no asset `%s`", name);
}
