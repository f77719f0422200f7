/* The interface of bound definitions for other directories: the types, and the functions that create them. */
#pragma once

#include "export/document/bind/bound_types.h"
#include "export/document/bind/catalog.h"
#include "export/document/bind/match.h"
