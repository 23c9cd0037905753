// The panel of an object recogniser: boxes and parts, drawn over the picture that it reads.

import { percent, sensorName, shape, staleTimer, withAttributes } from "../page.js";
import { figureOf, isLarge } from "../stage/pictures.js";

const STALE_MS = 2000;
const LATE_S = 0.5; // after this long, a moving object has left its box
const FONT_PX = 13;
const LINE_PX = 15;

// A pretrained detector names its sensors, and its score is a probability.
function captionLines({ label, score, track, sensors, celsius }, prefix, withDetails) {
  const title = `${prefix}${label} #${track} ${sensors ? percent(score) : score.toFixed(2)}`;
  const details = [sensors?.map(sensorName).join(" + "), typeof celsius === "number" && `${celsius.toFixed(1)} °C`];
  return [title, withDetails && details.filter(Boolean).join(", ")].filter(Boolean);
}

// `pixel` is the size of one screen pixel, in the picture's pixels.
function outline(object, prefix, pixel, withDetails) {
  const { box: [x, y, width, height], parts = [], pose, sensors } = object;
  const isSeen = sensors ? sensors.length > 0 : !parts.length || parts.some((part) => part.seen);
  const group = shape("g", { class: isSeen ? "seen" : "inferred" });
  const lines = captionLines(object, prefix, withDetails);
  const lastY = Math.max(y - 4 * pixel, lines.length * LINE_PX * pixel);
  const texts = lines.map((line, index) => {
    const place = { x: Math.max(x, 0), y: lastY - (lines.length - 1 - index) * LINE_PX * pixel };
    return Object.assign(shape("text", { ...place, "font-size": FONT_PX * pixel }), { textContent: line });
  });
  const dots = (pose || !withDetails ? [] : parts).map(({ position: [cx, cy], seen }) =>
    shape("circle", { cx, cy, r: 3 * pixel, class: seen ? "seen" : "inferred" }),
  );
  group.append(shape("rect", { x, y, width, height }), ...dots, ...texts);
  return group;
}

export class ObjectsPanel {
  overlay = shape("svg", { class: "boxes", role: "img" });
  status = null; // from the recogniser's health report
  size = null; // the width and height of the pictures that it reads
  #lastInput; // for a recogniser whose inputs the node's description does not give
  #newest = { objects: [] };
  #found = shape("g");
  #resizes = new ResizeObserver(() => this.#draw());
  #restartStaleTimer = staleTimer(STALE_MS, () => {
    this.#newest = { objects: [] };
    this.#draw();
  });

  constructor({ name }) {
    withAttributes(this.overlay, { "data-name": name, "aria-label": `Objects found by ${name}` }).append(this.#found);
  }

  get pictureTopic() {
    return this.entry.inputs[0] ?? this.#lastInput;
  }

  // Call this after the figures change.
  attach() {
    const picture = figureOf(this.pictureTopic)?.querySelector(".picture");
    if (!picture || picture.contains(this.overlay)) return;
    picture.querySelector(".layer").before(this.overlay);
    this.#resizes.observe(picture);
  }

  show(hypotheses) {
    this.#newest = hypotheses.at(-1);
    [this.#lastInput, this.size] = [this.#newest._inputs[0], this.#newest._size];
    this.#draw();
    this.#restartStaleTimer();
  }

  remove() {
    this.#resizes.disconnect();
    this.overlay.remove();
  }

  #draw() {
    const [overlay, found, picture] = [this.overlay, this.#found, this.overlay.parentElement];
    if (!picture || !this.size) return;
    const [width, height] = this.size;
    overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
    const pixel = 1 / (overlay.getScreenCTM()?.a || 1);
    const prefix = picture.querySelectorAll(".boxes").length > 1 ? `${this.entry.name}: ` : "";
    const boxed = this.#newest.objects.filter((each) => each.box);
    found.replaceChildren(...boxed.map((each) => outline(each, prefix, pixel, isLarge(overlay))));
    for (const name of found.querySelectorAll("text")) {
      name.setAttribute("x", Math.min(name.getAttribute("x"), width - name.getComputedTextLength() - 4 * pixel));
    }
    const lagS = (picture.querySelector("canvas").dataset.stampNs - this.#newest.end_ns) / 1e9;
    found.classList.toggle("late", lagS > LATE_S);
    if (lagS > LATE_S && boxed.length) {
      const warning = shape("text", { class: "bad", x: width - 8 * pixel, y: 20 * pixel, "font-size": FONT_PX * pixel });
      warning.textContent = `Boxes are ${lagS.toFixed(1)} s late`;
      found.append(warning);
    }
  }
}
