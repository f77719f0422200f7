/* Small finished runs on disk, for the tests of manifests, run names and retention. */
#pragma once

#include "base/clock.h"
#include "base/file.h"
#include "export/run/runs.h"
#include "tests/unit.h"

#define SAMPLE_DAY (20820 * DAY) /* 2027-01-02 */

static inline void create_sample_file(const char *directory, const char *name) {
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    CU_ASSERT(g_file_set_contents_full(path, "{}\n", -1, G_FILE_SET_CONTENTS_NONE, 0644, nullptr));
}

/* Publishes a run of two parts in `directory`. */
static inline void create_sample_run(const char *directory, const char *name, int64_t sequence,
                                     int64_t start_time) {
    g_autofree char *staging_path = g_build_filename(directory, ".unfinished", nullptr);
    g_autoptr(json_t) key = json_pack("[s]", "id");
    Checksum checksum = sha256_hash_bytes(BYTES("{}\n"));
    PartSummary parts[] = {
        {.name = "part-00000.jsonl", .document_count = 1, .size = 3, .raw_size = 3, .sha256 = checksum},
        {.name = "part-00001.jsonl",
         .document_count = 2,
         .size = 3,
         .raw_size = UINT64_C(1) << 40,
         .sha256 = checksum},
    };
    Manifest manifest = {.dataset = "video",
                         .run = name,
                         .marker = "_SUCCESS",
                         .snapshot = "single",
                         .definition = "0",
                         .sequence = sequence,
                         .started = start_time,
                         .snapshot_time = start_time,
                         .finished = start_time + MINUTE,
                         .key = key,
                         .digests_sha256 = checksum,
                         .files = parts,
                         .file_count = 2};
    REQUIRE(directory_create(staging_path, nullptr));
    create_sample_file(staging_path, parts[0].name);
    create_sample_file(staging_path, parts[1].name);
    create_sample_file(staging_path, DIGESTS_NAME);
    CU_ASSERT(manifest_write(&manifest, staging_path, nullptr) &&
              runs_publish(staging_path, name, manifest.marker, nullptr));
}
