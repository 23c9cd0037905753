// The pictures: which one is large, the wipe, and fetching them.
// Each is fetched one frame at a time, so a slow browser sees fewer frames and never old ones.

import { $, $$, sleep, visibleFrame, watchdog } from "./page.js";

const LARGE_HZ = 30;
const SMALL_HZ = 12;
const RETRY_MS = 250;
const STALE_MS = 2500;
const TIMEOUT_MS = 10000;
const MOST_DENSITY = 2; // of pixels; a phone's 3 would only cost bandwidth
const LEAST_DRAG_PX = 8;

const figures = $$("figure");
const wipe = $("#tools").elements.wipe;

let chosen = null; // by the operator

export const figureOf = (topic) => figures.find((figure) => figure.dataset.topic === topic);
export const isLarge = (part) => $("#stage").contains(part);

export function choose(figure) {
  enlarge((chosen = figure));
}

// `watched` is the topic in which objects are looked for.
export function showPictures(offered, watched) {
  for (const figure of figures) figure.hidden = !offered.has(figure.dataset.topic);
  const large = [chosen, figureOf(watched), ...figures].find((figure) => figure && !figure.hidden);
  $("#stage").hidden = !large;
  if (large) enlarge(large);
}

function enlarge(figure) {
  if (isLarge(figure)) return;
  $("#stage").prepend(figure);
  $("#side").prepend(...figures.filter((other) => other !== figure));
}

// Resolves to the picture's tag, or to null if no new picture came.
async function drawNext(canvas, topic, after) {
  const width = Math.round(canvas.clientWidth * Math.min(devicePixelRatio, MOST_DENSITY));
  const query = new URLSearchParams({ after, width });
  const response = await fetch(`${topic}?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status !== 200) return null;
  const bitmap = await createImageBitmap(await response.blob());
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
  }
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap.close();
  canvas.dataset.stampNs = response.headers.get("Stamp");
  return response.headers.get("Tag");
}

// A canvas that is hidden or scrolled away asks for nothing.
async function follow(canvas, topic) {
  let [isInView, shownTag] = [false, ""];
  new IntersectionObserver((changes) => (isInView = changes.at(-1).isIntersecting)).observe(canvas);
  const isFresh = watchdog(STALE_MS, () => canvas.classList.add("stale"));
  for (;;) {
    const paced = sleep(1000 / (isLarge(canvas) ? LARGE_HZ : SMALL_HZ) - 8);
    const tag = isInView && (await drawNext(canvas, topic, shownTag).catch(() => null));
    if (tag) {
      shownTag = tag;
      canvas.classList.remove("stale");
    }
    if (tag || !isInView) isFresh();
    await (tag ? paced : sleep(RETRY_MS));
    await visibleFrame();
  }
}

function showWipe() {
  choose($("#fused"));
  $("#fused").style.setProperty("--wipe", `${wipe.value}%`);
  $("#fused").classList.toggle("wiping", wipe.valueAsNumber > 0);
}

function dragWipe(picture) {
  let startX = null;
  picture.addEventListener("pointerdown", (event) => {
    if (wipe.disabled || !isLarge(picture) || event.target.tagName !== "CANVAS") return;
    picture.setPointerCapture(event.pointerId);
    startX = event.clientX;
  });
  picture.addEventListener("pointermove", (event) => {
    if (startX === null || Math.abs(event.clientX - startX) < LEAST_DRAG_PX) return;
    startX = Infinity; // from here on, every move counts
    const box = picture.getBoundingClientRect();
    wipe.value = (100 * (event.clientX - box.x)) / box.width;
    showWipe();
  });
  picture.addEventListener("lostpointercapture", (event) => {
    if (event.target === picture) startX = null;
  });
}

for (const figure of figures) {
  figure.addEventListener("click", () => choose(figure));
  follow(figure.querySelector("canvas"), figure.dataset.topic);
}
follow($("#wiped"), "camera/image");
wipe.addEventListener("input", showWipe);
dragWipe($("#fused .picture"));
