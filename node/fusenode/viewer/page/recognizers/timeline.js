// Draws the activities of the last two minutes, with a lane for each label.

import { element, fromTemplate, timeOfDay } from "../page.js";

const SPAN_NS = 120e9;

function bar({ start_ns, end_ns }, nowNs) {
  const made = element("i", "");
  made.title = `From ${timeOfDay(start_ns)}, for ${Math.round((end_ns - start_ns) / 1e9)} s`;
  made.style.left = `${100 * Math.max(1 - (nowNs - start_ns) / SPAN_NS, 0)}%`;
  made.style.right = `${100 * Math.max((nowNs - end_ns) / SPAN_NS, 0)}%`;
  return made;
}

function lane(label, own, nowNs) {
  const track = element("div", "", ...own.map((segment) => bar(segment, nowNs)));
  const made = element("li", label === null ? "unknown" : "", element("span", "", label ?? "Don't know"), track);
  made.classList.toggle("current", own.some((segment) => segment.end_ns >= nowNs));
  return made;
}

export class Timeline {
  section = fromTemplate("timeline");
  #segments = new Map();

  constructor(title) {
    this.section.querySelector("h2").textContent = title;
  }

  add(hypotheses) {
    for (const each of hypotheses) if (!this.#segments.get(each._key)?.final) this.#segments.set(each._key, each);
  }

  draw(nowNs) {
    for (const [key, { start_ns, end_ns }] of this.#segments) {
      // A segment can be in the future, because a replay can go back in time.
      if (end_ns < nowNs - SPAN_NS || start_ns > nowNs) this.#segments.delete(key);
    }
    const segments = [...this.#segments.values()];
    const labels = [...new Set(segments.map((segment) => segment.label))];
    labels.sort((a, b) => (a === null) - (b === null) || a.localeCompare(b));
    const lanes = labels.map((label) => lane(label, segments.filter((each) => each.label === label), nowNs));
    this.section.querySelector("ol").replaceChildren(...lanes);
  }
}
