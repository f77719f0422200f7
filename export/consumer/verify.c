#include "export/consumer/verify.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "export/feed/repair/sweep.h"
#include "export/run/digest_file.h"
#include "export/storage/file_verifier.h"
#include "sched/progress.h"

typedef struct {
    const VerifyRequest *request;
    Progress *progress;
    const char *name;
    const PartSummary *part; /* null for the digest file and the marker */
    ExpectedFile expected;

    FileDefect defect;
    GError *failure; /* null if the file is valid */
} FileCheck;

static bool count_chunk(void *context, Bytes chunk, GError **error) {
    FileCheck *check = context;
    check->progress->byte_count += chunk.size;
    return cancel_check(check->request->cancel, error);
}

/* The checksum was computed while the file was written, so decompressing it would detect nothing more. */
static bool check_file(void *argument, unsigned, GError **error) {
    FileCheck *check = argument;
    g_autofree char *path = g_build_filename(check->request->directory, check->name, nullptr);
    bool is_valid = file_verify(path, check->expected, count_chunk, check, &check->defect, &check->failure);
    if (!is_valid && check->defect == FILE_DEFECT_NONE)
        check->defect = FILE_DEFECT_CORRUPT; /* a read error */
    if (check->part) {
        check->progress->shard_count++;
        check->progress->document_count += check->part->document_count;
    }
    return cancel_check(check->request->cancel, error);
}

static bool report_defect(const FileCheck *check, GError **error) {
    static const char *const KINDS[] = {[FILE_DEFECT_MISSING] = "missing",
                                        [FILE_DEFECT_TOO_SHORT] = "short",
                                        [FILE_DEFECT_TOO_LONG] = "long",
                                        [FILE_DEFECT_CORRUPT] = "damaged"};
    const char *detail = check->defect == FILE_DEFECT_MISSING ? nullptr : check->failure->message;
    return check->request->visit(check->request->context, KINDS[check->defect],
                                 bytes_from_string(check->name), detail, error);
}

static bool check_listed_files(const VerifyRequest *request, const Manifest *manifest, GError **error) {
    Progress progress = {.activity = "verify",
                         .start_time = clock_get_monotonic(),
                         .expected_byte_count = manifest->size,
                         .expected_shard_count = manifest->file_count};
    size_t part_count = manifest->file_count, check_count = part_count;
    g_autofree FileCheck *checks = g_new(FileCheck, part_count + 2);
    for (size_t i = 0; i < part_count; i++) {
        const PartSummary *part = &manifest->files[i];
        checks[i] = (FileCheck){.name = part->name, .part = part, .expected = {part->size, &part->sha256}};
    }
    if (!json_object_get(manifest->json, DELIVERY_MEMBER))
        checks[check_count++] =
            (FileCheck){.name = DIGESTS_NAME, .expected = {UNKNOWN_FILE_SIZE, &manifest->digests_sha256}};
    checks[check_count++] = (FileCheck){.name = manifest->marker, .expected.size = UNKNOWN_FILE_SIZE};

    g_autoptr(Pool) pool = pool_new("verify", 2 * g_get_num_processors(), nullptr);
    for (FileCheck *check = checks; check < checks + check_count; check++) {
        check->request = request;
        check->progress = &progress;
        pool_submit(pool, check_file, check);
    }
    bool ok = progress_wait_for_pool(&progress, pool, error);
    for (FileCheck *check = checks; check < checks + check_count; check++) {
        if (ok && check->failure)
            ok = report_defect(check, error);
        g_clear_error(&check->failure);
    }
    return ok;
}

static bool report_unlisted_files(const VerifyRequest *request, const Manifest *manifest, GError **error) {
    g_autoptr(GPtrArray) names = manifest_list_file_names(manifest);
    g_autoptr(GHashTable) listed_names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < names->len; i++)
        g_hash_table_add(listed_names, names->pdata[i]);
    g_autoptr(GPtrArray) entries = directory_list(request->directory, error);
    for (guint i = 0; entries && i < entries->len; i++)
        if (!g_hash_table_contains(listed_names, entries->pdata[i]) &&
            !request->visit(request->context, "stray", bytes_from_string(entries->pdata[i]), nullptr, error))
            return false;
    return entries != nullptr;
}

bool verify_files(const VerifyRequest *request, Manifest **manifest, GError **error) {
    *manifest = nullptr;
    if (!g_file_test(request->directory, G_FILE_TEST_IS_DIR))
        return fail_with_code(error, ERROR_NOT_FOUND, "%s is not a directory", request->directory);
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(Manifest) parsed_manifest = manifest_read(request->directory, &local_error);
    if (error_has_code(local_error, ERROR_NOT_FOUND))
        return request->visit(request->context, "missing", BYTES(MANIFEST_NAME), nullptr, error);
    if (!parsed_manifest && !error_has_code(local_error, ERROR_CORRUPT) &&
        !error_has_code(local_error, ERROR_TOO_LARGE))
        return fail_with_cause(error, &local_error);
    if (!parsed_manifest || !manifest_validate(parsed_manifest, &local_error))
        return request->visit(request->context, "damaged", BYTES(MANIFEST_NAME),
                              error_get_message(local_error), error);
    *manifest = g_steal_pointer(&parsed_manifest);
    return check_listed_files(request, *manifest, error) && report_unlisted_files(request, *manifest, error);
}

typedef struct {
    const VerifyRequest *request;
    DigestDiff *diff;
} SourceCheck;

static bool add_expected_key(void *context, Bytes key, Digest digest, GError **error) {
    const SourceCheck *check = context;
    digest_diff_add_expected(check->diff, key, digest.hash);
    return cancel_check(check->request->cancel, error);
}

static bool report_key(void *context, Bytes key, const uint64_t *hash, GError **error) {
    const SourceCheck *check = context;
    const char *kind = !hash ? "gone" : digest_diff_is_expected(check->diff, key) ? "changed" : "new";
    return cancel_check(check->request->cancel, error) &&
           check->request->visit(check->request->context, kind, key, nullptr, error);
}

bool verify_source(const VerifyRequest *request, const Manifest *manifest, const Config *config,
                   GError **error) {
    const DatasetConfig *dataset = config_find_dataset(config, manifest->dataset, error);
    if (!dataset)
        return false;
    g_autofree char *path = g_build_filename(request->directory, DIGESTS_NAME, nullptr);
    FileDefect defect;
    ExpectedFile expected = {UNKNOWN_FILE_SIZE, &manifest->digests_sha256};
    if (!file_verify(path, expected, nullptr, nullptr, &defect, nullptr))
        return fail_with_code(error, ERROR_CORRUPT,
                              "%s is missing or corrupt, so the run's keys cannot be compared", path);
    g_autoptr(DigestDiff) diff = digest_diff_new_without_state();
    SourceCheck check = {request, diff};
    if (!digest_file_read(path, add_expected_key, &check, error))
        return false;
    Progress progress = {.activity = "verify"};
    g_autofree char *definition =
        sweep_collect_digests(config, &config->source, dataset, diff, &progress, request->cancel, error);
    if (!definition)
        return false;
    if (!g_str_equal(definition, manifest->definition))
        log_warning("the definition of `%s` has changed since the run was exported", dataset->name);
    return digest_diff_finish(diff, report_key, &check, error);
}
