#include "export/consumer/push/receipt.h"

#include "export/storage/storage_json.h"

static char *locate_receipt(const char *staging_location, const PushFile *file) {
    return g_strconcat(staging_location, "/", file->summary.name, RECEIPT_EXTENSION, nullptr);
}

bool receipt_write(const PushJob *job, Storage *storage, const PushFile *file, GError **error) {
    g_autofree char *location = locate_receipt(job->staging_location, file);
    g_autoptr(json_t) json = json_pack("{sI ss sI ss*}", "bytes", (json_int_t)file->summary.size, "sha256",
                                       file->summary.sha256.text, "invalid_dates",
                                       (json_int_t)file->invalid_date_count, "upload_id", file->upload_id);
    return storage_write_json(storage, location, json, error);
}

bool receipt_read(Storage *storage, const char *staging_location, PushFile *file, bool *is_found,
                  GError **error) {
    g_autofree char *location = locate_receipt(staging_location, file);
    g_autoptr(json_t) json = nullptr;
    if (!storage_read_optional_json(storage, location, &json, error))
        return false;
    json_int_t size, invalid_date_count;
    const char *sha256, *upload_id = "";
    *is_found = json && json_unpack(json, "{sI ss sI s?s}", "bytes", &size, "sha256", &sha256,
                                    "invalid_dates", &invalid_date_count, "upload_id", &upload_id) == 0;
    if (!*is_found)
        return true;
    file->summary.size = (uint64_t)size;
    g_strlcpy(file->summary.sha256.text, sha256, sizeof file->summary.sha256.text);
    file->invalid_date_count = (uint64_t)invalid_date_count;
    g_free(file->upload_id);
    file->upload_id = *upload_id ? g_strdup(upload_id) : nullptr;
    return true;
}
