// Renders one dataset: its export, runs, feed and index.

import {renderShardChart} from "./charts.js";
import {renderIndex} from "./consumer_view.js";
import {createBadge, createBlock, createButton, createCard, createElement, createNote, createProgress,
        createSpan, createTable} from "./dom.js";
import {formatCount, formatDuration, formatQuantity, formatSize, getSecondsBetween,
        renderRelativeTime} from "./format.js";
import {getWriteRestriction} from "./store.js";

const BLOCKING_FAULT_KINDS = ["table_locked", "bind_failing", "publish_failing"];
const WAIT_REASONS = {
  threads_running: "the database to be less busy",
  replica_lag: "the replica to catch up",
  schema_change: "a schema change",
};

const describeWait = reason => reason && `Waiting for ${WAIT_REASONS[reason] ?? reason}.`;

function renderExportProgress({progress, waiting_for}) {
  const wait = createSpan("warn", " ", describeWait(waiting_for));
  if (!progress || progress.planning) return createProgress("Export", ["Planning an export.", wait]);
  const {fraction, documents, expected_documents, shards, expected_shards, seconds} = progress;
  const text = `Exporting for ${formatDuration(seconds)}: ${formatCount(documents)} of about ` +
    `${formatCount(expected_documents)} documents, ${formatCount(shards)} of ` +
    `${formatQuantity(expected_shards, "shard")}.`;
  return createProgress("Export", [text, wait], fraction);
}

function renderRunsTable(dataset, runs, now) {
  if (!runs.length) return createNote("quiet", "No finished run yet.");
  const headings =
    ["Run", "Finished", "Snapshot?", "#Took?", "#Documents", "#Parts?", "#JSON?", "#On disk?", ""];
  return createTable(headings, runs.map(run => [
    createSpan("wrap", run.run), renderRelativeTime(run.finished, now), run.snapshot,
    formatDuration(getSecondsBetween(run.started, run.finished)), formatCount(run.documents),
    formatCount(run.files), formatSize(run.raw_bytes), formatSize(run.bytes),
    createBlock("row", createButton("Files", {action: "list-files", dataset, run: run.run}))]));
}

function renderShardCharts(files) {
  return createBlock("pair",
    renderShardChart("Shard sizes (JSON)", files.map(file => file.raw_bytes), formatSize),
    renderShardChart("Shard times", files.map(file => file.milliseconds / 1000), formatDuration));
}

function renderSweepState(sweep, now) {
  const {running, requested, waiting_for, postponed_until, periodic, finished, seconds} = sweep;
  const activity = running ? ["One is running. ", describeWait(waiting_for)]
    : postponed_until ? ["A cancelled one starts again ", renderRelativeTime(postponed_until, now), "."]
    : requested && "One is requested.";
  return createNote("quiet", [
    `Sweeps: ${periodic ? `periodic, because ${periodic}` : "on request, or if overdue"}. `,
    finished && [`The last took ${formatDuration(seconds)}, `, renderRelativeTime(finished, now), ". "],
    createSpan("warn", activity)]);
}

// A feed that is not running does not read changes, so `pending` is only a lower bound of its backlog.
function renderFeedCounts(feed, feedState) {
  const hasUnreadChanges = feedState === "paused" || feedState === "starting";
  const createFigure = (name, value, className) =>
    createBlock(null, createElement("dt", {}, name), createElement("dd", {class: className}, value));
  return [
    createElement("dl", {class: "figures"},
      feedState !== "standby" && createFigure("Feed lag", formatDuration(feed.lag_seconds)),
      createFigure("Pending keys", hasUnreadChanges ? "unknown" : formatCount(feed.pending),
                   hasUnreadChanges && "warn"),
      createFigure("Failed keys", formatCount(feed.failed_keys), feed.failed_keys > 0 && "bad")),
    createNote("warn", hasUnreadChanges && `Queued so far: ${formatQuantity(feed.pending, "key")}. ` +
                                           `Changes are not read while the feed is ${feedState}.`),
    createNote("quiet totals",
      `Totals on this host: ${formatQuantity(feed.in, "key")} queued, ` +
      `${formatQuantity(feed.sent, "document")} and ${formatQuantity(feed.deleted, "delete")} sent, ` +
      `${formatCount(feed.merged)} merged with a pending key, ` +
      `${formatQuantity(feed.failed, "failed attempt")}.`)];
}

// One button starts or cancels the job, so that it keeps the focus.
function renderJobButton(dataset, job, label, isRunning, disabledReason) {
  const action = isRunning ? `cancel-${job}` : job;
  return createButton(isRunning ? `Cancel ${job}` : label, {action, dataset},
                      getWriteRestriction() ?? disabledReason, [job, dataset]);
}

function renderSweepButton(dataset, {running, requested, postponed_until}) {
  const isWaiting = requested && !running && !postponed_until;
  return renderJobButton(dataset, "sweep", "Sweep", running, isWaiting ? "A sweep is requested." : null);
}

// `manifest` is that of the newest run, or undefined until it is loaded.
export function renderDatasetCard(dataset, status, manifest) {
  const {name, next_run, overdue, export: job, runs, feed, index} = dataset, now = status.time;
  const blockingFault =
    status.faults.find(fault => fault.dataset === name && BLOCKING_FAULT_KINDS.includes(fault.kind));
  const failureCount = job.failures > 1 ? ` ${job.failures} times` : "";
  return createCard(`dataset-${name}`, name,
    [blockingFault && createBadge("bad", "blocked"),
     overdue && createBadge("bad", "overdue"),
     createSpan("quiet", next_run ? ["next run ", renderRelativeTime(next_run, now)] : "no schedule",
                feed ? ` · topic ${feed.topic}` : " · not in the feed"),
     createSpan("row end", renderJobButton(name, "export", "Export", job.running),
                feed && renderSweepButton(name, feed.sweep))],
    createNote("bad", blockingFault?.message),
    createNote("bad", job.problem && `Export failed${failureCount}: ${job.problem}`),
    job.running && renderExportProgress(job),
    renderRunsTable(name, runs, now),
    runs.length > 0 && manifest?.files.length > 1 && renderShardCharts(manifest.files),
    feed && createBlock("stack", renderFeedCounts(feed, status.feed.state),
                        renderSweepState(feed.sweep, now)),
    index && renderIndex(name, index));
}
