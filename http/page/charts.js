// SVG charts. Path data uses a view box of 1000 by 100.

import {createBlock, createElement, createSpan} from "./dom.js";
import {formatTime} from "./format.js";

function renderChart({title, summary, className, pathData, maxLabel, axisLabels}) {
  const attributes = {viewBox: "0 0 1000 100", preserveAspectRatio: "none", overflow: "visible", role: "img",
                      "aria-label": `${title}: ${summary}`};
  return createElement("figure", {},
    createElement("figcaption", {}, createElement("b", {}, title), createSpan(null, summary)),
    createBlock("plot",
      createBlock("axis y", createSpan(null, maxLabel), createSpan(null, "0")),
      createElement("svg", attributes, createElement("path", {class: className, d: pathData})),
      createBlock("axis x", axisLabels.map(label => createSpan(null, label)))));
}

export function renderShardChart(title, values, formatValue) {
  const sorted = values.toSorted((a, b) => a - b), maxValue = sorted.at(-1);
  const step = 1000 / values.length, width = values.length > 100 ? step : step * 0.8;
  const formatBar = (value, i) => `M${i * step} 100v${-100 * value / (maxValue || 1)}h${width}V100z`;
  return renderChart({
    title, className: "bars", pathData: values.map(formatBar).join(""), maxLabel: formatValue(maxValue),
    summary: `median ${formatValue(sorted[sorted.length >> 1])}, peak in part ${values.indexOf(maxValue)}`,
    axisLabels: ["part 0", values.length > 1 && `part ${values.length - 1}`]});
}

// Each sample of `history` has its Unix time at index 0.
export function renderHistoryChart(title, history, valueIndex, formatValue) {
  const [startTime] = history[0], [endTime] = history.at(-1);
  const maxValue = Math.max(...history.map(sample => sample[valueIndex])), axisMax = Math.max(maxValue, 1);
  const formatPoint = sample => [1000 * (sample[0] - startTime) / (endTime - startTime || 1),
                                 100 - 100 * sample[valueIndex] / axisMax].join(" ");
  return renderChart({
    title, className: "line", pathData: `M${history.map(formatPoint).join("L")}h0`,
    maxLabel: formatValue(axisMax), summary: `peak ${formatValue(maxValue)}`,
    axisLabels: [formatTime(startTime * 1000), formatTime(endTime * 1000)]});
}
