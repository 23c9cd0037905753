// The panel of a speech recogniser: a caption over the large picture, and the list of commands heard.

import { LogPanel } from "./log.js";
import { $, element, staleTimer } from "../page.js";

const CAPTION_MS = 4000;

export class SpeechPanel extends LogPanel {
  #caption = element("p", "");
  #restartCaptionTimer = staleTimer(CAPTION_MS, () => this.#caption.remove());

  constructor(entry) {
    super(entry, entry.name === "speech" ? "Heard" : `Heard by ${entry.name}`);
  }

  textOf({ text }) {
    return text;
  }

  detailsOf({ intent, slots }) {
    const values = Object.entries(slots ?? {}).map(([name, value]) => `${name}: ${value}`);
    const className = values.length ? "meaning with-slots" : "meaning";
    return intent ? [element("span", className, element("b", "", intent), " ", values.join(", "))] : [];
  }

  remember(hypotheses) {
    const commands = hypotheses.filter(({ final, text }) => final && text);
    if (commands.length) super.remember(commands);
  }

  show(hypotheses) {
    this.remember(hypotheses);
    const { words, final } = hypotheses.at(-1);
    const spans = words.map(({ word, stable }) => element("span", stable || final ? "" : "unsure", `${word} `));
    this.#caption.replaceChildren(...spans);
    this.#caption.className = final ? "good" : "";
    this.#caption.hidden = !spans.length;
    if (!this.#caption.isConnected) $("#captions").append(this.#caption);
    this.#restartCaptionTimer();
  }

  remove() {
    this.#caption.remove();
    super.remove();
  }
}
