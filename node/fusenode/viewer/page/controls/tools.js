// The tool bar: method, overlays, snapshot, record and help.

import { $, element, isPressed, minutesAndSeconds, post, request, setText, sleep } from "../page.js";

const REPORT_LAG_MS = 1200; // the health report takes this long to show a new method
const DOWNLOAD_MS = 60000;

const { method, wipe, overlays, snapshot, record, note } = $("#tools").elements;

let isSwitching = false;
let recordNote = "";
let recordedPath = null; // while a recording is being written

export function showTools(fusion, layout) {
  method.disabled = !fusion?.method;
  if (fusion?.method && !isSwitching && method.value !== fusion.method) method.value = fusion.method;
  snapshot.disabled = !layout?.pictures.some(({ kind }) => kind === "fused");
  wipe.disabled = snapshot.disabled || !layout.fusion_inputs.camera;
  record.disabled = !layout && !isPressed(record);
}

export function showRecording({ path, seconds, note: newNote }) {
  recordedPath = seconds === null ? null : path;
  setText(record, !path ? "Record" : seconds === null ? "Starting…" : `Stop ${minutesAndSeconds(seconds)}`);
  record.setAttribute("aria-pressed", Boolean(path));
  if (newNote && newNote !== recordNote) note.value = newNote; // a restarted viewer has none, and the old one stays
  recordNote = newNote;
}

// The recorder ends with the viewer, which may not have had time to say so.
export function showNoRecorder() {
  const outcome = recordedPath
    ? `The connection was lost while recording to ${recordedPath}`
    : "The connection was lost before the recorder had started";
  showRecording({ path: null, seconds: null, note: isPressed(record) ? outcome : recordNote });
  record.disabled = true;
}

async function downloadSnapshot() {
  const response = await request("snapshot");
  const download = response.headers.get("Content-Disposition").split("filename=")[1];
  const href = URL.createObjectURL(await response.blob());
  Object.assign(element("a", ""), { href, download }).click();
  await sleep(DOWNLOAD_MS);
  URL.revokeObjectURL(href);
}

method.addEventListener("change", async () => {
  isSwitching = true;
  note.value = await post("fusion/settings", { method: method.value });
  await sleep(REPORT_LAG_MS);
  isSwitching = false;
});
overlays.addEventListener("change", () => document.body.classList.toggle("bare", !overlays.checked));
snapshot.addEventListener("click", () => downloadSnapshot().catch((error) => (note.value = `No snapshot: ${error.message}`)));
record.addEventListener("click", async () => {
  note.value = (await post(isPressed(record) ? "record/stop" : "record/start", {})) || note.value;
});
$("#open-help").addEventListener("click", () => $("#help").showModal());
