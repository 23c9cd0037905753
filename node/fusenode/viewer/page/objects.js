// The panel of an object recogniser: boxes and parts, drawn over the picture that it reads.

import { watchdog } from "./page.js";
import { figureOf, isLarge } from "./pictures.js";

const SVG = "http://www.w3.org/2000/svg";
const STALE_MS = 2000;
const LATE_S = 0.5; // after this long, a moving object has left its box

export function shape(name, attributes = {}) {
  return withAttributes(document.createElementNS(SVG, name), attributes);
}

export function withAttributes(element, attributes) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// `pixel` is the size of one screen pixel, in the picture's pixels.
function outline({ label, score, track, box: [x, y, width, height], parts, pose }, prefix, pixel, withParts) {
  const hidden = parts.every((part) => !part.seen);
  const group = shape("g", { class: hidden ? "inferred" : "seen" });
  const place = { x: Math.max(x, 0), y: Math.max(y - 4 * pixel, 13 * pixel) };
  const name = shape("text", { ...place, "font-size": 13 * pixel });
  name.textContent = `${prefix}${label} #${track} ${score.toFixed(2)}`;
  const dots = (pose || !withParts ? [] : parts).map(({ position: [cx, cy], seen }) =>
    shape("circle", { cx, cy, r: 3 * pixel, class: seen ? "seen" : "inferred" }),
  );
  group.append(shape("rect", { x, y, width, height }), ...dots, name);
  return group;
}

export class ObjectsPanel {
  overlay = shape("svg", { class: "boxes", role: "img" });
  status = null; // from the recogniser's health report
  #lastInput; // for a recogniser whose inputs the node's description does not give
  #found = shape("g");
  #restartStaleTimer = watchdog(STALE_MS, () => this.#found.replaceChildren());

  constructor({ name }) {
    withAttributes(this.overlay, { "data-name": name, "aria-label": `Objects found by ${name}` }).append(this.#found);
  }

  get pictureTopic() {
    return this.entry.inputs[0] ?? this.#lastInput;
  }

  // Call this after the figures change.
  attach() {
    const picture = figureOf(this.pictureTopic)?.querySelector(".picture");
    if (picture && !picture.contains(this.overlay)) picture.append(this.overlay);
  }

  show(hypotheses) {
    const { objects, end_ns, _size: size, _inputs: inputs } = hypotheses.at(-1);
    this.#lastInput = inputs[0];
    const [overlay, found, picture] = [this.overlay, this.#found, this.overlay.parentElement];
    if (!picture || !size) return;
    const [width, height] = size;
    overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
    const pixel = 1 / (overlay.getScreenCTM()?.a || 1);
    const prefix = picture.querySelectorAll(".boxes").length > 1 ? `${this.entry.name}: ` : "";
    const boxed = objects.filter((each) => each.box);
    found.replaceChildren(...boxed.map((each) => outline(each, prefix, pixel, isLarge(overlay))));
    for (const name of found.querySelectorAll("text")) {
      name.setAttribute("x", Math.min(name.getAttribute("x"), width - name.getComputedTextLength() - 4 * pixel));
    }
    const lagS = (picture.querySelector("canvas").dataset.stampNs - end_ns) / 1e9;
    found.classList.toggle("late", lagS > LATE_S);
    if (lagS > LATE_S && boxed.length) {
      const warning = shape("text", { class: "bad", x: width - 8 * pixel, y: 20 * pixel, "font-size": 13 * pixel });
      warning.textContent = `Boxes are ${lagS.toFixed(1)} s late`;
      found.append(warning);
    }
    this.#restartStaleTimer();
  }

  remove() {
    this.overlay.remove();
  }
}
