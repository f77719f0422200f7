// Shows a key's explanation and its current document.

import {fetchDocument, fetchExplanation} from "./api.js";
import {addSubmitListener, createBadge, createBlock, createButton, createElement, createNote, createSpan,
        getElement, renderInto, renderOptions, scrollToElement} from "./dom.js";
import {formatCount, formatSize, formatTime, renderRelativeTime} from "./format.js";
import {indentJson} from "./json_format.js";
import {getResendRestriction, store, subscribe} from "./store.js";

// In bytes. The layout of a whole large document would block the page for seconds.
const MAX_PREVIEW_SIZE = 64 * 1024;
const STATE_CLASS_NAMES = {current: "good", stale: "bad", failed: "bad", pending: "warn"};

let lookup = null; // {dataset, key, time, explanation, error}
let documentUrl = null;

function describeRun(run) {
  if (!run) return "none";
  const location = run.part ? `${run.run}/${run.part}, line ${formatCount(run.line)}`
                            : `${run.run} has no document with this key`;
  return `${location} (${run.current ? "the same as" : "differs from"} the database)`;
}

function describeMessage(message, now) {
  if (!message) return "none on record";
  return [`${message.op}, `, renderRelativeTime(message.time, now),
          `, version ${message.version}, cause ${message.cause}`];
}

function renderExplanation({dataset, key, time, explanation, error}, status) {
  if (error) return createNote("bad", `The lookup of ${dataset} ${key} at ${time} failed: ${error.message}`);
  if (!explanation) return createNote("quiet", `Looking up ${dataset} ${key}…`);
  const {state, reason, compared_with, run, last_message} = explanation;
  const hasFeed = status.datasets.some(({name, feed}) => name === dataset && feed);
  const facts = {"Reason": reason, "Newest run": describeRun(run),
                 "Last message": describeMessage(last_message, status.time)};
  return [
    createBlock("row", createElement("h3", {}, `${dataset} ${explanation.key}`),
      createBadge(STATE_CLASS_NAMES[state] ?? "quiet", state), createSpan("quiet", `at ${time}`),
      hasFeed && createSpan("end",
        createButton("Resend", {action: "resend", dataset, key: explanation.key}, getResendRestriction()))),
    createElement("dl", {class: "facts"}, Object.entries(facts).map(([name, value]) =>
      [createElement("dt", {}, name), createElement("dd", {}, value)])),
    createNote("warn", hasFeed && compared_with !== "feed" &&
      "This host does not have the publisher's state. Ask the publisher what the feed delivered.")];
}

function renderLookup({status}) {
  if (!status) return;
  renderOptions("lookup-dataset", status.datasets.map(({name}) => name));
  if (lookup) renderInto("explanation", renderExplanation(lookup, status));
}

async function loadPreview(dataset, key) {
  const blob = await fetchDocument(dataset, key);
  // With `stream`, the decoder drops a character that the slice cuts.
  const bytes = await blob.slice(0, MAX_PREVIEW_SIZE).arrayBuffer();
  return {blob, text: indentJson(new TextDecoder().decode(bytes, {stream: true}))};
}

function renderDocument({dataset, key}, {blob, text}) {
  documentUrl = URL.createObjectURL(blob);
  const extent = blob.size > MAX_PREVIEW_SIZE ? `The first ${formatSize(MAX_PREVIEW_SIZE)} of ` : "";
  return [
    createBlock("row", createSpan("quiet", `${extent}${formatSize(blob.size)}, as built from the database.`),
                createElement("a", {href: documentUrl, download: `${dataset}-${key}.json`}, "Download")),
    createElement("pre", {tabindex: 0, "aria-label": "Document"}, text)];
}

export async function lookUpDocument(dataset, key) {
  const current = lookup = {dataset, key, time: formatTime(Date.now())};
  getElement("lookup-dataset").value = dataset;
  getElement("lookup-key").value = key;
  URL.revokeObjectURL(documentUrl);
  renderInto("document");
  renderLookup(store);
  scrollToElement("explanation");
  const previewResults = Promise.allSettled([loadPreview(dataset, key)]);
  await fetchExplanation(dataset, key).then(explanation => current.explanation = explanation,
                                            error => current.error = error);
  if (current !== lookup) return;
  renderLookup(store);
  scrollToElement("explanation");
  const [{value: preview, reason: error}] = await previewResults;
  if (current !== lookup) return;
  if (preview) {
    renderInto("document", renderDocument(current, preview));
  } else if (error.status !== 404 && !current.error && error.message !== current.explanation.reason) {
    renderInto("document", createNote("bad", `Cannot get the document: ${error.message}`));
  }
}

// Repeats the shown lookup if it is of `dataset`, without moving the page.
export async function updateExplanation(dataset) {
  const current = lookup;
  if (current?.dataset !== dataset || !current.explanation) return;
  // After an error, the previous explanation remains with its time.
  const explanation = await fetchExplanation(dataset, current.key).catch(() => null);
  if (explanation) Object.assign(current, {explanation, time: formatTime(Date.now())});
  renderLookup(store);
}

export function initializeLookup() {
  addSubmitListener("lookup",
                    () => lookUpDocument(getElement("lookup-dataset").value, getElement("lookup-key").value));
  subscribe(renderLookup);
}
