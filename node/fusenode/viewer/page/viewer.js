// Receives the server's updates (see updates.py) while the page is visible, and passes them to the panels.

import { ActivityPanel } from "./activity.js";
import { showControls, showRecording } from "./controls.js";
import { showHealth, showNoHealth } from "./health.js";
import { LogPanel } from "./log.js";
import { ObjectsPanel } from "./objects.js";
import { $, fromTemplate, keepWidgets, watchdog } from "./page.js";
import { showPictures } from "./pictures.js";
import { SpeechPanel } from "./speech.js";
import { showTeaching } from "./teaching.js";

const NODE_SILENCE_MS = 2500;
const SERVER_SILENCE_MS = 5000;
const SOUND_SILENCE_MS = 1000;
// A panel has `show(hypotheses)` and `remove()`. If it lists past results, it also has `remember(finals)`.
const PANELS = new Map([["activity", ActivityPanel], ["objects", ObjectsPanel], ["speech", SpeechPanel]]);

const panels = new Map(); // by recogniser topic
const meters = new Map(); // by microphone topic

let source = null;

// A broken connection raises no error, so the page reconnects after a silence.
const restartServerTimer = watchdog(SERVER_SILENCE_MS, () => {
  showRecording({ seconds: null, note: "" });
  listen();
});
const restartNodeTimer = watchdog(NODE_SILENCE_MS, () => {
  if (document.hidden) return;
  showNoHealth();
  showControls(null, null);
});

function createMeter({ name }) {
  const label = fromTemplate("microphone");
  const meter = label.querySelector("meter");
  const restartTimer = watchdog(SOUND_SILENCE_MS, () => (meter.value = meter.min));
  label.querySelector("span").textContent = name === "mic" ? "Microphone" : name;
  $("#microphones").append(label);
  function show(loudnessDbfs) {
    meter.value = loudnessDbfs;
    restartTimer();
  }
  return { show, remove: () => label.remove() };
}

function showLayout(layout, parts) {
  keepWidgets(meters, layout.microphones, createMeter);
  keepWidgets(panels, layout.recognizers, (entry) => new (PANELS.get(entry.kind) ?? LogPanel)(entry));
  const objectsPanels = [...panels.values()].filter((panel) => panel instanceof ObjectsPanel);
  for (const panel of objectsPanels) panel.status = parts[panel.entry.name]?.status;
  showPictures(layout, objectsPanels[0]?.pictureTopic);
  for (const panel of objectsPanels) panel.attach();
  showTeaching(objectsPanels);
  showControls(parts.fusion?.status, layout);
}

function showUpdate({ record, parts, layout, earlier = {}, hypotheses, loudness_dbfs }) {
  restartServerTimer();
  showRecording(record);
  if (parts) {
    if (layout.pictures) showLayout(layout, parts); // it is empty while the node starts
    showHealth(parts, layout.recognizers ?? []);
    restartNodeTimer();
  }
  for (const [topic, finals] of Object.entries(earlier)) panels.get(topic)?.remember(finals);
  for (const [topic, revisions] of Object.entries(hypotheses)) panels.get(topic)?.show(revisions);
  for (const [topic, loudness] of Object.entries(loudness_dbfs)) meters.get(topic)?.show(loudness);
}

function listen() {
  source?.close();
  if (document.hidden) {
    document.title = "fusenode"; // a warning in the title would go out of date
    return;
  }
  source = new EventSource("updates");
  source.addEventListener("message", (event) => showUpdate(JSON.parse(event.data)));
  restartServerTimer();
  restartNodeTimer();
}

document.addEventListener("visibilitychange", listen);
listen();
