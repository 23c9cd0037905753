// Listens to the viewer's news (news.py) while the page is visible, and hands each item to its panel.

import { showActivity } from "./activity.js";
import { showControls, showRecording } from "./controls.js";
import { showHealth, showNoHealth } from "./health.js";
import { showObjects, showObjectsStatus } from "./objects.js";
import { $, watchdog } from "./page.js";
import { showPictures } from "./pictures.js";
import { addCommand, showCaption } from "./speech.js";
import "./temperature.js";
import { addSegment, showTimeline } from "./timeline.js";

const NODE_SILENCE_MS = 2500;
const VIEWER_SILENCE_MS = 5000;
const SOUND_SILENCE_MS = 1000;

let source = null;

// A dead link raises no error.
const heardViewer = watchdog(VIEWER_SILENCE_MS, () => {
  showRecording({ seconds: null, note: "" });
  listen();
});
const heardSound = watchdog(SOUND_SILENCE_MS, () => ($("meter").value = $("meter").min));
const heardNode = watchdog(NODE_SILENCE_MS, () => {
  if (document.hidden) return;
  showNoHealth();
  showControls(null, new Set());
  showObjectsStatus(null);
});

function showNode({ parts, offered }) {
  const topics = new Set(offered);
  showHealth(parts);
  showPictures(topics, parts.objects?.status.topic);
  showControls(parts.fusion?.status, topics);
  showObjectsStatus(parts.objects?.status);
  $("#microphone").hidden = !topics.has("mic/audio");
  $("#speech").hidden = !topics.has("speech/hypothesis");
  $("#timeline").hidden = $("#activity").hidden = !topics.has("activity/hypothesis");
  heardNode();
}

function showNews({ record, health, earlier, loudness_dbfs, objects, speech, activity }) {
  heardViewer();
  showRecording(record);
  if (health) showNode(health);
  earlier?.speech?.forEach(addCommand);
  earlier?.activity?.forEach(addSegment);
  if (loudness_dbfs) {
    $("meter").value = loudness_dbfs;
    heardSound();
  }
  if (objects) showObjects(objects);
  if (speech) {
    speech.forEach(addCommand);
    showCaption(speech.at(-1));
  }
  if (activity) {
    activity.forEach(addSegment);
    showTimeline(activity.at(-1).end_ns);
    showActivity(activity.at(-1));
  }
}

function listen() {
  source?.close();
  if (document.hidden) {
    document.title = "fusenode"; // a warning there would go out of date
    return;
  }
  source = new EventSource("news");
  source.addEventListener("message", (event) => showNews(JSON.parse(event.data)));
  heardViewer();
  heardNode();
}

document.addEventListener("visibilitychange", listen);
listen();
