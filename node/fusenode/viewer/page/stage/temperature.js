// Shows the temperature where the pointer, or the keyboard's cursor, is.

import { $, clamp, setText, sleep, visibleFrame, watchdog } from "../page.js";
import { frameOf } from "./pointing.js";

const PERIOD_MS = 150;
const TOUCH_MS = 6000; // how long a reading stays after a touch
const MARGIN_PX = 44; // half the label

const label = $("#temperature");

let query = null;
let isFollowing = false;

function forget() {
  query = null;
  label.hidden = true;
}

const touched = watchdog(TOUCH_MS, forget);

async function follow() {
  isFollowing = true;
  while (query) {
    const reply = fetch(`temperature?${new URLSearchParams(query)}`).then((response) => response.json());
    const { celsius = null } = await reply.catch(() => ({}));
    label.hidden = celsius === null || !query;
    setText(label, `${celsius?.toFixed(1)} °C`);
    await sleep(PERIOD_MS);
    await visibleFrame();
  }
  isFollowing = false;
}

export function showTemperatureOver(picture, topic, thermalTopic) {
  picture.addEventListener("leave", forget);
  picture.addEventListener("aim", ({ detail: { point: [x, y], device } }) => {
    query = { on: topic, thermal: thermalTopic, x, y };
    const frame = frameOf(picture).getBoundingClientRect();
    const left = clamp(frame.x + x * frame.width, MARGIN_PX, document.documentElement.clientWidth - MARGIN_PX);
    Object.assign(label.style, { left: `${left + scrollX}px`, top: `${frame.y + y * frame.height + scrollY}px` });
    if (device === "touch") touched();
    if (!isFollowing) follow();
  });
}

// A click on a small picture moves it from under the pointer.
$("#side").addEventListener("click", forget);
