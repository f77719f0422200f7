// Renders the header, and the sections that concern the whole service.

import {renderHistoryChart} from "./charts.js";
import {renderDestinationsCard} from "./consumer_view.js";
import {renderDatasetCard} from "./dataset_view.js";
import {createBadge, createBlock, createButton, createCard, createNote, createSpan,
        createTable, getElement, renderInto, setDisabledReason} from "./dom.js";
import {formatCount, formatDuration, formatQuantity, formatSize, formatTime, joinDetails,
        renderRelativeTime} from "./format.js";
import {getResendRestriction, getWriteRestriction, isManualStandby} from "./store.js";

const MAX_FAILED_ROW_COUNT = 200;

// Returns a class name and a label.
function describeHealth(status, statusError) {
  if (statusError) return statusError.status === 401 ? ["quiet", "signed out"] : ["bad", "unreachable"];
  if (!status.healthy) return ["bad", "unhealthy"];
  const warnings = joinDetails(status.faults.length && formatQuantity(status.faults.length, "fault"),
                               status.feed.state === "paused" && "feed paused");
  return warnings ? ["warn", warnings] : ["good", "healthy"];
}

function renderHeader(status, statusError) {
  const [className, label] = describeHealth(status, statusError);
  document.title = className === "good" ? "rowfold" : `rowfold: ${label}`;
  const details = status && joinDetails(
    status.version, `${formatSize(status.disk.free_bytes)} free of ${formatSize(status.disk.total_bytes)}`,
    formatTime(status.time));
  renderInto("summary", createBadge(className, label), status?.read_only && createBadge("quiet", "read-only"),
             createSpan("quiet end", details));
  getElement("unreachable").hidden = !statusError || statusError.status === 401;
  renderInto("unreachable", statusError && `Cannot get the service status: ${statusError.message}.`,
             statusError && status && ` This is its state at ${formatTime(status.time)}.`);
}

function renderFaultsCard({faults, time}) {
  return createCard("faults", "Faults", null, faults.map(({critical, message, since}) =>
    createNote(critical ? "bad" : "warn",
               [message, " ", createSpan("quiet", "began ", renderRelativeTime(since, time))])));
}

function describeRole(feed) {
  if (feed.state === "paused")
    return "publisher" in feed ? "This host is paused, so a standby takes over if there is one."
      : "Changes are neither read nor published. The feed catches up when it resumes.";
  if (isManualStandby(feed)) return "This host is a standby. It exports, but does not publish.";
  if (!("publisher" in feed)) return null;
  if (feed.state === "running") return `This host publishes${feed.publisher ? `: ${feed.publisher}` : ""}.`;
  return feed.publisher ? `The publisher is ${feed.publisher}.` : "No host is known to publish.";
}

function renderFeedButton(feed) {
  const [label, action] = feed.state === "paused" ? ["Resume", "resume"]
    : isManualStandby(feed) ? ["Promote", "promote"] : ["Pause", "pause"];
  return createButton(label, {action}, getWriteRestriction(), "feed");
}

function renderFeedCard(feed) {
  const {state, mode, transport, server, problem, lag_seconds, history} = feed;
  if (state === "off") return createCard("feed", "Feed", createBadge("quiet", state));
  const className = state === "running" && !problem ? "good" : state === "standby" ? "quiet" : "warn";
  const details = joinDetails(mode && `changes by ${mode}`, server && `from ${server}`, `to ${transport}`,
                              state !== "standby" && `lag ${formatDuration(lag_seconds)}`);
  return createCard("feed", "Feed",
    [createBadge(className, state), createSpan("quiet grow", details),
     createSpan("end", renderFeedButton(feed))],
    createNote(state === "paused" && "warn", describeRole(feed)),
    createNote("bad", problem),
    history.length > 1 && state !== "standby" && createBlock("pair",
      renderHistoryChart("Lag", history, 1, formatDuration),
      state === "running" && renderHistoryChart("Pending keys", history, 2, formatCount)));
}

function renderFailedKeyRow({dataset, key, reason, attempts, retry_at}, {feed, time}) {
  const buttons = createBlock("row",
    createButton("Look up", {action: "look-up", dataset, key}),
    createButton("Retry", {action: "resend", dataset, key}, getResendRestriction()));
  return [[createSpan("wrap", key), createSpan("quiet wrap", dataset)], createSpan("wrap", reason),
          formatCount(attempts), feed.state === "running" ? renderRelativeTime(retry_at, time) : "suspended",
          buttons];
}

function renderFailedCard(status, failedKeys) {
  const failingDatasets = status.datasets.filter(({feed}) => feed?.failed_keys);
  const totalCount = failingDatasets.reduce((sum, {feed}) => sum + feed.failed_keys, 0);
  if (!totalCount) return null;
  const rows = failedKeys.slice(0, MAX_FAILED_ROW_COUNT).map(entry => renderFailedKeyRow(entry, status));
  const retryButtons = failingDatasets.map(({name}) =>
    createButton(`Retry all of ${name}`, {action: "retry-failed", dataset: name}, getResendRestriction()));
  return createCard("failed", "Failed keys",
    [createSpan("quiet", totalCount > rows.length && `${rows.length} of `, formatCount(totalCount)),
     createSpan("row end", retryButtons)],
    createTable(["Key", "Reason", "#Attempts?", "Next attempt?", ""], rows));
}

function renderDictionariesCard({dictionaries, feed, time}) {
  if (feed.state !== "running")
    return createCard("dictionaries", "Dictionaries",
                      createSpan("quiet", "Cached only while the feed runs."));
  const rows = dictionaries.map(({name, cached, refreshed, entries, bytes}) => [
    createSpan("wrap", name), cached ? "memory" : "server", renderRelativeTime(refreshed, time),
    formatCount(entries), formatSize(bytes),
    createBlock("row",
      createButton("Refresh", {action: "refresh-dictionary", dictionary: name}, getWriteRestriction()))]);
  return createCard("dictionaries", "Dictionaries", null,
    createTable(["Name", "Read from?", "Refreshed", "#Entries", "#Size?", ""], rows),
    dictionaries.map(({name, problem}) => createNote("bad", problem && `${name}: ${problem}`)));
}

function renderThrottleForm({max_rows_per_second: rate}) {
  renderInto("throttle-state",
             rate ? `Each export or sweep reads at most ${formatQuantity(rate, "row")} a second.`
                  : "Exports and sweeps have no rate limit.");
  setDisabledReason(getElement("throttle-set"), getWriteRestriction());
  setDisabledReason(getElement("throttle-lift"), getWriteRestriction() ?? (rate ? null : "No limit is set."));
}

export function renderStatus({status, statusError, failedKeys, manifests}) {
  renderHeader(status, statusError);
  getElement("main").hidden = !status;
  getElement("main").classList.toggle("stale", Boolean(statusError));
  if (!status) return;
  renderInto("overview", status.faults.length > 0 && renderFaultsCard(status), renderFeedCard(status.feed),
             renderFailedCard(status, failedKeys));
  renderInto("datasets",
             status.datasets.map(dataset => renderDatasetCard(dataset, status, manifests.get(dataset.name))));
  renderInto("details", status.destinations.length > 0 && renderDestinationsCard(status),
             status.dictionaries.length > 0 && renderDictionariesCard(status));
  renderThrottleForm(status);
}
