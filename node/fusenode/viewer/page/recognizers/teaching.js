// Lets the operator draw a box around an object and send it as a lesson, and cancel, rename and remove lessons.

import { $, counted, element, fromTemplate, keepList, newRequestId, percent, post, setText } from "../page.js";
import { Editor } from "../stage/editor.js";
import { choose } from "../stage/pictures.js";
import { frameOf, inside, putAt } from "../stage/pointing.js";

const MIN_BOX_PX = 16;

const section = $("#teaching");
const form = $("#lesson");
const { recognizer, label, learn, cancel, state } = form.elements;
const drawn = element("div", "drawn");
const editor = new Editor($("#tools").elements.teach, section, chooseRecognizer);

let panels = []; // of the object recognisers that take lessons, and whose pictures are shown
let taught = null; // the panel that is being taught, while the editor is open
let outcome = ""; // what that recogniser last said about its lessons
let sentId = null; // of this page's latest lesson, until the recogniser has taken it
let firstCorner = null;
let box = null; // x, y, width and height, in the recogniser's pixels

// A recogniser on another host has no status here, so it gets the benefit of the doubt.
const takesLessons = ({ status, overlay }) => overlay.isConnected && (!status || "lessons" in status);
const isLargeEnough = () => box !== null && Math.min(box[2], box[3]) >= MIN_BOX_PX;

export function showTeaching(objectsPanels) {
  panels = objectsPanels.filter(takesLessons);
  keepList(recognizer, panels.map(({ entry }) => entry), ({ name }) => new Option(name), "name");
  recognizer.parentElement.hidden = panels.length < 2;
  editor.offer(panels.length > 0);
  if (!editor.isOpen) return;
  if (!panels.includes(taught)) chooseRecognizer();
  showStatus();
}

function chooseRecognizer() {
  taught = editor.isOpen ? panels[recognizer.selectedIndex] : null;
  firstCorner = null;
  showBox(null);
  if (!taught) return;
  choose(taught.overlay.closest("figure"));
  frameOf(taught.overlay).append(drawn);
  showStatus();
}

function showStatus() {
  const { teaching = "", lesson, lessons = [], answer } = taught.status ?? {};
  if (teaching !== outcome) state.value = outcome = teaching;
  if (answer && answer.id === sentId && !lesson) {
    sentId = null;
    if (!answer.refusal) showBox(null);
  }
  cancel.hidden = form.querySelector("progress").hidden = !lesson;
  form.querySelector("progress").value = lesson?.progress ?? 0;
  keepList(section.querySelector("ol"), lessons, createItem, "label");
  showObstacle();
}

// Returns the reason why no lesson can start, if there is one.
function obstacle() {
  const lesson = taught?.status?.lesson;
  if (lesson) return `The lesson for ${lesson.label} is ${percent(lesson.progress)} done. Wait for it, or cancel it.`;
  if (!taught?.size) return "The recogniser has not seen a picture yet.";
  if (!box) return "Drag a box around the object. With the keyboard, use the arrow keys on the picture, and Enter for two opposite corners.";
  return isLargeEnough() ? null : `The box must be at least ${MIN_BOX_PX} pixels wide and high.`;
}

function showObstacle() {
  learn.disabled = Boolean(obstacle());
  setText(section.querySelector(".hint"), obstacle() ?? "Name the object, and press “Learn it”.");
}

function showBox(corners) {
  [box, drawn.hidden] = [null, !corners];
  if (corners) {
    const [from, to] = [Math.min, Math.max].map((pick) => [0, 1].map((axis) => pick(corners[0][axis], corners[1][axis])));
    const [[left, top], [right, bottom]] = [from, to].map((point) => point.map((share, axis) => Math.round(share * taught.size[axis])));
    box = [left, top, right - left, bottom - top];
    Object.assign(putAt(drawn, from).style, { right: `${100 * (1 - to[0])}%`, bottom: `${100 * (1 - to[1])}%` });
  }
  showObstacle();
}

function createItem({ label: name, views }) {
  const item = fromTemplate("lesson");
  const { to, rename, remove } = item.querySelector("form").elements;
  to.value = name;
  to.setAttribute("aria-label", `Name of ${name}`);
  for (const button of [rename, remove]) button.setAttribute("aria-label", `${button.textContent} ${name}`);
  item.querySelector("span").textContent = counted(views, "view");
  item.addEventListener("submit", (event) => {
    event.preventDefault();
    if (to.value !== name) send({ action: "rename", label: name, to: to.value });
    else to.select();
  });
  remove.addEventListener("click", () => confirm(`Forget ${name} for good?`) && send({ action: "remove", label: name }));
  return item;
}

async function send(request) {
  const problem = await post(`${taught.entry.name}/lesson`, request);
  if (problem) state.value = problem;
}

recognizer.addEventListener("change", chooseRecognizer);
$("#stage").addEventListener("place", ({ detail: { point, device } }) => {
  if (!taught?.size || (firstCorner && device === "keyboard")) return;
  firstCorner = inside(point);
  showBox([firstCorner, firstCorner]);
});
$("#stage").addEventListener("aim", ({ detail }) => firstCorner && showBox([firstCorner, inside(detail.point)]));
$("#stage").addEventListener("release", ({ detail }) => {
  if (!firstCorner || (detail.device === "keyboard" && !isLargeEnough())) return;
  firstCorner = null;
  if (isLargeEnough()) label.focus();
});
cancel.addEventListener("click", () => send({ action: "cancel" }));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  send({ label: label.value, box, id: (sentId = newRequestId()) });
});
