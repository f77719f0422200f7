// The state that the views render, and the loop that refreshes it.

import {fetchFailedKeys, fetchManifest, fetchStatus} from "./api.js";

const REFRESH_INTERVAL_MS = 2000;

export const store = {
  status: null,         // the last response of /status
  statusError: null,    // of the last request for it
  refreshCount: 0,      // successful refreshes
  failedKeys: [],
  manifests: new Map(), // by dataset: {sequence, files} of the newest run
};

const listeners = [];
export const subscribe = listener => listeners.push(listener);
export const notifyListeners = () => listeners.forEach(listener => listener(store));

// The `get...Restriction` functions return why an action is unavailable, or null.
export const getWriteRestriction = () => store.status?.read_only ? "The token is read-only." : null;

// An elected standby forwards keys to the publisher. A manual one rejects them.
export const isManualStandby = feed => feed.state === "standby" && !("publisher" in feed);

export const getResendRestriction = () =>
  getWriteRestriction() ?? (isManualStandby(store.status.feed) ? "A standby does not publish." : null);

async function loadManifest({name, runs: [newestRun]}) {
  if (!newestRun || store.manifests.get(name)?.sequence === newestRun.sequence) return;
  const entry = {sequence: newestRun.sequence, files: []};
  store.manifests.set(name, entry);
  try {
    entry.files = (await fetchManifest(name, newestRun.run)).files;
  } catch {
    store.manifests.delete(name); // the next refresh retries
  }
}

async function loadFailedKeys({datasets}) {
  if (!datasets.some(({feed}) => feed?.failed_keys)) return [];
  return fetchFailedKeys().then(({failed}) => failed, () => store.failedKeys);
}

let timer, latestRefreshId = 0;

// Discards the result of any earlier refresh that is still running.
export async function refreshStatus() {
  clearTimeout(timer);
  const refreshId = ++latestRefreshId;
  const [{value: status, reason: error}] = await Promise.allSettled([fetchStatus()]);
  if (refreshId !== latestRefreshId) return;
  store.statusError = error ?? null;
  if (status || error.status === 401) store.status = status ?? null;
  if (status) store.refreshCount++;
  timer = setTimeout(refreshStatus, REFRESH_INTERVAL_MS);
  notifyListeners();
  if (!status) return;
  const [failedKeys] = await Promise.all([loadFailedKeys(status), ...status.datasets.map(loadManifest)]);
  if (status !== store.status) return;
  store.failedKeys = failedKeys;
  notifyListeners();
}
