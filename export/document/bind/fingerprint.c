/* The hashed text is a stored format. It resembles SQL, but it is never executed, and it is derived from the
 * bound definition, not from the generated queries, so that the queries can change. Do not share code with
 * the query generator. A new feature may add text only for the definitions that use it. */
#include "export/document/bind/fingerprint.h"

#include <inttypes.h>

#include "base/hash.h"
#include "export/document/value/hmac.h"

typedef VECTOR(SelectItem) FingerprintInputs;

/* Returns the index of `input` in `inputs`. A column is listed once, an expression once per use. */
static unsigned add_input(FingerprintInputs *inputs, SelectItem input) {
    for (guint i = 0; input.column && i < inputs->count; i++)
        if (inputs->items[i].column == input.column)
            return i;
    vector_append(inputs, input);
    return (unsigned)inputs->count - 1;
}

static unsigned add_column_input(FingerprintInputs *inputs, const Column *column) {
    return add_input(inputs, (SelectItem){.column = column, .type = column->format.type});
}

static void add_column_inputs(FingerprintInputs *inputs, const GPtrArray *columns) {
    for (guint i = 0; i < columns->len; i++)
        add_column_input(inputs, columns_get(columns, i));
}

static void describe_input(Buffer *out, const SelectItem *input) {
    bool zerofill = input->column ? input->column->format.zerofill : input->format.zerofill;
    g_autofree char *operand = input->column ? g_strconcat("self.", input->column->quoted_name, nullptr)
                                             : g_strconcat("(", input->expression, "\n)", nullptr);
    if (input->type == TYPE_BIT || input->type == TYPE_YEAR)
        buffer_printf(out, "CAST(%s AS UNSIGNED)", operand);
    else if (input->type == TYPE_FLOAT || input->type == TYPE_DOUBLE)
        buffer_printf(out, "%s * 1e0", operand);
    else if (input->type == TYPE_GEOMETRY)
        buffer_printf(out, "ST_AsGeoJSON(%s)", operand);
    else
        buffer_printf(out, "%s%s", operand, zerofill && type_is_number(input->type) ? " + 0" : "");
}

/* Also adds the values that `program` reads to `inputs`. */
static void describe_program(Buffer *out, const Node *node, const RenderProgram *program,
                             FingerprintInputs *inputs) {
    for (size_t i = 0; i < program->step_count; i++) {
        const RenderStep *step = &program->steps[i];
        buffer_append(out, step->prefix);
        if (step->child) {
            add_column_inputs(inputs, step->child->match.sources);
            buffer_printf(out, "<%zu>", step->child->index);
        } else {
            buffer_printf(out, "(%u as %d)", add_input(inputs, *node_get_select_item(node, step->column)),
                          step->conversion);
        }
    }
    buffer_append(out, program->suffix);
}

/* An order is described either by input indexes or by column names. */
static bool is_order_described_by_index(const Node *node) {
    const Index *identity = node->table->identity;
    if (!identity || node->limit ||
        (node->match.by_integer && node->match.index == identity && !node->config->order.count))
        return false;
    for (guint i = 0; i < node->order_terms.count; i++) {
        ValueType type = node->order_terms.items[i].column->format.type;
        if (!type_is_integral(type) && !value_type_traits[type].has_date)
            return false;
    }
    return true;
}

static void describe_order_by_index(Buffer *out, const Node *node, FingerprintInputs *inputs) {
    for (guint i = 0; i < node->order_terms.count; i++) {
        OrderTerm term = node->order_terms.items[i];
        buffer_printf(out, "%u%c", add_column_input(inputs, term.column), term.descending ? '-' : '+');
    }
}

static void describe_order_by_name(Buffer *out, const Node *node, const FingerprintInputs *inputs) {
    if (node->match.by_integer)
        buffer_printf(out, "self.%s", columns_get(node->match.columns, 0)->quoted_name);
    for (guint i = 0; i < node->order_terms.count; i++) {
        OrderTerm term = node->order_terms.items[i];
        buffer_printf(out, "%sself.%s%s", out->size ? ", " : "", term.column->quoted_name,
                      term.descending ? " DESC" : "");
    }
    for (guint i = 0; !node->table->identity && i < inputs->count; i++) {
        const SelectItem *input = &inputs->items[i];
        if (input->column && type_is_number(input->type))
            continue;
        buffer_printf(out, "%sCAST(", out->size ? ", " : "");
        describe_input(out, input);
        buffer_append(out, BYTES(" AS BINARY)"));
    }
}

static void describe_node(Buffer *out, const Node *node) {
    AUTO_VECTOR(SelectItem) input_storage = {};
    FingerprintInputs *inputs = &input_storage;
    g_auto(Buffer) programs = {}, order_by_index = {}, order_by_name = {};
    if (!node->parent)
        add_column_inputs(inputs, node->match.columns);
    if (node->name.step_count)
        describe_program(&programs, node, &node->name, inputs);
    describe_program(&programs, node, &node->value, inputs);
    if (node->is_ordered && is_order_described_by_index(node))
        describe_order_by_index(&order_by_index, node, inputs);
    else if (node->is_ordered)
        describe_order_by_name(&order_by_name, node, inputs);
    if (node->match.by_integer)
        add_column_inputs(inputs, node->match.columns);

    buffer_printf(out, "\n%s %d %d %u|", node->table->quoted_name, node->shape, node->required, node->limit);
    for (guint i = 0; i < inputs->count; i++) {
        buffer_append(out, i ? BYTES(", ") : BYTES(""));
        describe_input(out, &inputs->items[i]);
    }
    buffer_append_char(out, '|');
    if (node->config->where.text)
        buffer_printf(out, "(%s\n)", node->config->where.text);
    buffer_printf(out, "|%s|", buffer_get_string(&order_by_name));
    for (guint i = 0; i < inputs->count; i++)
        buffer_printf(out, "%d,", inputs->items[i].type);
    buffer_append(out, buffer_get_bytes(&order_by_index));
    for (guint i = 0; i < node->match.columns->len; i++) {
        const Column *column = columns_get(node->match.columns, i);
        buffer_printf(out, "%s %s=%s", column->quoted_name, column->collation ? column->collation : "",
                      columns_get(node->match.sources, i)->quoted_name);
    }
    buffer_append(out, buffer_get_bytes(&programs));
}

uint64_t fingerprint_hash_output(const BoundDefinition *definition) {
    g_auto(Buffer) text = {};
    for (guint i = 0; i < definition->nodes->len; i++)
        describe_node(&text, definition->nodes->pdata[i]);
    if (definition->hmac_key)
        buffer_printf(&text, "\nhmac %016" PRIx64, hmac_derive_key_id(definition->hmac_key));
    return hash_bytes(buffer_get_bytes(&text));
}

uint64_t fingerprint_hash_layout(const BoundDefinition *definition) {
    g_auto(Buffer) text = {};
    for (guint i = 0; i < definition->nodes->len; i++) {
        const Node *node = definition->nodes->pdata[i];
        const GPtrArray *columns = node->table->columns;
        for (guint j = 0; j < columns->len; j++) {
            const Column *column = columns_get(columns, j);
            buffer_printf(&text, "\n%s %s %d %s", column->quoted_name, column->data_type,
                          column->format.is_unsigned, column->charset ? column->charset : "");
            for (guint k = 0; column->labels && k < column->labels->len; k++)
                buffer_printf(&text, ",%s", (const char *)column->labels->pdata[k]);
        }
    }
    return hash_bytes(buffer_get_bytes(&text));
}
