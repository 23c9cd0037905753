// Receives the server's updates (see updates.py) while the page is visible, and passes them to the panels.

import { showHealth, showNoHealth } from "./controls/health.js";
import { offerReplay, showReplay, showReplayEnd } from "./controls/replay.js";
import { chosenSound, offerSound, playSound } from "./controls/sound.js";
import { showNoRecorder, showRecording, showTools } from "./controls/tools.js";
import { $, fromTemplate, keepWidgets, watchdog } from "./page.js";
import { ActivityPanel } from "./recognizers/activity.js";
import { LogPanel } from "./recognizers/log.js";
import { ObjectsPanel } from "./recognizers/objects.js";
import { SpeechPanel } from "./recognizers/speech.js";
import { showTeaching } from "./recognizers/teaching.js";
import { showPictures } from "./stage/pictures.js";
import { alarmsPanel, followClips, offerAlarms } from "./watch/alarms.js";
import { offerRules, showNoRules, showRules } from "./watch/rules.js";
import { offerZones, showZones } from "./watch/zones.js";

const NODE_SILENCE_MS = 2500;
const SERVER_SILENCE_MS = 5000;
const SOUND_SILENCE_MS = 1000;
const ALARM_TOPIC = "rules/alarm";
// A panel has `show(hypotheses)` and `remove()`. If it lists past results, it also has `remember(finals)`.
const PANELS = new Map([["activity", ActivityPanel], ["objects", ObjectsPanel], ["speech", SpeechPanel]]);

const panels = new Map(); // by recogniser topic
const meters = new Map(); // by microphone topic
const panelOf = (topic) => (topic === ALARM_TOPIC ? alarmsPanel : panels.get(topic));

let source = null;
let shownRound = "";

// A broken connection raises no error, so the page reconnects after a silence.
const restartServerTimer = watchdog(SERVER_SILENCE_MS, () => {
  if (!document.hidden) showNoRecorder();
  listen();
});
const restartNodeTimer = watchdog(NODE_SILENCE_MS, () => {
  if (document.hidden) return;
  showReplayEnd();
  showNoHealth();
  showNoRules();
  showTools(null, null);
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

// A replay gives results again that the page has seen in an earlier round, or live.
function startRound(round) {
  shownRound = round;
  keepWidgets(panels, []);
  alarmsPanel.forget();
}

function showLayout(layout, parts) {
  keepWidgets(meters, layout.microphones, createMeter);
  keepWidgets(panels, layout.recognizers, (entry) => new (PANELS.get(entry.kind) ?? LogPanel)(entry));
  const objectsPanels = [...panels.values()].filter((panel) => panel instanceof ObjectsPanel);
  for (const panel of objectsPanels) panel.status = parts[panel.entry.name]?.status;
  showPictures(layout, objectsPanels[0]?.pictureTopic);
  for (const panel of objectsPanels) panel.attach();
  showTeaching(objectsPanels);
  showTools(parts.fusion?.status, layout);
  for (const offer of [offerReplay, offerSound, offerRules, offerZones, offerAlarms]) offer(layout);
}

function showUpdate(update) {
  const { parts, layout, round, replay, rules, sound, earlier = {}, hypotheses, loudness_dbfs } = update;
  restartServerTimer();
  showRecording(update.record);
  followClips(update.clips_version);
  if (replay) showReplay(replay);
  if (parts) {
    if (round !== shownRound) startRound(round);
    if (layout.pictures) showLayout(layout, parts); // it is empty while the node starts
    showHealth(parts, layout);
    restartNodeTimer();
  }
  if (rules) {
    showRules(rules.rules);
    showZones(rules);
  }
  if (sound) playSound(sound);
  for (const [topic, finals] of Object.entries(earlier)) panelOf(topic)?.remember(finals);
  for (const [topic, revisions] of Object.entries(hypotheses)) panelOf(topic)?.show(revisions);
  for (const [topic, loudness] of Object.entries(loudness_dbfs)) meters.get(topic)?.show(loudness);
}

function listen() {
  source?.close();
  if (document.hidden) {
    document.title = "fusenode"; // a warning in the title would go out of date
    return;
  }
  source = new EventSource(`updates?${new URLSearchParams({ sound: chosenSound() })}`);
  source.addEventListener("message", (event) => showUpdate(JSON.parse(event.data)));
  restartServerTimer();
  restartNodeTimer();
}

document.addEventListener("visibilitychange", listen);
$("#replay").elements.sound.addEventListener("change", listen);
listen();
