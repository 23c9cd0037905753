// A panel that lists a recogniser's latest hypotheses. It serves any kind that has no panel of its own.

import { $, element, fromTemplate, timeOfDay } from "../page.js";

const LINES_KEPT = 50;
const MAX_LINE_LENGTH = 200;
const ENVELOPE = ["id", "revision", "final", "start_ns", "end_ns", "confidence", "_key", "_size", "_inputs"];

export class LogPanel {
  #section = fromTemplate("log");
  #hypotheses = new Map();

  constructor({ name }, title = name) {
    this.#section.dataset.name = name;
    this.#section.querySelector("h2").textContent = title;
    $("aside").append(this.#section);
  }

  textOf(hypothesis) {
    const fields = Object.entries(hypothesis).filter(([key]) => !ENVELOPE.includes(key));
    const text = fields.map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", ");
    return text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH)}…` : text;
  }

  // Returns the elements that follow the text on its line.
  detailsOf() {
    return [];
  }

  remember(hypotheses) {
    for (const each of hypotheses) this.#hypotheses.set(each._key, each);
    const newestFirst = [...this.#hypotheses.values()].sort((a, b) => b.end_ns - a.end_ns);
    for (const { _key } of newestFirst.splice(LINES_KEPT)) this.#hypotheses.delete(_key);
    this.#section.querySelector("ol").replaceChildren(...newestFirst.map((each) => this.#line(each)));
  }

  show(hypotheses) {
    this.remember(hypotheses);
  }

  remove() {
    this.#section.remove();
  }

  #line(hypothesis) {
    const confidence = element("span", "", hypothesis.confidence?.toFixed(2) ?? "");
    confidence.title = "Confidence";
    const time = element("time", "", timeOfDay(hypothesis.end_ns));
    const text = element("q", "", this.textOf(hypothesis));
    return element("li", "", time, text, ...this.detailsOf(hypothesis), confidence);
  }
}
