// The panel of an activity recogniser: a timeline, the fused belief, and each modality's belief.

import { $, element, percent, staleTimer } from "../page.js";
import { Timeline } from "./timeline.js";

const SHOWN_LABELS = 3;
const STALE_MS = 3000;

function bar(className, name, share, text) {
  const made = element("div", className, element("span", "", name), element("span", "", text));
  made.style.setProperty("--share", `${100 * Math.min(share, 1)}%`);
  return made;
}

function uncertaintyBar({ uncertainty, threshold, probabilities }) {
  const most = Math.log(Object.keys(probabilities).length);
  const made = bar("uncertainty", "Uncertainty", uncertainty / most, uncertainty.toFixed(2));
  made.style.setProperty("--threshold", `${100 * Math.min(threshold / most, 1)}%`);
  made.title = `BALD in nats; above the mark, ${threshold?.toFixed(2)}, the answer is "don't know"`;
  return made;
}

function card(className, title, opinion, note) {
  const heading = element("header", "", element("h2", "", title), note);
  const answer = element("p", opinion.label === null ? "bad" : "good", opinion.label ?? "Don't know");
  if (opinion.weight === 0) return element("section", className, heading, answer);
  const beliefs = Object.entries(opinion.probabilities)
    .sort((a, b) => b[1] - a[1])
    .slice(0, SHOWN_LABELS)
    .map(([label, share]) => bar("belief", label, share, percent(share)));
  return element("section", className, heading, answer, ...beliefs, uncertaintyBar(opinion));
}

function modalityCard([name, opinion]) {
  const fault = opinion.condition === "ok" ? "" : `${opinion.condition}; `;
  const note = element("span", fault && "bad", `${fault}weight ${percent(opinion.weight)}`);
  return card(name, name[0].toUpperCase() + name.slice(1), opinion, note);
}

export class ActivityPanel {
  #cards = element("div", "beliefs");
  #timeline;
  #title;
  #restartStaleTimer = staleTimer(STALE_MS, () => this.#setStale(true));

  constructor({ name }) {
    this.#title = name === "activity" ? "Activity" : name;
    this.#timeline = new Timeline(`${this.#title} timeline`);
    $("#alarms").before(this.#timeline.section, this.#cards);
  }

  remember(finals) {
    this.#timeline.add(finals);
  }

  show(hypotheses) {
    const newest = hypotheses.at(-1);
    const seconds = Math.round((newest.end_ns - newest.start_ns) / 1e9);
    this.#timeline.add(hypotheses);
    this.#timeline.draw(newest.end_ns);
    this.#cards.replaceChildren(
      card("activity", this.#title, newest, element("span", "", `for ${seconds} s`)),
      ...Object.entries(newest.modalities).map(modalityCard),
    );
    this.#setStale(false);
    this.#restartStaleTimer();
  }

  remove() {
    this.#timeline.section.remove();
    this.#cards.remove();
  }

  #setStale(isStale) {
    for (const node of [this.#timeline.section, this.#cards]) node.classList.toggle("stale", isStale);
  }
}
