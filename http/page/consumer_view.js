// Renders the consumers that the service runs: destinations and search indexes.

import {createBadge, createBlock, createButton, createCard, createElement, createNote, createProgress,
        createSpan, createTable} from "./dom.js";
import {formatCount, formatDuration, formatQuantity, joinDetails, renderRelativeTime} from "./format.js";

const INDEX_CLASS_NAMES = {following: "good", failing: "bad", standby: "quiet"};

function renderDeliveryState({pushing, pending_runs, last_run, problem}) {
  if (problem) return createBadge("bad", "failing");
  if (pushing) return createBadge("warn", "pushing");
  if (pending_runs) return createBadge("warn", `${formatQuantity(pending_runs, "run")} pending`);
  return last_run ? createBadge("good", "delivered") : createBadge("quiet", "no run");
}

function describeChanges(changes, now) {
  if (!changes) return "not delivered";
  if (!changes.active) return "by the publisher";
  return [joinDetails(formatQuantity(changes.rows, "row"),
                      changes.lag_seconds !== null && `lag ${formatDuration(changes.lag_seconds)}`),
          changes.gap_since &&
            createSpan("bad", " · a gap began ", renderRelativeTime(changes.gap_since, now))];
}

function renderDestination({name, url, format, datasets}, now) {
  const rows = datasets.map(dataset => [
    createSpan("wrap", dataset.name), renderDeliveryState(dataset),
    createSpan("wrap", dataset.last_run ?? "none"),
    createSpan("wrap", describeChanges(dataset.changes, now))]);
  return createBlock("stack",
    createBlock("row", createElement("h3", {}, name), createNote("quiet", joinDetails(url, format))),
    createTable(["Dataset", "Runs", "Last delivered", "Changes"], rows),
    datasets.map(dataset => [dataset.problem, dataset.changes?.problem].map(problem =>
      createNote("bad", problem && `${dataset.name}: ${problem}`))));
}

export function renderDestinationsCard({destinations, time}) {
  return createCard("destinations", "Destinations", null,
                    destinations.map(destination => renderDestination(destination, time)));
}

function renderIndexLoad({index, documents, expected_documents}) {
  const text =
    `Loading ${index}: ${formatCount(documents)} of ${formatQuantity(expected_documents, "document")}.`;
  return createProgress("Index", text, documents / (expected_documents || 1));
}

export function renderIndex(dataset, index) {
  const {alias, url, state, previous, lag_seconds, written, rejected_keys, rejected, load, problem} = index;
  const details = joinDetails(url, index.index && `serves ${index.index}`, previous && `previous ${previous}`,
                              `lag ${formatDuration(lag_seconds)}`, `${formatCount(written)} written`);
  const rejectedRows = rejected.map(({key, reason, attempts}) => [
    createSpan("wrap", key), createSpan("wrap", reason), formatCount(attempts),
    createBlock("row", createButton("Look up", {action: "look-up", dataset, key}, null, ["index", key]))]);
  return createBlock("stack index",
    createBlock("row", createElement("h3", {}, `Index ${alias}`),
                createBadge(INDEX_CLASS_NAMES[state] ?? "warn", state), createNote("quiet", details)),
    createNote("bad", problem),
    load && renderIndexLoad(load),
    rejected_keys > 0 && [createNote("warn", `The index rejected ${formatQuantity(rejected_keys, "key")}.`),
                          createTable(["Key", "Reason", "#Attempts?", ""], rejectedRows)]);
}
