// The tool bar: method, overlays, snapshot and record.

import { $, element, isPressed, post, sleep } from "./page.js";

const REPORT_LAG_MS = 1200; // the health report takes this long to show a new method

const { method, wipe, overlays, snapshot, record, note } = $("#tools").elements;

let isSwitching = false;
let recordNote = "";

export function showControls(fusion, layout) {
  method.disabled = !fusion?.method;
  if (fusion?.method && !isSwitching && method.value !== fusion.method) method.value = fusion.method;
  snapshot.disabled = !layout?.pictures.some(({ kind }) => kind === "fused");
  wipe.disabled = snapshot.disabled || !layout.fusion_inputs.camera;
  record.disabled = !layout;
}

export function showRecording({ seconds, note: newNote }) {
  const isOn = seconds !== null;
  const text = isOn ? `Stop ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}` : "Record";
  if (record.textContent !== text) record.textContent = text;
  record.setAttribute("aria-pressed", isOn);
  if (newNote !== recordNote) note.value = recordNote = newNote;
}

method.addEventListener("change", async () => {
  isSwitching = true;
  note.value = await post("fusion/settings", { method: method.value });
  await sleep(REPORT_LAG_MS);
  isSwitching = false;
});
overlays.addEventListener("change", () => document.body.classList.toggle("bare", !overlays.checked));
snapshot.addEventListener("click", () => Object.assign(element("a", ""), { href: "snapshot", download: "" }).click());
record.addEventListener("click", async () => {
  note.value = (await post(isPressed(record) ? "record/stop" : "record/start", {})) || note.value;
});
