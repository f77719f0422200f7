#include "config/wildcard.h"

bool field_has_wildcard(const FieldConfig *field, const char *column_name) {
    if (!field || field->kind != FIELD_OBJECT)
        return false;
    bool has_wildcard_member = false, is_overridden = false;
    for (guint i = 0; i < field->members->len; i++) {
        const FieldConfig *member = field->members->pdata[i];
        if (field_has_wildcard(member, column_name))
            return true;
        if (member->kind == FIELD_ALL_COLUMNS)
            has_wildcard_member = true;
        else if (g_strcmp0(member->name, column_name) == 0)
            is_overridden = true;
    }
    return has_wildcard_member && !is_overridden;
}
