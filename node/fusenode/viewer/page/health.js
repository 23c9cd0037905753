// Shows the node's state in the header, the details of the fusion, and the tables of topics and parts.

import { $, $$, element } from "./page.js";

let recognizerNames = [];

const sensorName = (topic) => topic.split("/")[0].replace(/^ir$/, "IR");

// It is normal for a recogniser to skip pictures when it is busy.
const isHealthy = (name, { state }) =>
  ["running", "finished"].includes(state) || (state === "skipping" && recognizerNames.includes(name));

const row = (...texts) => element("tr", "", ...texts.map((text) => element("td", "", text ?? "")));

function topicRow([topic, stats]) {
  const times = [stats.latency_ms, stats.latency_p90_ms, stats.latency_p99_ms, stats.skew_ms];
  const shown = times.map((ms) => (stats.rate_hz ? ms?.toFixed(1) : ""));
  return row(stats.fault ? `${topic} (${stats.fault})` : topic, stats.rate_hz.toFixed(1), ...shown, stats.skipped);
}

function partRows([name, part]) {
  const state = part.clock_jumps ? `${part.state} (clock jumps: ${part.clock_jumps})` : part.state;
  const summary = row(name, state, part.cpu_percent?.toFixed(0), part.memory_mb?.toFixed(0), part.restarts);
  summary.cells[1].className = isHealthy(name, part) ? "good" : "bad";
  if (!part.last_error) return [summary];
  const error = element("td", "error", `Last error: ${part.last_error}`);
  error.colSpan = summary.cells.length;
  return [summary, element("tr", "", error)];
}

function showState(text, isGood) {
  if ($("#state").textContent !== text) $("#state").textContent = text; // a screen reader repeats every write
  $("#state").className = isGood ? "good" : "bad";
  document.title = isGood ? "fusenode" : `⚠ ${text}`;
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

export function showHealth(parts, recognizers) {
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

  const [name, part] = named.find(([name, part]) => name !== "viewer" && !isHealthy(name, part)) ?? [];
  showState(part ? [name, part.state, part.error].filter(Boolean).join(": ") : "Live", !part);
}

export function showNoHealth() {
  showState("Waiting for the node…", false);
  $("#health").hidden = true;
  for (const field of $$("figure output, dd")) field.textContent = "–";
}
