// The dialog of one alarm, with its clip and its evidence.

import { $, dateOfStamp, element, minutesAndSeconds, timeOfDay } from "../page.js";

const ENDINGS = new Map([
  ["clear", "It ended when its conditions no longer held."],
  ["blind", "It ended because the rule became blind, so its cause may have gone on."],
  ["stopped", "It ended because the rules stopped, so its cause may have gone on."],
]);

const dialog = $("#clip");
const [video, download, problem] = ["video", "a", ".problem"].map((selector) => dialog.querySelector(selector));

export const clipFile = ({ id }, extension) => `clips/${encodeURIComponent(id)}.${extension}`;

export function dayName(date) {
  const yesterday = new Date();
  yesterday.setDate(yesterday.getDate() - 1);
  if (date.toDateString() === new Date().toDateString()) return "Today";
  if (date.toDateString() === yesterday.toDateString()) return "Yesterday";
  const year = date.getFullYear() === yesterday.getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString([], { weekday: "short", day: "numeric", month: "short", year });
}

export function lengthOf({ final, start_ns, end_ns }) {
  const seconds = Math.round((end_ns - start_ns) / 1e9);
  return !final ? "not ended" : seconds < 60 ? `${seconds} s` : `${minutesAndSeconds(seconds)} min`;
}

function describe(evidence) {
  const { condition, label, score, celsius, limit_celsius } = evidence;
  switch (condition) {
    case "object":
      return `Saw ${label}, with a score of ${score.toFixed(2)}`;
    case "above_celsius":
    case "below_celsius":
      return `Measured ${celsius.toFixed(1)} °C, ${condition.split("_")[0]} the limit of ${limit_celsius} °C`;
    case "activity":
      return `Recognised ${label}, with a confidence of ${score.toFixed(2)}`;
    case "intent":
      return `Heard “${evidence.text}”, which means ${evidence.intent}`;
    case "unwell":
      return `The state of ${evidence.part} was “${evidence.state}”`;
  }
  return condition;
}

export function showClip(alarm) {
  const { rule, text, start_ns, clip, evidence, ended, isSaved } = alarm;
  dialog.querySelector("h2").textContent = `${rule}: ${text}`;
  dialog.querySelector("time").textContent = `${dayName(dateOfStamp(start_ns))}, ${timeOfDay(start_ns)} (${lengthOf(alarm)})`;
  const lines = evidence.map((each) => `${describe(each)} (${each.topic}).`);
  if (clip) lines.push(`The alarm starts at ${minutesAndSeconds(Math.max(start_ns - clip.start_ns, 0) / 1e9)} in the clip.`);
  if (ENDINGS.has(ended)) lines.push(ENDINGS.get(ended));
  dialog.querySelector("ul").replaceChildren(...lines.map((line) => element("li", "", line)));
  video.hidden = download.hidden = !clip;
  problem.textContent = !isSaved ? "" : !clip ? "This alarm has no video." : clip.complete ? "" : "The clip is still being written, or was cut short.";
  if (clip) video.src = download.href = clipFile(alarm, "mp4");
  dialog.showModal();
}

video.addEventListener("error", () => {
  problem.textContent = "The clip cannot be played. It may have been deleted, or this browser may lack H.264.";
});
dialog.addEventListener("close", () => {
  video.removeAttribute("src");
  video.load(); // stops the sound, and frees the connection
});
