/* Computes a BoundDefinition's `fingerprint` and `layout`. Both are stored: a change to either hash makes
 * every feed run a sweep. */
#pragma once

#include "export/document/bind/bound_types.h"

uint64_t fingerprint_hash_output(const BoundDefinition *definition);
uint64_t fingerprint_hash_layout(const BoundDefinition *definition);
