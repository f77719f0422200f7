// Resends keys, and keeps the answer current until they are delivered.

import {fetchExplanation, requestJson} from "./api.js";
import {addSubmitListener, createElement, createNote, getElement, renderInto, renderOptions, scrollToElement,
        setDisabledReason} from "./dom.js";
import {formatCount, formatQuantity, formatTime, getSecondsBetween} from "./format.js";
import {updateExplanation} from "./lookup.js";
import {getResendRestriction, refreshStatus, store, subscribe} from "./store.js";

// Of each outcome: sent, deleted and failed.
const MAX_LISTED_KEY_COUNT = 20;

// The last resend. Its `phase` is sending, rejected, unanswered, queued, dequeued or answered.
let resend = null;

const isDeleted = ({state}) => state === "absent" || state === "excluded";

// Returns a class name and a sentence.
function summarizeResend({phase, report, error, explanations, refreshCount}) {
  switch (phase) {
    case "sending":
      return ["quiet", "Sending…"];
    case "rejected":
      return ["bad", error.message];
    case "unanswered":
      return store.refreshCount > refreshCount && !store.statusError
        ? ["warn", "The keys may not have been queued. The service responds again, so resend them."]
        : ["bad", `The keys may not have been queued: ${error.message}.`];
    case "queued":
      return ["warn", `Queued ${formatQuantity(report.queued, "key")}; not delivered yet` +
                      (store.status.feed.state === "paused" ? ", because the feed is paused." : ".")];
    case "dequeued": {
      const listed = [...explanations.values()];
      const className = listed.some(({state}) => state === "failed") ? "bad"
        : listed.some(isDeleted) ? "warn" : "good";
      return [className, `The feed has processed ${formatQuantity(report.queued, "key")}.`];
    }
  }
  const {sent, deleted, failed = []} = report;
  if (!sent && !deleted.length && !failed.length) return ["good", "No key is on the failed list."];
  return [failed.length ? "bad" : deleted.length ? "warn" : "good",
          `Sent ${formatQuantity(sent, "document")}` +
          (deleted.length ? ` and ${formatQuantity(deleted.length, "delete")}` : "") +
          (failed.length ? `; ${formatQuantity(failed.length, "key")} failed.` : ".")];
}

// Returns a Map from each listed key to its outcome.
function listOutcomes({keys, queued, deleted = [], failed = []}) {
  const deletedKeys = new Set(deleted), failedKeys = new Set(failed.map(({key}) => key));
  return new Map([
    ...failed.slice(0, MAX_LISTED_KEY_COUNT).map(({key, reason}) => [key, `failed: ${reason}`]),
    ...deleted.slice(0, MAX_LISTED_KEY_COUNT).map(key => [key, "deleted"]),
    ...keys.filter(key => !deletedKeys.has(key) && !failedKeys.has(key))
      .map(key => [key, queued ? null : "sent"])]);
}

function describeOutcome(outcome, explanation) {
  if (!explanation) return outcome;
  const {state, reason} = explanation;
  return `${outcome ? `${outcome}, as it is ` : ""}${state}: ${reason}`;
}

function renderKeyList({dataset, report, outcomes, explanations}) {
  const {queued, sent, deleted, failed = [], skipped_heading: heading} = report;
  const unlistedCount = (queued ?? sent + deleted.length + failed.length) - outcomes.size;
  const items = [...outcomes].map(([key, outcome]) => {
    const description = describeOutcome(outcome, explanations.get(key));
    return createElement("li", {}, createElement("b", {}, `${dataset} ${key}`),
                         description && ` ${description}`);
  });
  if (unlistedCount > 0) items.push(createElement("li", {}, `and ${formatCount(unlistedCount)} more`));
  return [createNote("warn", heading && `Skipped the heading: ${heading}`),
          createElement("ul", {class: "scroll"}, items)];
}

function renderResend({status}) {
  if (!status) return;
  const names = status.datasets.filter(({feed}) => feed).map(({name}) => name);
  getElement("resend").hidden = !names.length;
  renderOptions("dataset", names);
  getElement("resend-restriction").textContent = getResendRestriction();
  setDisabledReason(getElement("send"), resend?.phase === "sending" ? "Sending…" : getResendRestriction());
  if (!resend) return;
  const [className, summary] = summarizeResend(resend);
  renderInto("answer", createElement("h3", {}, `Resend to ${resend.dataset} at ${resend.time}`),
             createNote(className, summary), resend.report && renderKeyList(resend));
}

// One request at a time, because each builds a document. A key keeps its plain outcome after an error.
async function explainKeys(current, keys) {
  for (const key of keys) {
    const explanation = await fetchExplanation(current.dataset, key).catch(() => null);
    if (!explanation || current !== resend) break;
    current.explanations.set(key, explanation);
  }
}

// The lag is the age of the oldest pending key, so a busy feed has passed the resend once it is younger.
async function checkQueuedKeys({status, refreshCount}) {
  const current = resend, feed = status?.datasets.find(({name}) => name === current?.dataset)?.feed;
  if (current?.phase !== "queued" || !feed || refreshCount === current.refreshCount || current.isExplaining)
    return;
  current.queuedBefore ??= status.time;
  const queuedSeconds = getSecondsBetween(current.queuedBefore, status.time);
  const isPassed = status.feed.state === "running" && feed.lag_seconds < queuedSeconds;
  if (feed.pending && !isPassed) return;
  current.isExplaining = true;
  // A standby would compare the keys with its own run.
  if (status.feed.state !== "standby") await explainKeys(current, current.report.keys);
  current.phase = "dequeued";
  renderResend(store);
  updateExplanation(current.dataset);
}

async function sendResend(dataset, query, body) {
  const current = resend = {dataset, phase: "sending", time: formatTime(Date.now()), explanations: new Map()};
  renderResend(store);
  scrollToElement("answer");
  try {
    current.report =
      await requestJson(["resend", dataset], {method: "POST", query: {...query, echo: 1}, body});
  } catch (error) {
    Object.assign(current, {error, report: error.body.failed && error.body});
  }
  const {report, error} = current;
  current.phase = report ? (report.queued ? "queued" : "answered") : error.status ? "rejected" : "unanswered";
  current.outcomes = report && listOutcomes(report);
  current.refreshCount = store.refreshCount;
  refreshStatus();
  renderResend(store);
  scrollToElement("answer");
  updateExplanation(dataset);
  if (!report?.deleted?.length) return;
  await explainKeys(current, report.deleted.slice(0, MAX_LISTED_KEY_COUNT));
  renderResend(store);
  scrollToElement("answer");
}

export const resendKey = (dataset, key) => sendResend(dataset, {}, JSON.stringify([key]));
export const retryFailedKeys = dataset => sendResend(dataset, {failed: 1});

export function initializeResend() {
  addSubmitListener("resend", () => sendResend(getElement("dataset").value, {}, getElement("keys").value));
  subscribe(renderResend);
  subscribe(checkQueuedKeys);
}
