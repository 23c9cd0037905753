// Shows the node's state in the header, the details of the fusion, and the tables of topics and parts.

import { $, $$, element, playback, sensorName, setText } from "../page.js";

// From the mildest. Any other state, such as "stalled" or a part's own fault, is worse than these.
const MILD_STATES = ["skipping", "finishing", "linked", "linking", "ready", "starting", "rejecting input", "blind"];

let recognizerNames = [];

// It is normal for a recogniser to skip pictures when it is busy, and for a replay to be silent.
const isHealthy = (name, { state }) =>
  ["running", "finished"].includes(state) ||
  (state === "skipping" && recognizerNames.includes(name)) ||
  (state === "stalled" && name === "replay");

const severity = ({ state }) => (MILD_STATES.includes(state) ? MILD_STATES.indexOf(state) : MILD_STATES.length);

const row = (...texts) => element("tr", "", ...texts.map((text) => element("td", "", text ?? "")));

function topicRow([topic, stats]) {
  const times = [stats.latency_ms, stats.latency_p90_ms, stats.latency_p99_ms, stats.skew_ms];
  const shown = times.map((ms) => (stats.rate_hz ? ms?.toFixed(1) : ""));
  return row(stats.fault ? `${topic} (${stats.fault})` : topic, stats.rate_hz.toFixed(1), ...shown, stats.skipped);
}

function partRows([name, part]) {
  const plainState = name === "replay" && playback.isPaused && isHealthy(name, part) ? "paused" : part.state;
  const state = part.clock_jumps ? `${plainState} (clock jumps: ${part.clock_jumps})` : plainState;
  const summary = row(name, state, part.cpu_percent?.toFixed(0), part.memory_mb?.toFixed(0), part.restarts);
  summary.cells[1].className = isHealthy(name, part) ? "good" : "bad";
  const failing = Object.entries(part.status?.delivery ?? {}).filter(([, { error }]) => error);
  const notes = failing.map(([receiver, { error, waiting }]) => `${receiver}: ${error} (${waiting} waiting)`);
  if (part.last_error) notes.push(`Last error: ${part.last_error}`);
  const cells = notes.map((note) => Object.assign(element("td", "error", note), { colSpan: summary.cells.length }));
  return [summary, ...cells.map((cell) => element("tr", "", cell))];
}

// `kind` is "good", "bad" or "replay".
function showState(text, kind) {
  setText($("#state"), text);
  Object.assign($("#state"), { className: kind, title: text });
  document.title = kind === "bad" ? `⚠ ${text}` : "fusenode";
}

function showFusion({ fusion, alignment }, fused) {
  const { inputs = {}, stalled = [], skew_ns } = fusion?.status ?? {};
  const sensors = Object.keys(inputs).map(sensorName);
  const missing = stalled.map((topic) => `; ${sensorName(topic)} stalled`);
  const hasBoth = sensors.length > 1;
  $("#details").hidden = !fusion;
  $("#sensors").textContent = sensors.join(" + ") + missing.join("") || "–";
  $("#alignment").textContent = alignment?.status.alignment ?? (hasBoth ? "fixed" : "–");
  $("#skew").textContent = hasBoth ? `${Math.round(skew_ns / 1e6)} ms` : "–";
  $("#latency").textContent = fused?.rate_hz && fused.latency_ms ? `${fused.latency_ms.toFixed(1)} ms` : "–";
}

export function showHealth(parts, { recognizers = [], is_replay }) {
  recognizerNames = recognizers.map(({ name }) => name);
  const named = Object.entries(parts);
  const topicStats = Object.assign({}, ...named.map(([, part]) => part.topics));
  const busy = Object.entries(topicStats).filter(([, stats]) => stats.count);
  $("#topics tbody").replaceChildren(...busy.map(topicRow));
  $("#parts tbody").replaceChildren(...named.flatMap(partRows));
  $("#health").hidden = false;
  for (const output of $$("figure output")) {
    const stats = topicStats[output.closest("figure").dataset.topic];
    output.value = stats ? `${stats.rate_hz.toFixed(1)} Hz` : "";
  }
  showFusion(parts, topicStats["fused/image"]);
  $("#note").textContent = parts.viewer?.status.note ?? "";

  const unwell = named.filter(([name, part]) => name !== "viewer" && !isHealthy(name, part));
  unwell.sort(([, a], [, b]) => severity(b) - severity(a));
  const problems = unwell.map(([name, part]) => [name, part.state, part.error].filter(Boolean).join(": "));
  // A sensor on another host, or in a recording, has no part here that could report it.
  const unreported = (parts.fusion?.status.stalled ?? []).filter((topic) => !unwell.some(([, part]) => topic in part.topics));
  problems.unshift(...unreported.map((topic) => `${sensorName(topic)}: stalled`));
  const mode = is_replay || "replay" in parts ? [playback.isPaused ? "Replay, paused" : "Replay"] : [];
  showState([...mode, ...problems].join("; ") || "Live", problems.length ? "bad" : mode.length ? "replay" : "good");
}

export function showNoHealth() {
  if (playback.hasEnded) showState("The replay has ended", "replay");
  else showState("Waiting for the node…", "bad");
  $("#health").hidden = true;
  for (const field of $$("figure output, #details dd")) field.textContent = "–";
}
