// Shows a figure for each picture topic, makes one of them large, and handles the wipe.
// Frames are fetched one at a time, so a slow browser sees fewer frames and never old ones.

import { $, element, fromTemplate, keepingFocus, keepWidgets, playback, sleep, staleTimer, visibleFrame } from "../page.js";
import { addPointing } from "./pointing.js";
import { showTemperatureOver } from "./temperature.js";

const LARGE_HZ = 30;
const SMALL_HZ = 12;
const RETRY_MS = 100;
const STALE_MS = 2500;
const TIMEOUT_MS = 10000;
const MAX_PIXEL_RATIO = 2; // a phone's ratio of 3 would only cost bandwidth
const MIN_DRAG_PX = 8;
const TITLES = new Map([["fused", "Fused"], ["camera", "Camera"], ["ir", "Thermal IR"], ["variance", "Uncertainty"]]);

const figures = new Map(); // by topic
const wipe = $("#tools").elements.wipe;

let chosen = null; // the figure that the operator has made large

export const figureOf = (topic) => figures.get(topic);
export const isLarge = (node) => $("#stage").contains(node);

export function choose(figure) {
  chosen = figure;
  if (!isLarge(figure)) arrange(figure);
}

// Until the operator chooses, the large picture is that of `preferredTopic`, or else the first.
export function showPictures({ pictures, fusion_inputs }, preferredTopic) {
  const entries = pictures.map((picture) => ({ ...picture, fusion_inputs }));
  const hasChanged = keepWidgets(figures, entries, createFigure);
  pictures.forEach(({ topic }, index) => (figures.get(topic).position = index));
  const large = chosen?.isConnected ? chosen : (figureOf(preferredTopic) ?? figureOf(pictures[0]?.topic));
  $("#stage").hidden = !large;
  if (large && (hasChanged || !isLarge(large))) arrange(large);
}

function arrange(large) {
  const others = [...figures.values()].filter((figure) => figure !== large);
  keepingFocus(() => {
    $("#stage").prepend(large);
    $("#side").prepend(...others.sort((a, b) => a.position - b.position));
  });
  for (const figure of figures.values()) figure.querySelector(".picture").tabIndex = figure === large ? 0 : -1;
}

function createFigure({ name, topic, kind, fusion_inputs }) {
  const figure = fromTemplate("picture");
  const [picture, canvas] = [figure.querySelector(".picture"), figure.querySelector("canvas")];
  const title = TITLES.get(name) ?? `${name} (${kind})`;
  Object.assign(figure.dataset, { name, topic });
  figure.querySelector("button").textContent = title;
  canvas.setAttribute("aria-label", `Picture: ${title}`);
  figure.addEventListener("click", () => choose(figure));
  $("#side").prepend(figure);
  keepDrawing(canvas, topic, kind);
  addPointing(picture);

  const isFusedView = ["fused", "variance"].includes(kind) || topic === fusion_inputs.camera;
  const thermalTopic = kind === "thermal" ? topic : isFusedView && fusion_inputs.thermal;
  if (thermalTopic) showTemperatureOver(picture, topic, thermalTopic);
  if (kind === "variance") figure.querySelector("output").replaceWith(fromTemplate("legend"));
  if (kind === "fused" && fusion_inputs.camera) addWipe(picture, fusion_inputs.camera);
  return figure;
}

// Resolves to the picture's tag, or to null if no new picture came.
async function drawNext(canvas, topic, kind, after) {
  const width = Math.round(canvas.clientWidth * Math.min(devicePixelRatio, MAX_PIXEL_RATIO));
  const query = new URLSearchParams({ kind, after, width });
  const response = await fetch(`pictures/${topic}?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status !== 200) return null;
  const bitmap = await createImageBitmap(await response.blob());
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
  }
  canvas.parentElement.style.setProperty("--aspect", bitmap.width / bitmap.height);
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap.close();
  canvas.dataset.stampNs = response.headers.get("Stamp");
  return response.headers.get("Tag");
}

// Runs until the canvas is removed. No frames are fetched while it is hidden or scrolled out of view.
async function keepDrawing(canvas, topic, kind) {
  let [isInView, shownTag] = [false, ""];
  new IntersectionObserver((changes) => (isInView = changes.at(-1).isIntersecting)).observe(canvas);
  const isFresh = staleTimer(STALE_MS, () => canvas.classList.add("stale"));
  while (canvas.isConnected) {
    const paced = sleep(1000 / (isLarge(canvas) ? LARGE_HZ : SMALL_HZ) - 8);
    const tag = isInView && (await drawNext(canvas, topic, kind, shownTag).catch(() => null));
    if (tag) {
      shownTag = tag;
      canvas.classList.remove("stale");
    }
    if (tag || !isInView) isFresh();
    // A picture that was out of view when the replay paused shows another moment.
    const ageMs = Math.abs(playback.stampNs - canvas.dataset.stampNs) / 1e6;
    if (playback.isPaused) canvas.classList.toggle("stale", !(ageMs < STALE_MS));
    await (tag ? paced : sleep(RETRY_MS));
    await visibleFrame();
  }
}

function showWipe() {
  const fused = $("#wiped").closest("figure");
  choose(fused);
  fused.style.setProperty("--wipe", `${wipe.value}%`);
  fused.classList.toggle("wiping", wipe.valueAsNumber > 0);
}

// Lays the camera's picture over the fused one. The slider, or a drag, sets how much of it shows.
function addWipe(picture, cameraTopic) {
  const canvas = Object.assign(element("canvas", ""), { id: "wiped", ariaHidden: true });
  picture.querySelector(".layer").before(canvas, fromTemplate("divider"));
  keepDrawing(canvas, cameraTopic, "camera");

  let startX = null;
  picture.addEventListener("pointerdown", (event) => {
    if (wipe.disabled || !isLarge(picture) || picture.closest(".editing")) return;
    picture.setPointerCapture(event.pointerId);
    startX = event.clientX;
  });
  picture.addEventListener("pointermove", (event) => {
    if (startX === null || Math.abs(event.clientX - startX) < MIN_DRAG_PX) return;
    startX = Infinity; // from here on, every move counts
    const box = picture.getBoundingClientRect();
    wipe.value = (100 * (event.clientX - box.x)) / box.width;
    showWipe();
  });
  picture.addEventListener("lostpointercapture", (event) => {
    if (event.target === picture) startX = null;
  });
}

wipe.addEventListener("input", showWipe);
