// The list of alarms, by rule and day. It shows the clips folder, and the node's own latest alarms that are not in it.

import { $, counted, dateOfStamp, element, fromTemplate, keepList, request, setText, sleep, timeOfDay } from "../page.js";
import { clipFile, dayName, lengthOf, showClip } from "./clip.js";
import { DAY_MS, showSummary } from "./rules.js";

const RELOAD_PAUSE_MS = 1000;
const UNSAVED_KEPT = 24;
const NO_PAGE = { alarms: [], total: 0, page_size: 0, summary: [] };

const section = $("#alarms");
const form = section.querySelector("form");
const { rule, day, newer, older, count } = form.elements;

const heard = new Map(); // from rules/alarm, by id
let saved = NO_PAGE; // see AlarmList.page in alarm_list.py
let skip = 0;
let clipsVersion = null; // null if the viewer has no clips folder
let layout = {};
let requestCount = 0;
let isFollowing = false;

// A replay saves no clips, so the folder has nothing to do with it.
const hasClips = () => clipsVersion !== null && !layout.is_replay;

export const alarmsPanel = {
  show(revisions) {
    for (const each of revisions) if (!heard.get(each.id)?.final) heard.set(each.id, each);
    for (const { id } of newestFirst([...heard.values()]).slice(UNSAVED_KEPT)) heard.delete(id);
    draw();
  },
  remember: (finals) => alarmsPanel.show(finals),
  forget() {
    heard.clear();
    draw();
  },
};

export function offerAlarms(newLayout) {
  const had = hasClips();
  layout = newLayout;
  if (had !== hasClips()) load();
  else draw();
}

// Loads the list again when the folder has changed, but at most once a second.
export async function followClips(version) {
  if (version === clipsVersion || isFollowing) return;
  [clipsVersion, isFollowing] = [version, true];
  await load();
  await sleep(RELOAD_PAUSE_MS);
  isFollowing = false;
}

const newestFirst = (alarms) => alarms.sort((a, b) => b.start_ns - a.start_ns);
const startOfDay = (date, laterDays = 0) => +new Date(date.getFullYear(), date.getMonth(), date.getDate() + laterDays);

function query() {
  const asked = new URLSearchParams({ skip });
  if (rule.value) asked.set("rule", rule.value);
  if (day.value === "last") asked.set("from_ms", Date.now() - DAY_MS);
  else if (day.value) {
    asked.set("from_ms", day.value);
    asked.set("to_ms", startOfDay(new Date(Number(day.value)), 1));
  }
  return asked;
}

async function load() {
  const number = ++requestCount;
  try {
    const page = hasClips() ? await (await request(`alarms?${query()}`)).json() : NO_PAGE;
    if (number !== requestCount) return;
    saved = page;
  } catch (error) {
    setText(count, error.message);
    clipsVersion = "failed"; // so that the next update tries again
    return;
  }
  if (skip && skip >= saved.total) return turnTo(0); // the oldest clips were deleted
  showSummary(hasClips() ? saved.summary : null);
  drawFilters();
  draw();
}

function turnTo(newSkip) {
  skip = newSkip;
  return load();
}

function offerChoices(select, choices) {
  const [value, text] = [select.value, select.selectedOptions[0]?.entry.text];
  // The chosen one stays, even when it has no alarms.
  if (value && !choices.some((choice) => choice.value === value)) choices.push({ value, text });
  keepList(select, choices, (choice) => new Option(choice.text, choice.value), "value");
  select.value = value;
}

function drawFilters(furtherRule) {
  const names = new Set([...saved.summary.map((each) => each.rule), ...(furtherRule ? [furtherRule] : [])]);
  offerChoices(rule, [{ value: "", text: "All rules" }, ...[...names].sort().map((name) => ({ value: name, text: name }))]);
  const countsByDay = new Map();
  for (const { counts } of saved.summary.filter((each) => !rule.value || each.rule === rule.value)) {
    for (const [binMs, alarms] of counts) {
      const dayMs = startOfDay(new Date(binMs));
      countsByDay.set(dayMs, (countsByDay.get(dayMs) ?? 0) + alarms);
    }
  }
  const days = [...countsByDay].sort(([a], [b]) => b - a);
  const choices = days.map(([ms, alarms]) => ({ value: String(ms), text: `${dayName(new Date(ms))} (${alarms})` }));
  offerChoices(day, [{ value: "", text: "All days" }, { value: "last", text: "Last 24 hours" }, ...choices]);
}

// Returns the alarms to list. One that could not be saved, as on a full disk, must not go missing.
function listed() {
  const savedIds = new Set(saved.alarms.map(({ id }) => id));
  const oldestNs = saved.total > saved.alarms.length ? (saved.alarms.at(-1)?.start_ns ?? 0) : 0;
  const isWhole = !hasClips() || !(skip || rule.value || day.value);
  const unsaved = [...heard.values()].filter(({ id, start_ns }) => isWhole && !savedIds.has(id) && start_ns > oldestNs);
  // The node reports an alarm's end before a busy disk has it.
  const withEnd = (alarm) => ({ ...alarm, ...(alarm.final ? {} : heard.get(alarm.id)), isSaved: true });
  return newestFirst([...saved.alarms.map(withEnd), ...unsaved]);
}

function draw() {
  const alarms = listed();
  const entries = alarms.map((alarm) => ({ ...alarm, day: dayName(dateOfStamp(alarm.start_ns)) }));
  keepList(section.querySelector("ol"), entries, createCard, "id");
  section.hidden = !(hasClips() || alarms.length || $("#rules").children.length);
  section.querySelector(".hint").hidden = hasClips() || Boolean(layout.is_replay);
  for (const control of [rule, day]) control.hidden = !hasClips();
  for (const control of [newer, older]) control.hidden = saved.total <= saved.page_size;
  newer.disabled = !skip;
  older.disabled = skip + saved.page_size >= saved.total;
  const range = `${skip + 1} to ${skip + saved.alarms.length} of ${saved.total.toLocaleString()}`;
  setText(count, !older.hidden ? range : alarms.length ? counted(alarms.length, "alarm") : "No alarms");
}

function createCard(alarm) {
  const card = fromTemplate("alarm");
  const thumbnail = card.querySelector("img");
  if (alarm.isSaved) thumbnail.src = clipFile(alarm, "jpg");
  thumbnail.addEventListener("error", () => thumbnail.replaceWith(element("span", "no-picture", "No picture")));
  if (!alarm.isSaved) thumbnail.replaceWith(element("span", "no-picture", alarm.final ? "No clip" : "No clip yet"));
  card.classList.toggle("no-clips", !hasClips());
  card.querySelector("b").textContent = alarm.rule;
  card.querySelector(".length").textContent = lengthOf(alarm);
  card.querySelector("time").textContent = `${alarm.day}, ${timeOfDay(alarm.start_ns)}`;
  card.querySelector("q").textContent = alarm.text;
  card.querySelector("button").addEventListener("click", () => showClip(alarm));
  return card;
}

form.addEventListener("change", () => turnTo(0));
newer.addEventListener("click", () => turnTo(Math.max(skip - saved.page_size, 0)));
older.addEventListener("click", () => turnTo(skip + saved.page_size));
$("#rules").addEventListener("chooserule", async ({ detail: name }) => {
  drawFilters(name);
  rule.value = name;
  await turnTo(0);
  section.scrollIntoView({ block: "start" });
});
