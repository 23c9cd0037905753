// Draws the zones over the fused picture and its camera's, and lets the operator add, change and revert them.

import { $, $$, element, fromTemplate, keepList, newRequestId, post, setText, shape, staleTimer, watchdog } from "../page.js";
import { Editor } from "../stage/editor.js";
import { choose, figureOf } from "../stage/pictures.js";
import { frameOf, putAt } from "../stage/pointing.js";
import { MAX_CORNERS, Outline } from "./outline.js";

const FUSED = "fused/image";
const ANSWER_MS = 10000;
const STALE_MS = 3500;

const section = $("#zones");
const form = section.querySelector("form");
const { zone: nameField, save, remove, discard, state } = form.elements;
const outline = new Outline(showDraft);
const editor = new Editor($("#tools").elements.zones, section, () => edit(null));

let zones = new Map(); // by name, as the node last reported them
let alarmedZones = new Set();
let layout = null;
let editedName = null; // null while the outline is that of a new zone
let pending = null; // the request that the node has not answered yet

const restartAnswerTimer = watchdog(ANSWER_MS, () => pending && finish("The node has not answered. Try again."));
const restartStaleTimer = staleTimer(STALE_MS, () => {
  for (const zone of zones.values()) zone.celsius = null;
  alarmedZones.clear();
  drawZones();
});

export function offerZones(newLayout) {
  layout = newLayout;
  editor.offer(layout.has_rules && Boolean(figureOf(FUSED)));
  if (!layout.has_rules) zones = new Map();
  drawZones();
}

export function showZones({ zones: reported, rules, edit: answer }) {
  zones = new Map(Object.entries(reported));
  alarmedZones = new Set(Object.values(rules).filter((rule) => rule.state === "alarm").map((rule) => rule.zone));
  if (pending && answer?.request === pending.request) finish(answer.error);
  restartStaleTimer();
  drawZones();
}

function drawZones() {
  if (!layout) return;
  for (const old of $$(".frame .zone")) old.remove();
  const figures = [FUSED, layout.fusion_inputs.camera].map(figureOf).filter(Boolean);
  for (const [name, zone] of zones) {
    if (name !== editedName) for (const figure of figures) frameOf(figure).prepend(drawn(name, zone));
  }
  const entries = [...zones].map(([name, { points, edited }]) => {
    return { name, points, edited, isInFile: layout.launch_file_zones.includes(name) };
  });
  keepList(section.querySelector("ol"), entries, createItem, "name");
}

function drawn(name, { points, celsius }) {
  const area = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  area.append(shape("polygon", { points: points.join(" ") }));
  // The label sits in a bottom corner, and runs towards the middle of the picture.
  const side = points.every(([x]) => x > 0.5) ? 1 : -1;
  const corner = points.reduce((best, point) => (side * point[0] + point[1] > side * best[0] + best[1] ? point : best));
  const range = celsius ? ` ${Math.round(celsius.min)} to ${Math.round(celsius.max)} °C` : "";
  const label = element("span", side > 0 ? "right" : "", name, range);
  return element("div", alarmedZones.has(name) ? "zone alarmed" : "zone", area, putAt(label, corner));
}

function createItem({ name, points, edited, isInFile }) {
  const item = fromTemplate("zone");
  const [change, revert] = item.querySelectorAll("button");
  item.querySelector("b").textContent = name;
  revert.textContent = isInFile ? "Revert" : "Remove";
  for (const button of [change, revert]) button.setAttribute("aria-label", `${button.textContent} ${name}`);
  revert.hidden = item.querySelector(".edited").hidden = !edited;
  item.querySelector(".edited p").textContent = isInFile
    ? "This outline is in force, but differs from the launch file. To keep it there, paste this:"
    : "This zone is not in the launch file. Before a rule can use it, paste this there and restart:";
  const list = points.map((point) => `[${point.join(", ")}]`).join(", ");
  item.querySelector("pre").textContent = `[zones.${JSON.stringify(name)}]\npoints = [${list}]`;
  change.addEventListener("click", () => {
    edit(name);
    outline.focus();
  });
  revert.addEventListener("click", () => send(name, null, `${isInFile ? "Reverted" : "Removed"} ${name}.`));
  return item;
}

// Null starts a new zone.
function edit(name) {
  editedName = name;
  Object.assign(nameField, { value: name ?? "", readOnly: name !== null });
  state.value = "";
  if (editor.isOpen) choose(figureOf(FUSED));
  outline.show(editor.isOpen ? figureOf(FUSED) : null, zones.get(name)?.points ?? []);
  drawZones();
}

function showDraft() {
  const missing = 3 - outline.points.length;
  let hint = "Drag a corner to move it, or click to add one. With the keyboard, Tab to a corner, and use the arrow keys or Delete.";
  if (missing > 0) hint = "Click three or more corners on the picture. With the keyboard, use the arrow keys there, and Enter for each corner.";
  if (outline.points.length === MAX_CORNERS) hint = `A zone can have ${MAX_CORNERS} corners at most.`;
  setText(section.querySelector(".hint"), hint);
  save.disabled = missing > 0;
  remove.disabled = !outline.points.length;
  discard.disabled = remove.disabled && editedName === null;
}

async function send(zone, points, outcome) {
  pending = { request: String(newRequestId()), outcome };
  restartAnswerTimer();
  const problem = await post("zones/edit", { zone, points, request: pending.request });
  if (problem) finish(problem);
}

function finish(problem) {
  if (!problem) edit(null);
  state.value = problem ?? pending.outcome;
  state.className = problem ? "bad" : "";
  pending = null;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const name = editedName ?? nameField.value.trim();
  if (editedName === null && zones.has(name)) finish(`There is already a zone ${name}. Edit it, or choose another name.`);
  else send(name, outline.points, `Saved ${name}.`);
});
remove.addEventListener("click", () => outline.removeCorner());
discard.addEventListener("click", () => edit(null));
