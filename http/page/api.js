// Requests to the service. Paths are relative, so that a proxy can serve the page under a prefix.

const STATUS_TIMEOUT_MS = 10_000;
// Longer than the 10 s for which the service waits for the delivery of a resend.
const REQUEST_TIMEOUT_MS = 30_000;
const DOCUMENT_TIMEOUT_MS = 120_000;

export class ApiError extends Error {
  // `status` is null if the service did not respond.
  constructor(message, status = null, body = {}) {
    super(message);
    Object.assign(this, {status, body});
  }
}

export const getToken = () => sessionStorage.getItem("token");
export const saveToken = token => sessionStorage.setItem("token", token);
export const removeToken = () => sessionStorage.removeItem("token");

export function buildUrl(segments, query) {
  const dotSegment = segments.find(segment => segment === "." || segment === "..");
  if (dotSegment)
    throw new ApiError(`a browser removes "${dotSegment}" from a path; use the rowfold command`, 400);
  return segments.map(encodeURIComponent).join("/") + (query ? `?${new URLSearchParams(query)}` : "");
}

// The timeout includes the transfer of the body.
async function fetchBlob(segments, {query, token = getToken(), timeoutMs = REQUEST_TIMEOUT_MS, ...options}) {
  const url = buildUrl(segments, query), headers = token ? {Authorization: `Bearer ${token}`} : {};
  const signal = AbortSignal.timeout(timeoutMs);
  let response, blob;
  try {
    response = await fetch(url, {cache: "no-store", headers, signal, ...options});
    blob = await response.blob();
  } catch {
    throw new ApiError(signal.aborted ? `no response within ${timeoutMs / 1000} s` : "the connection failed");
  }
  if (response.ok) return blob;
  const body = await parseJson(blob, response.status);
  throw new ApiError(body.error ?? `the response has status ${response.status}`, response.status, body);
}

async function parseJson(blob, status) {
  try {
    return JSON.parse(await blob.text());
  } catch {
    throw new ApiError(`the response with status ${status} is not JSON`, status);
  }
}

// `options` are those of fetch, and `query`, `token` and `timeoutMs`.
export const requestJson = async (segments, options = {}) =>
  parseJson(await fetchBlob(segments, options), 200);

export const fetchStatus = token => requestJson(["status"], {token, timeoutMs: STATUS_TIMEOUT_MS});
export const fetchFailedKeys = () => requestJson(["failed"], {timeoutMs: STATUS_TIMEOUT_MS});
export const fetchManifest = (dataset, run) => requestJson(["runs", dataset, run, "_manifest.json"]);
export const fetchExplanation = (dataset, key) => requestJson(["explain", dataset, key]);

// Returns a Blob, because JSON.parse would round long numbers.
export const fetchDocument = (dataset, key) =>
  fetchBlob(["documents", dataset, key], {timeoutMs: DOCUMENT_TIMEOUT_MS});
