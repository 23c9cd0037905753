// Lets the operator draw a box around an object, and sends it to an object recogniser as a lesson.

import { shape, withAttributes } from "./objects.js";
import { $, isPressed, post } from "./page.js";
import { choose } from "./pictures.js";

const MIN_BOX_PX = 16;

const form = $("#lesson");
const { recognizer, label, learn, state } = form.elements;
const teach = $("#tools").elements.teach;
const drawn = shape("rect", { class: "drawn" });

let panels = []; // of the object recognisers whose pictures are shown
let taught = null; // the panel that is being taught, while the form is open
let progress = ""; // what that recogniser last reported about its lesson
let corner = null;
let box = null;

export function showTeaching(objectsPanels) {
  const shown = objectsPanels.filter((panel) => panel.overlay.isConnected);
  if (shown.length !== panels.length || shown.some((panel, index) => panel !== panels[index])) {
    panels = shown;
    recognizer.replaceChildren(...panels.map((panel) => new Option(panel.entry.name)));
    recognizer.parentElement.hidden = panels.length < 2;
    teach.hidden = !panels.length;
    openLesson(null);
  }
  const reported = taught?.status?.teaching ?? "";
  if (reported === progress) return;
  state.value = progress = reported;
  if (progress.startsWith("Learned")) showBox(null);
}

// Null closes the form.
function openLesson(panel) {
  taught?.overlay.classList.remove("drawing");
  taught = panel;
  teach.setAttribute("aria-pressed", Boolean(panel));
  form.hidden = !panel;
  showBox(null);
  if (!panel) return;
  panel.overlay.classList.add("drawing");
  panel.overlay.append(drawn);
  choose(panel.overlay.closest("figure"));
}

function showBox(sides) {
  const [x, y, width, height] = sides ?? [0, 0, 0, 0];
  withAttributes(drawn, { x, y, width, height });
  box = Math.min(width, height) >= MIN_BOX_PX ? sides : null;
  learn.disabled = !box;
}

function pointOf({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(taught.overlay.getScreenCTM().inverse());
  const { width, height } = taught.overlay.viewBox.baseVal;
  return [Math.min(Math.max(x, 0), width), Math.min(Math.max(y, 0), height)].map(Math.round);
}

teach.addEventListener("click", () => openLesson(isPressed(teach) ? null : panels[recognizer.selectedIndex]));
recognizer.addEventListener("change", () => openLesson(panels[recognizer.selectedIndex]));
$("#stage").addEventListener("pointerdown", (event) => {
  if (!taught?.overlay.contains(event.target)) return;
  taught.overlay.setPointerCapture(event.pointerId);
  corner = pointOf(event);
  showBox(null);
});
$("#stage").addEventListener("pointermove", (event) => {
  if (!corner || !taught) return;
  const [[x0, y0], [x1, y1]] = [corner, pointOf(event)];
  showBox([Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)]);
});
$("#stage").addEventListener("lostpointercapture", () => {
  if (corner && box) label.focus();
  corner = null;
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const problem = await post(`${taught.entry.name}/lesson`, { label: label.value, box });
  if (problem) state.value = problem;
});
