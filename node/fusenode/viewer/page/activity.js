// What each modality, and their fusion, makes of the current activity.

import { $, element, watchdog } from "./page.js";

const SHOWN_LABELS = 3;
const STALE_MS = 3000;

const isFresh = watchdog(STALE_MS, () => document.body.classList.add("no-activity"));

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

function card(name, opinion, note) {
  const heading = element("header", "", element("h2", "", name), note);
  const answer = element("p", opinion.label === null ? "bad" : "good", opinion.label ?? "Don't know");
  if (opinion.weight === 0) return element("section", name.toLowerCase(), heading, answer);
  const beliefs = Object.entries(opinion.probabilities)
    .sort((a, b) => b[1] - a[1])
    .slice(0, SHOWN_LABELS)
    .map(([label, share]) => bar("belief", label, share, `${Math.round(100 * share)}%`));
  return element("section", name.toLowerCase(), heading, answer, ...beliefs, uncertaintyBar(opinion));
}

function modalityCard([name, opinion]) {
  const fault = opinion.condition === "ok" ? "" : `${opinion.condition}; `;
  const note = element("span", fault && "bad", `${fault}weight ${Math.round(100 * opinion.weight)}%`);
  return card(name[0].toUpperCase() + name.slice(1), opinion, note);
}

export function showActivity(hypothesis) {
  const seconds = Math.round((hypothesis.end_ns - hypothesis.start_ns) / 1e9);
  $("#activity").replaceChildren(
    card("Activity", hypothesis, element("span", "", `for ${seconds} s`)),
    ...Object.entries(hypothesis.modalities).map(modalityCard),
  );
  document.body.classList.remove("no-activity");
  isFresh();
}
