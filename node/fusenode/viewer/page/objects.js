// Boxes and parts over the picture that the objects worker reads, and teaching by drawing a box.

import { $, isPressed, post, watchdog } from "./page.js";
import { choose, figureOf, isLarge } from "./pictures.js";

const SVG = "http://www.w3.org/2000/svg";
const SMALLEST_BOX = 16;
const STALE_MS = 2000;
const LATE_S = 0.5; // by then, what moves has left its box

const form = $("#lesson");
const teach = $("#tools").elements.teach;
const overlay = shape("svg", { id: "objects", role: "img", "aria-label": "Objects found" });
const [found, drawn] = [shape("g"), shape("rect", { class: "drawn" })];
overlay.append(found, drawn);
const isFresh = watchdog(STALE_MS, () => found.replaceChildren());

let corner = null;
let box = null;
let teaching = "";

function shape(name, attributes = {}) {
  return withAttributes(document.createElementNS(SVG, name), attributes);
}

function withAttributes(element, attributes) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function outline({ label, score, track, box: [x, y, width, height], parts, pose }, pixel) {
  const hidden = parts.every((part) => !part.seen);
  const group = shape("g", { class: hidden ? "inferred" : "seen" });
  const place = { x: Math.max(x, 0), y: Math.max(y - 4 * pixel, 13 * pixel) };
  const name = shape("text", { ...place, "font-size": 13 * pixel });
  name.textContent = `${label} #${track} ${score.toFixed(2)}`;
  const dots = (pose || !isLarge(overlay) ? [] : parts).map(({ position: [cx, cy], seen }) =>
    shape("circle", { cx, cy, r: 3 * pixel, class: seen ? "seen" : "inferred" }),
  );
  group.append(shape("rect", { x, y, width, height }), ...dots, name);
  return group;
}

export function showObjects({ objects, end_ns, size: [width, height] }) {
  overlay.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const pixel = 1 / (overlay.getScreenCTM()?.a || 1);
  found.replaceChildren(...objects.filter((each) => each.box).map((each) => outline(each, pixel)));
  for (const name of found.querySelectorAll("text")) {
    name.setAttribute("x", Math.min(name.getAttribute("x"), width - name.getComputedTextLength() - 4 * pixel));
  }
  const lagS = (overlay.parentElement?.querySelector("canvas").dataset.stampNs - end_ns) / 1e9;
  found.classList.toggle("late", lagS > LATE_S);
  if (lagS > LATE_S && found.children.length) {
    const warning = shape("text", { class: "bad", x: width - 8 * pixel, y: 20 * pixel, "font-size": 13 * pixel });
    warning.textContent = `Boxes are ${lagS.toFixed(1)} s late`;
    found.append(warning);
  }
  isFresh();
}

export function showObjectsStatus(status) {
  const picture = figureOf(status?.topic)?.querySelector(".picture");
  teach.hidden = !picture;
  if (!picture) {
    showLesson(false);
    return overlay.remove();
  }
  if (!picture.contains(overlay)) picture.append(overlay);
  if (status.teaching === teaching) return;
  form.elements.state.value = teaching = status.teaching;
  if (teaching?.startsWith("Learned")) showBox(null);
}

function showLesson(isOpen) {
  teach.setAttribute("aria-pressed", isOpen);
  overlay.classList.toggle("drawing", isOpen);
  form.hidden = !isOpen;
  showBox(null);
  if (isOpen) choose(overlay.closest("figure"));
}

function showBox(sides) {
  const [x, y, width, height] = sides ?? [0, 0, 0, 0];
  withAttributes(drawn, { x, y, width, height });
  box = Math.min(width, height) >= SMALLEST_BOX ? sides : null;
  form.elements.learn.disabled = !box;
}

function pointOf(event) {
  const point = new DOMPoint(event.clientX, event.clientY);
  const { x, y } = point.matrixTransform(overlay.getScreenCTM().inverse());
  const { width, height } = overlay.viewBox.baseVal;
  return [Math.min(Math.max(x, 0), width), Math.min(Math.max(y, 0), height)].map(Math.round);
}

teach.addEventListener("click", () => showLesson(!isPressed(teach)));
overlay.addEventListener("pointerdown", (event) => {
  overlay.setPointerCapture(event.pointerId);
  corner = pointOf(event);
  showBox(null);
});
overlay.addEventListener("pointermove", (event) => {
  if (!corner) return;
  const [[x0, y0], [x1, y1]] = [corner, pointOf(event)];
  showBox([Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)]);
});
overlay.addEventListener("lostpointercapture", () => {
  corner = null;
  if (box) form.elements.label.focus();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const problem = await post("objects/lesson", { label: form.elements.label.value, box });
  if (problem) form.elements.state.value = problem;
});
