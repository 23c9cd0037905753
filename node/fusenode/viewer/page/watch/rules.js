// A card for each rule: whether it can see, whether it is in alarm, and its alarms of the last 24 hours.

import { $, counted, element, fromTemplate, keepList, playback, setText, staleTimer } from "../page.js";

const HOUR_MS = 3600e3;
export const DAY_MS = 24 * HOUR_MS;
const STALE_MS = 3500;
const STATES = new Map([["clear", "All clear"], ["pending", "Checking"], ["alarm", "Alarm"], ["blind", "Blind"]]);

const list = $("#rules");

let rules = new Map(); // by name, as the node last reported them
let silence = "The rules have not reported yet"; // why `rules` is out of date, or null
let summaries = null; // by name, of the saved alarms; null if the viewer has no clips folder

const restartTimer = staleTimer(STALE_MS, () => showSilence("The rules have stopped reporting"));

export function showRules(reported) {
  [rules, silence] = [new Map(Object.entries(reported)), null];
  restartTimer();
  draw();
}

export function offerRules({ has_rules }) {
  if (has_rules || !rules.size) return;
  rules = new Map();
  draw();
}

export const showNoRules = () => showSilence(playback.hasEnded ? "The replay has ended" : "The node is not answering");

// See AlarmList.page in alarm_list.py.
export function showSummary(summary) {
  summaries = summary && new Map(summary.map((each) => [each.rule, each]));
  draw();
}

function showSilence(reason) {
  silence = reason;
  draw();
}

function draw() {
  // Without a node, the saved alarms still say what happened.
  const names = [...(silence && !rules.size && summaries ? summaries : rules).keys()];
  keepList(list, names.map((name) => ({ name })), createCard, "name");
  list.hidden = !names.length;
  for (const card of list.children) {
    const { state, reason, zone } = silence ? { state: "unknown", reason: silence } : rules.get(card.entry.name);
    card.dataset.state = state;
    setText(card.querySelector(".state"), (STATES.get(state) ?? "Not watching") + (state === "alarm" && reason ? ", blind" : ""));
    setText(card.querySelector(".detail"), reason ?? (zone ? `Watching ${zone}` : "Watching"));
    card.title = reason ?? "";
    drawLastDay(card.querySelector(".last-day"), summaries?.get(card.entry.name));
  }
}

function createCard({ name }) {
  const card = fromTemplate("rule");
  card.querySelector("button").textContent = name;
  card.addEventListener("click", () => card.dispatchEvent(new CustomEvent("chooserule", { bubbles: true, detail: name })));
  return card;
}

function drawLastDay(node, summary) {
  node.hidden = !summaries;
  const sinceMs = Date.now() - DAY_MS;
  const recent = summary?.counts.filter(([startMs]) => startMs >= sinceMs) ?? [];
  const total = recent.reduce((sum, [, count]) => sum + count, 0);
  const latest = total && new Date(summary.latest_ms).toLocaleTimeString([], { timeStyle: "short", hourCycle: "h23" });
  setText(node.querySelector("p"), total ? `${counted(total, "alarm")} in 24 hours, the latest at ${latest}` : "No alarm in 24 hours");
  node.classList.toggle("eventful", total > 0);
  const placed = (mark, ms) => {
    mark.style.left = `min(${(100 * (ms - sinceMs)) / DAY_MS}%, 100% - 4px)`;
    return mark;
  };
  const hours = Array.from({ length: 24 }, (_, back) => new Date(new Date().setMinutes(0, 0, 0) - back * HOUR_MS));
  const labelled = hours.slice(2).filter((hour) => hour.getHours() % 6 === 0); // a later label would be cut off
  const marks = [
    ...labelled.map((hour) => placed(element("span", "", `${hour.getHours()}:00`), hour)),
    ...recent.map(([startMs]) => placed(element("i", ""), startMs)),
  ];
  node.querySelector(".marks").replaceChildren(...marks);
}
