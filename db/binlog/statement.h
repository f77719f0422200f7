/* Classifies a logged statement by its leading keywords. */
#pragma once

#include "db/binlog/event.h"

/* The result refers to `statement` and `default_database`. */
Event statement_classify(Bytes statement, Bytes default_database);
