#include "base/clock.h"
#include "http/metrics.h"
#include "http/status_json.h"
#include "tests/unit.h"

constexpr int64_t SAMPLE_TIME = 1'800'000'000 * SECOND; /* 2027-01-15T08:00:00Z */

/* `video` has a feed, a run and a running export. `idle` has none of them. */
static ServiceStatus *create_status() {
    static const RunSummary run = {.name = "r1",
                                   .snapshot = "shared",
                                   .sequence = 7,
                                   .document_count = 20,
                                   .size = 21,
                                   .raw_size = 22,
                                   .file_count = 23,
                                   .start_time = SAMPLE_TIME - 3 * SECOND,
                                   .snapshot_time = SAMPLE_TIME - 2 * SECOND,
                                   .finish_time = SAMPLE_TIME - SECOND};
    ServiceStatus *status = service_status_new();
    status->time = SAMPLE_TIME;
    status->disk_free_size = 100;
    status->disk_total_size = 200;
    status->feed = (FeedStatus){.state = FEED_RUNNING,
                                .capture_mode = "binlog",
                                .transport = "files",
                                .server_name = "db1:3306",
                                .lag = 1'500'999};
    vector_append(&status->feed.history,
                  (LagSample){.time = SAMPLE_TIME, .lag = SECOND / 2, .pending_count = 9});
    DatasetStatus video = {.name = "video", .runs = {&run, 1}, .has_feed = true};
    video.export = (ExportStatus){
        .next_run_time = SAMPLE_TIME, .is_running = true, .failure_count = 2, .error_message = "disk full"};
    video.export.progress = (ExportProgressStatus){.fraction = 0.25,
                                                   .document_count = 10,
                                                   .expected_document_count = 40,
                                                   .shard_count = 1,
                                                   .expected_shard_count = 4,
                                                   .duration = 2 * SECOND};
    video.feed = (DatasetFeedStatus){
        .topic = "videos", .lag = 1'500'999, .failed_key_count = 17, .has_sweep_request = true};
    video.feed.counts =
        (FeedCounts){.marked = 11, .merged = 12, .sent = 13, .deleted = 14, .failed = 15, .pending = 16};
    vector_append(&status->datasets, video);
    vector_append(&status->datasets, (DatasetStatus){.name = "idle"});
    vector_append(&status->dictionaries, (DictionarySummary){.name = "tag", .entry_count = 30, .size = 31});
    return status;
}

/* Takes ownership of `actual`. `expected` is compact JSON with single quotes. */
static void assert_json(json_t *actual, const char *expected) {
    g_autofree char *actual_text = json_dumps(actual, JSON_COMPACT);
    json_decref(actual);
    g_autofree char *expected_text = g_strdup(expected);
    ASSERT_BYTES(bytes_from_string(actual_text), g_strdelimit(expected_text, "'", '"'));
}

TEST(status_json_has_every_member_in_order) {
    g_autoptr(ServiceStatus) status = create_status();
    json_t *rendered = status_json_render(status);
    CU_ASSERT_EQUAL(json_object_del(rendered, "version"), 0);
    assert_json(
        rendered,
        "{'time':'2027-01-15T08:00:00.000Z','healthy':true,'problems':[],'faults':[],"
        "'disk':{'free_bytes':100,'total_bytes':200},'max_rows_per_second':null,'datasets':["
        "{'name':'video','next_run':'2027-01-15T08:00:00.000Z','overdue':false,"
        "'export':{'running':true,'problem':'disk "
        "full','failures':2,'restarts':0,'waiting_for':null,'progress':{'planning':false,"
        "'fraction':0.25,'documents':10,'expected_documents':40,'shards':1,'expected_shards':4,"
        "'seconds':2.0}},'runs':[{'run':'r1','sequence':7,'documents':20,'bytes':21,'raw_bytes':22,"
        "'files':23,'snapshot':'shared','started':'2027-01-15T07:59:57.000Z',"
        "'snapshot_time':'2027-01-15T07:59:58.000Z','finished':'2027-01-15T07:59:59.000Z'}],"
        "'feed':{'topic':'videos','lag_seconds':1.5,'pending':16,'in':11,'sent':13,'deleted':14,"
        "'merged':12,'failed':15,'failed_keys':17,'problem':null,"
        "'sweep':{'running':false,'requested':true,'waiting_for':null,'postponed_until':null,'periodic':null,"
        "'due':null,"
        "'finished':null,'seconds':0.0}},'index':null},"
        "{'name':'idle','next_run':null,'overdue':false,"
        "'export':{'running':false,'problem':null,'failures':0,'restarts':0,'waiting_for':null,'progress':"
        "null},'runs':[],'feed':null,'index':null}],"
        "'feed':{'state':'running','mode':'binlog','transport':'files','server':'db1:3306','problem':null,"
        "'lag_seconds':1.5,'history':[[1800000000,0.5,9]]},'dictionaries':["
        "{'name':'tag','entries':30,'bytes':31,'cached':false,'refreshed':null,'problem':null}],"
        "'destinations':[]}");
}

static void add_warning(ServiceStatus *status) {
    ServiceFault fault = {
        .kind = FAULT_DICTIONARY_FAILING, .dictionary_name = "tag", .start_time = SAMPLE_TIME};
    service_status_add_fault(status, fault, "cause 0", "fault %d", 0);
}

static void add_critical_faults(ServiceStatus *status) {
    service_status_add_fault(
        status,
        (ServiceFault){.kind = FAULT_RUN_OVERDUE, .severity = SEVERITY_CRITICAL, .dataset_name = "video"},
        "cause 1", "fault %d", 1);
    service_status_add_fault(status,
                             (ServiceFault){.kind = FAULT_FEED_START_FAILING, .severity = SEVERITY_CRITICAL},
                             nullptr, "fault %d", 2);
}

TEST(health_lists_only_critical_faults_without_causes) {
    g_autoptr(ServiceStatus) status = create_status();
    add_warning(status);
    assert_json(status_json_render_health(status), "{'healthy':true,'problems':[]}");
    add_critical_faults(status);
    assert_json(status_json_render_health(status),
                "{'healthy':false,'problems':['fault 1','fault 2'],'error':'fault 1'}");
}

TEST(status_json_lists_all_faults_with_causes) {
    g_autoptr(ServiceStatus) status = create_status();
    add_warning(status);
    add_critical_faults(status);
    g_autoptr(json_t) rendered = status_json_render(status);
    assert_json(json_incref(json_object_get(rendered, "problems")), "['fault 1: cause 1','fault 2']");
    const json_t *faults = json_object_get(rendered, "faults");
    CU_ASSERT_EQUAL(json_array_size(faults), 3);
    assert_json(
        json_incref(json_array_get(faults, 0)),
        "{'kind':'dictionary_failing','dataset':null,'dictionary':'tag','destination':null,'critical':false,"
        "'since':'2027-01-15T08:00:00.000Z','message':'fault 0: cause 0'}");
}

TEST(metrics_omit_samples_without_value) {
    g_autoptr(ServiceStatus) status = create_status();
    g_auto(Buffer) text = {};
    metrics_append(&text, status);
    g_autoptr(GRegex) comment_or_prefix = g_regex_new("^(#.*\n|rowfold_)", G_REGEX_MULTILINE, 0, nullptr);
    g_autofree char *samples =
        g_regex_replace_literal(comment_or_prefix, buffer_get_string(&text), -1, 0, "", 0, nullptr);
    ASSERT_BYTES(bytes_from_string(g_strdelimit(samples, "\"", '\'')),
                 "healthy 1\ndisk_free_bytes 100\ndisk_total_bytes 200\nfeed_running 1\n"
                 "feed_lag_seconds{dataset='video'} 1.5\nfeed_pending{dataset='video'} 16\n"
                 "feed_failed_keys{dataset='video'} 17\nfeed_in_total{dataset='video'} 11\n"
                 "feed_sent_total{dataset='video'} 13\nfeed_deleted_total{dataset='video'} 14\n"
                 "feed_merged_total{dataset='video'} 12\nfeed_failed_total{dataset='video'} 15\n"
                 "export_running{dataset='video'} 1\nexport_running{dataset='idle'} 0\n"
                 "export_overdue{dataset='video'} 0\nexport_overdue{dataset='idle'} 0\n"
                 "export_failures{dataset='video'} 2\nexport_failures{dataset='idle'} 0\n"
                 "export_last_success_timestamp_seconds{dataset='video'} 1799999999\n"
                 "export_last_documents{dataset='video'} 20\nexport_last_bytes{dataset='video'} 21\n"
                 "dictionary_entries{dictionary='tag'} 30\n");
}

TEST(metrics_report_types_faults_and_paused_feed) {
    g_autoptr(ServiceStatus) status = create_status();
    status->feed.state = FEED_PAUSED;
    add_warning(status);
    add_critical_faults(status);
    g_auto(Buffer) text = {};
    metrics_append(&text, status);
    CU_ASSERT_PTR_NOT_NULL(strstr(buffer_get_string(&text),
                                  " gauge\n"
                                  "rowfold_fault{kind=\"dictionary_failing\",dictionary=\"tag\"} 1\n"
                                  "rowfold_fault{kind=\"run_overdue\",dataset=\"video\"} 1\n"
                                  "rowfold_fault{kind=\"feed_start_failing\"} 1\n#"));
    CU_ASSERT_PTR_NOT_NULL(strstr(buffer_get_string(&text), " gauge\nrowfold_healthy 0\n"));
    CU_ASSERT_PTR_NOT_NULL(strstr(buffer_get_string(&text), " gauge\nrowfold_feed_running 0\n"));
    CU_ASSERT_PTR_NOT_NULL(strstr(buffer_get_string(&text), "# TYPE rowfold_feed_sent_total counter\n"));
}
