// A replay's controls: pause, step and seek.

import { $, dateOfStamp, minutesAndSeconds, playback, post, setText, sleep } from "../page.js";

const SEEK_LAG_MS = 300; // the replay may still report its old position for this long

const form = $("#replay");
const { pause, step, position, time, recorded } = form.elements;

let isDragging = false;
let isSeeking = false;
let nextSeekS = null;

export function offerReplay({ is_replay }) {
  form.hidden = !is_replay;
  playback.hasEnded = false;
  for (const control of form.elements) control.disabled = false;
  if (!is_replay) Object.assign(playback, { isPaused: false, shiftNs: 0 });
  document.body.classList.toggle("paused", playback.isPaused);
}

export function showReplay({ paused, rate, position_s, start_s, end_s, stamp_ns, shift_ns }) {
  Object.assign(playback, { isPaused: paused, rate, stampNs: stamp_ns, shiftNs: shift_ns });
  setText(pause, paused ? "Play" : "Pause");
  if (isDragging || isSeeking) return;
  Object.assign(position, { min: start_s, max: end_s, value: position_s });
  setText(recorded, dateOfStamp(stamp_ns).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" }));
  showPosition();
}

// Call this when the node has gone silent.
export function showReplayEnd() {
  playback.hasEnded = !form.hidden;
  playback.isPaused = false;
  for (const control of form.elements) control.disabled = true;
}

function showPosition() {
  setText(time, `${minutesAndSeconds(position.valueAsNumber)} / ${minutesAndSeconds(Number(position.max))}`);
  position.setAttribute("aria-valuetext", time.value);
}

async function send(command) {
  const problem = await post("replay/control", command);
  if (problem) $("#tools").elements.note.value = problem;
}

// A held arrow key asks for many seeks. Those that wait are replaced by the latest.
async function seek() {
  nextSeekS = position.valueAsNumber;
  if (isSeeking) return;
  isSeeking = true;
  while (nextSeekS !== null) {
    const position_s = nextSeekS;
    nextSeekS = null;
    await send({ action: "seek", position_s });
    await sleep(SEEK_LAG_MS);
  }
  isSeeking = false;
}

pause.addEventListener("click", () => send({ action: playback.isPaused ? "play" : "pause" }));
step.addEventListener("click", () => send({ action: "step" }));
position.addEventListener("input", showPosition);
position.addEventListener("change", seek);
position.addEventListener("pointerdown", () => (isDragging = true));
// The delay lets the slider's change come first.
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(() => (isDragging = false)));
