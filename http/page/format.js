// Numbers, sizes and times.

import {createElement} from "./dom.js";

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const DURATION_UNITS = [["d", 86_400], ["h", 3600], ["min", 60]];

const formatNumber = number => String(Number(number.toFixed(number < 100 ? 1 : 0)));

export const formatCount = number => Math.round(number).toLocaleString("en");
export const formatQuantity = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatTime = time => new Date(time).toLocaleTimeString([], {hourCycle: "h23"});
export const joinDetails = (...details) => details.filter(Boolean).join(" · ");

export function formatSize(bytes) {
  const power = Math.min(SIZE_UNITS.length - 1, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${formatNumber(bytes / 1024 ** power)} ${SIZE_UNITS[power]}`;
}

export function formatDuration(seconds) {
  if (!seconds) return "0 s";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [unit, unitSeconds] = DURATION_UNITS.find(([, length]) => seconds >= 1.5 * length) ?? ["s", 1];
  return `${formatNumber(seconds / unitSeconds)} ${unit}`;
}

export const getSecondsBetween = (startTime, endTime) => (new Date(endTime) - new Date(startTime)) / 1000;

// `now` is the service's time, because the browser's clock may be wrong.
export function renderRelativeTime(time, now) {
  if (!time) return "never";
  const seconds = Math.round(getSecondsBetween(now, time)), duration = formatDuration(Math.abs(seconds));
  const text = seconds > 0 ? `in ${duration}` : seconds < 0 ? `${duration} ago` : "just now";
  return createElement("time", {datetime: time, title: time}, text);
}
