#include "base/xml.h"

#include "base/error.h"

constexpr unsigned MAX_DEPTH = 32;

static XmlElement *create_element(const char *name) {
    XmlElement *element = g_new(XmlElement, 1);
    *element = (XmlElement){.name = g_strdup(name),
                            .text = g_string_new(""),
                            .children = g_ptr_array_new_with_free_func((GDestroyNotify)xml_free)};
    return element;
}

void xml_free(XmlElement *element) {
    g_ptr_array_unref(element->children);
    g_string_free(element->text, true);
    g_free(element->name);
    g_free(element);
}

static XmlElement *get_open_element(const GPtrArray *stack) {
    return stack->pdata[stack->len - 1];
}

static void open_element(GMarkupParseContext *, const char *name, const char **, const char **, void *context,
                         GError **error) {
    GPtrArray *stack = context;
    if (stack->len > MAX_DEPTH) {
        error_set(error, ERROR_TOO_LARGE, "elements are nested more than %u deep", MAX_DEPTH);
        return;
    }
    XmlElement *element = create_element(name);
    g_ptr_array_add(get_open_element(stack)->children, element);
    g_ptr_array_add(stack, element);
}

static void close_element(GMarkupParseContext *, const char *, void *context, GError **) {
    GPtrArray *stack = context;
    g_ptr_array_remove_index(stack, stack->len - 1);
}

static void append_text(GMarkupParseContext *, const char *text, gsize size, void *stack, GError **) {
    g_string_append_len(get_open_element(stack)->text, text, (gssize)size);
}

XmlElement *xml_parse(Bytes document) {
    static const GMarkupParser PARSER = {
        .start_element = open_element, .end_element = close_element, .text = append_text};
    g_autoptr(XmlElement) top = create_element("");
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    g_ptr_array_add(stack, top);
    g_autoptr(GMarkupParseContext) context =
        g_markup_parse_context_new(&PARSER, G_MARKUP_TREAT_CDATA_AS_TEXT, stack, nullptr);
    if (!g_markup_parse_context_parse(context, document.data, (gssize)document.size, nullptr) ||
        !g_markup_parse_context_end_parse(context, nullptr) || top->children->len != 1)
        return nullptr;
    return g_ptr_array_steal_index(top->children, 0);
}

const char *xml_get_child_text(const XmlElement *element, const char *name) {
    for (guint i = 0; element && i < element->children->len; i++) {
        const XmlElement *child = element->children->pdata[i];
        if (g_str_equal(child->name, name))
            return child->text->str;
    }
    return "";
}
