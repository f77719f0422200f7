/* Parses an XML document into a tree of elements. Attributes are ignored. */
#pragma once

#include "base/buffer.h"

typedef struct {
    char *name;
    GString *text;
    GPtrArray *children; /* XmlElement */
} XmlElement;

/* Returns the root element, or null if `document` is not well-formed or is nested more than 32 deep. */
XmlElement *xml_parse(Bytes document);
void xml_free(XmlElement *element);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(XmlElement, xml_free)

/* Returns the text of the first child called `name`, or "" if there is none or `element` is null. */
const char *xml_get_child_text(const XmlElement *element, const char *name);
