// Captions over the large picture, and the list of commands heard.

import { $, element, timeOfDay, watchdog } from "./page.js";

const CAPTION_MS = 4000;
const COMMANDS_KEPT = 50;

const caption = $("#caption");
const captioned = watchdog(CAPTION_MS, () => (caption.hidden = true));
const commands = new Map();

export function showCaption({ words, final }) {
  const spans = words.map(({ word, stable }) => element("span", stable || final ? "" : "unsure", `${word} `));
  caption.replaceChildren(...spans);
  caption.className = final ? "good" : "";
  caption.hidden = !spans.length;
  captioned();
}

function line({ text, confidence, end_ns }) {
  const sureness = element("span", "", confidence.toFixed(2));
  sureness.title = "Confidence";
  return element("li", "", element("time", "", timeOfDay(end_ns)), element("q", "", text), sureness);
}

export function addCommand(hypothesis) {
  if (!hypothesis.final || !hypothesis.text) return;
  commands.set(hypothesis.key, hypothesis);
  const newestFirst = [...commands.values()].sort((a, b) => b.end_ns - a.end_ns);
  for (const { key } of newestFirst.splice(COMMANDS_KEPT)) commands.delete(key);
  $("#speech ol").replaceChildren(...newestFirst.map(line));
}
