// Shows the temperature under the pointer.

import { $, sleep, visibleFrame, watchdog } from "./page.js";

const PERIOD_MS = 150;
const TOUCH_MS = 6000; // how long a reading stays after a touch
const MARGIN_PX = 44; // half the label

const label = $("#temperature");

let pointer = null;
let isFollowing = false;

function forget() {
  pointer = null;
  label.hidden = true;
}

const touched = watchdog(TOUCH_MS, forget);

// Returns the pointer's position from 0 to 1. The picture keeps its aspect ratio, so it may not fill the canvas.
function pointOf(event, canvas) {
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

function movePointer(event, topics) {
  pointer = { ...topics, ...pointOf(event, event.currentTarget.querySelector("canvas")) };
  const left = Math.min(Math.max(event.pageX, MARGIN_PX), document.documentElement.clientWidth - MARGIN_PX);
  Object.assign(label.style, { left: `${left}px`, top: `${event.pageY}px` });
  if (event.pointerType === "touch") touched();
  if (!isFollowing) follow();
}

export function showTemperatureOver(picture, topic, thermalTopic) {
  const onMove = (event) => movePointer(event, { on: topic, thermal: thermalTopic });
  picture.addEventListener("pointermove", onMove);
  picture.addEventListener("pointerdown", onMove);
  picture.addEventListener("pointercancel", forget); // the touch became a scroll
  picture.addEventListener("pointerleave", (event) => event.pointerType === "touch" || forget());
}

// A click on a small picture moves it from under the pointer.
$("#side").addEventListener("click", forget);
