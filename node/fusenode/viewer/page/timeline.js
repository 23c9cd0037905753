// The activities of the last two minutes, with a lane for each label.

import { $, element, timeOfDay } from "./page.js";

const SPAN_NS = 120e9;

const segments = new Map();

export function addSegment(hypothesis) {
  if (!segments.get(hypothesis.key)?.final) segments.set(hypothesis.key, hypothesis);
}

function bar({ start_ns, end_ns }, nowNs) {
  const made = element("i", "");
  made.title = `From ${timeOfDay(start_ns)}, for ${Math.round((end_ns - start_ns) / 1e9)} s`;
  made.style.left = `${100 * Math.max(1 - (nowNs - start_ns) / SPAN_NS, 0)}%`;
  made.style.right = `${100 * Math.max((nowNs - end_ns) / SPAN_NS, 0)}%`;
  return made;
}

function lane(label, nowNs) {
  const own = [...segments.values()].filter((segment) => segment.label === label);
  const track = element("div", "", ...own.map((segment) => bar(segment, nowNs)));
  const made = element("li", label === null ? "unknown" : "", element("span", "", label ?? "Don't know"), track);
  made.classList.toggle("current", own.some((segment) => segment.end_ns >= nowNs));
  return made;
}

export function showTimeline(nowNs) {
  for (const [key, { start_ns, end_ns }] of segments) {
    // A replay can go back in time.
    if (end_ns < nowNs - SPAN_NS || start_ns > nowNs) segments.delete(key);
  }
  const labels = [...new Set([...segments.values()].map((segment) => segment.label))];
  labels.sort((a, b) => (a === null) - (b === null) || a.localeCompare(b));
  $("#timeline ol").replaceChildren(...labels.map((label) => lane(label, nowNs)));
}
