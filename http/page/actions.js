// Runs the action of a button with `data-action`, and shows its result in a notification.

import {requestJson} from "./api.js";
import {addSubmitListener, getElement} from "./dom.js";
import {downloadFile, showRunFiles} from "./downloads.js";
import {formatCount, formatQuantity} from "./format.js";
import {lookUpDocument} from "./lookup.js";
import {resendKey, retryFailedKeys} from "./resend.js";
import {refreshStatus, subscribe} from "./store.js";

const SUCCESS_DISPLAY_MS = 6000, ERROR_DISPLAY_MS = 30_000;

const runningOperations = new Set();
let notificationTimer, wasUnreachable = false;

function hideNotification() {
  getElement("notification").hidden = true;
}

// Without `durationMs`, the notification stays until it is replaced.
function showNotification(className, text, durationMs) {
  clearTimeout(notificationTimer);
  Object.assign(getElement("notification"), {hidden: false, className: `row ${className}`});
  getElement("notification-text").textContent = text;
  if (durationMs) notificationTimer = setTimeout(hideNotification, durationMs);
}

// `operation` completes "Cannot ...". `describeResult` receives the response.
async function sendCommand(operation, segments, describeResult, options = {}) {
  if (runningOperations.has(operation)) return;
  runningOperations.add(operation);
  showNotification("", `Waiting for the service to ${operation}…`);
  try {
    const result = await requestJson(segments, {method: "POST", ...options});
    showNotification("good", describeResult(result), SUCCESS_DISPLAY_MS);
  } catch (error) {
    const hint = error.status ? "" : ". The request may still take effect";
    showNotification("bad", `Cannot ${operation}: ${error.message}${hint}.`, ERROR_DISPLAY_MS);
  }
  runningOperations.delete(operation);
  refreshStatus();
}

function startJob(job, dataset) {
  sendCommand(`start the ${job} of ${dataset}`, [job, dataset], () => `Requested the ${job} of ${dataset}.`);
}

function cancelJob(job, dataset, consequence) {
  if (!confirm(`Cancel the ${job} of ${dataset}? ${consequence}`)) return;
  sendCommand(`cancel the ${job} of ${dataset}`, [job, dataset], () => `Cancelled the ${job} of ${dataset}.`,
              {method: "DELETE"});
}

function setFeedState(command) {
  sendCommand(`${command} the feed`, ["feed", command], ({feed}) => `The feed's state is now "${feed}".`);
}

function setRateLimit(rate) {
  const describeResult = ({rows_per_second: limit}) =>
    `${limit ? `The limit is ${formatQuantity(limit, "row")} a second` : "The limit is lifted"}, ` +
    "until a reload or restart.";
  sendCommand("set the rate limit", ["throttle"], describeResult, {query: {rows_per_second: rate}});
}

// Each receives the data attributes of its button.
const ACTIONS = {
  "export": ({dataset}) => startJob("export", dataset),
  "sweep": ({dataset}) => startJob("sweep", dataset),
  "cancel-export": ({dataset}) => cancelJob("export", dataset, "Its unfinished run is deleted."),
  "cancel-sweep": ({dataset}) => cancelJob("sweep", dataset, "It starts again in an hour."),
  "pause": () => setFeedState("pause"),
  "resume": () => setFeedState("resume"),
  "promote": () => confirm("Promote this standby? It publishes once the other host has stopped.") &&
                   setFeedState("resume"),
  "lift-throttle": () => setRateLimit(0),
  "refresh-dictionary": ({dictionary}) =>
    sendCommand(`refresh ${dictionary}`, ["dictionaries", dictionary, "refresh"],
                ({entries}) => `Refreshed ${dictionary}. Entries: ${formatCount(entries)}.`),
  "look-up": ({dataset, key}) => lookUpDocument(dataset, key),
  "resend": ({dataset, key}) => resendKey(dataset, key),
  "retry-failed": ({dataset}) => retryFailedKeys(dataset),
  "list-files": ({dataset, run}) => showRunFiles(dataset, run),
  "download": ({dataset, run, file}) => downloadFile(dataset, run, file),
};

// An error of the connection is outdated once the service responds again.
function hideOutdatedNotification({statusError}) {
  if (wasUnreachable && !statusError && !runningOperations.size) hideNotification();
  wasUnreachable = Boolean(statusError);
}

export function initializeActions() {
  document.addEventListener("click", ({target}) => {
    if (target.dataset.action && !target.ariaDisabled) ACTIONS[target.dataset.action]({...target.dataset});
  });
  addSubmitListener("throttle", () => setRateLimit(getElement("throttle-rate").valueAsNumber));
  getElement("notification-close").addEventListener("click", hideNotification);
  subscribe(hideOutdatedNotification);
}
