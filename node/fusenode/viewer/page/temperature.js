// The temperature under the pointer.

import { $, $$, sleep, visibleFrame, watchdog } from "./page.js";

const PERIOD_MS = 150;
const TOUCH_MS = 6000; // a finger's reading stays after it lifts
const MARGIN_PX = 44; // half the label

const label = $("#temperature");

let pointer = null;
let isFollowing = false;

function forget() {
  pointer = null;
  label.hidden = true;
}

const touched = watchdog(TOUCH_MS, forget);

// Where the pointer is on the picture, which keeps its shape inside its canvas.
function shareOf(event, canvas) {
  const box = canvas.getBoundingClientRect();
  const scale = Math.min(box.width / canvas.width, box.height / canvas.height);
  const x = 0.5 + (event.clientX - box.x - box.width / 2) / (scale * canvas.width);
  const y = 0.5 + (event.clientY - box.y - box.height / 2) / (scale * canvas.height);
  return { x, y };
}

async function follow() {
  isFollowing = true;
  while (pointer) {
    const reply = fetch(`temperature?${new URLSearchParams(pointer)}`).then((response) => response.json());
    const { celsius = null } = await reply.catch(() => ({}));
    label.hidden = celsius === null || !pointer;
    label.textContent = `${celsius?.toFixed(1)} °C`;
    await sleep(PERIOD_MS);
    await visibleFrame();
  }
  isFollowing = false;
}

function aim(event) {
  if ($("#ir").hidden) return;
  const figure = event.currentTarget.closest("figure");
  pointer = { on: figure.dataset.topic, ...shareOf(event, figure.querySelector("canvas")) };
  const left = Math.min(Math.max(event.pageX, MARGIN_PX), document.documentElement.clientWidth - MARGIN_PX);
  Object.assign(label.style, { left: `${left}px`, top: `${event.pageY}px` });
  if (event.pointerType === "touch") touched();
  if (!isFollowing) follow();
}

for (const picture of $$(".picture")) {
  picture.addEventListener("pointermove", aim);
  picture.addEventListener("pointerdown", aim);
  picture.addEventListener("pointercancel", forget); // the touch became a scroll
  picture.addEventListener("pointerleave", (event) => event.pointerType === "touch" || forget());
}
// A click on a small picture moves it from under the pointer.
$("#side").addEventListener("click", forget);
