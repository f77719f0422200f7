/* The current version of each dictionary, replaced atomically. Thread-safe. While an entry is null, its
 * lookups query the server. */
#pragma once

#include "cache/dictionary.h"

typedef struct DictionaryCache DictionaryCache;

DictionaryCache *dictionary_cache_new(size_t count);
void dictionary_cache_free(DictionaryCache *cache);

/* Returns an array that holds a reference to each current dictionary. The caller unrefs it. */
GPtrArray *dictionary_cache_pin(DictionaryCache *cache);

/* Clears one entry or all, and increments their generations, which invalidates loads in progress. */
void dictionary_cache_invalidate(DictionaryCache *cache, size_t index);
void dictionary_cache_invalidate_all(DictionaryCache *cache);

/* Get the generation before reading the source. dictionary_cache_install returns false, and installs
 * nothing, if the entry was invalidated since. */
uint64_t dictionary_cache_get_generation(DictionaryCache *cache, size_t index);
bool dictionary_cache_install(DictionaryCache *cache, size_t index, uint64_t generation,
                              Dictionary *dictionary);
