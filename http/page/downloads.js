// The dialog that lists and downloads the files of a run.

import {buildUrl, fetchManifest, requestJson} from "./api.js";
import {createBlock, createButton, createElement, createNote, createSpan, createTable, getElement,
        renderInto} from "./dom.js";
import {formatCount, formatSize} from "./format.js";

let latestRequestId = 0;

function renderFilesTable(dataset, run, {files, marker}) {
  const allFiles = [{name: "_manifest.json"}, ...files, {name: "_digests"}, {name: marker}];
  return createTable(["File", "#Documents?", "#Size", ""], allFiles.map(({name, documents, bytes}) => [
    createSpan("wrap", name), documents >= 0 && formatCount(documents), bytes >= 0 && formatSize(bytes),
    createBlock("row", createButton("Download", {action: "download", dataset, run, file: name}))]));
}

export async function showRunFiles(dataset, run) {
  const requestId = ++latestRequestId;
  renderInto("files-title", `${dataset} ${run}`);
  renderInto("files-error");
  renderInto("files-list", createNote("quiet", "Loading…"));
  getElement("files").showModal();
  const content = await fetchManifest(dataset, run).then(
    manifest => renderFilesTable(dataset, run, manifest),
    error => createNote("bad", `Cannot list the files: ${error.message}.`));
  if (requestId === latestRequestId) renderInto("files-list", content);
}

// The browser streams a link to disk. A link cannot send the token, so it has a ticket for this file.
export async function downloadFile(dataset, run, file) {
  renderInto("files-error");
  try {
    const {ticket} = await requestJson(["tickets", dataset, run, file]);
    createElement("a", {href: buildUrl(["runs", dataset, run, file], {ticket}), download: file}).click();
  } catch (error) {
    renderInto("files-error", `Cannot download ${file}: ${error.message}.`);
  }
}
