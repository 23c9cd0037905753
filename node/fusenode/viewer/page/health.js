// The node's state in the header, the facts of the fusion, and the tables of topics and parts.

import { $, $$, element } from "./page.js";

const RECOGNISERS = ["activity", "objects", "speech"];
const SENSOR_NAMES = { "camera/image": "camera", "ir/image": "IR" };

// A recogniser is meant to skip pictures when it needs the time.
const isWell = (name, { state }) =>
  ["running", "finished"].includes(state) || (state === "skipping" && RECOGNISERS.includes(name));

const row = (...texts) => element("tr", "", ...texts.map((text) => element("td", "", text ?? "")));

function topicRow([topic, flow]) {
  const times = [flow.latency_ms, flow.latency_p90_ms, flow.latency_p99_ms, flow.skew_ms];
  const shown = times.map((ms) => (flow.rate_hz ? ms?.toFixed(1) : ""));
  return row(flow.fault ? `${topic} (${flow.fault})` : topic, flow.rate_hz.toFixed(1), ...shown, flow.skipped);
}

function partRows([name, part]) {
  const state = part.clock_jumps ? `${part.state} (clock jumps: ${part.clock_jumps})` : part.state;
  const facts = row(name, state, part.cpu_percent?.toFixed(0), part.memory_mb?.toFixed(0), part.restarts);
  facts.cells[1].className = isWell(name, part) ? "good" : "bad";
  if (!part.last_error) return [facts];
  const error = element("td", "error", `Last error: ${part.last_error}`);
  error.colSpan = facts.cells.length;
  return [facts, element("tr", "", error)];
}

function showState(text, isGood) {
  if ($("#state").textContent !== text) $("#state").textContent = text; // or a screen reader repeats it
  $("#state").className = isGood ? "good" : "bad";
  document.title = isGood ? "fusenode" : `⚠ ${text}`;
}

function showFusion({ fusion, alignment }, fused) {
  const { inputs = {}, stalled = [], skew_ns } = fusion?.status ?? {};
  const sensors = Object.keys(inputs).map((topic) => SENSOR_NAMES[topic]);
  const missing = stalled.map((topic) => `; ${SENSOR_NAMES[topic]} stalled`);
  const hasBoth = sensors.length > 1;
  $("#details").hidden = !fusion;
  $("#sensors").textContent = sensors.join(" + ") + missing.join("") || "–";
  $("#alignment").textContent = alignment?.status.alignment ?? (hasBoth ? "fixed" : "–");
  $("#skew").textContent = hasBoth ? `${Math.round(skew_ns / 1e6)} ms` : "–";
  $("#latency").textContent = fused?.rate_hz && fused.latency_ms ? `${fused.latency_ms.toFixed(1)} ms` : "–";
}

export function showHealth(parts) {
  const named = Object.entries(parts);
  const flows = Object.assign({}, ...named.map(([, part]) => part.topics));
  const busy = Object.entries(flows).filter(([, flow]) => flow.count);
  $("#topics tbody").replaceChildren(...busy.map(topicRow));
  $("#parts tbody").replaceChildren(...named.flatMap(partRows));
  $("#health").hidden = false;
  for (const output of $$("figure output")) {
    const flow = flows[output.closest("figure").dataset.topic];
    output.value = flow ? `${flow.rate_hz.toFixed(1)} Hz` : "";
  }
  showFusion(parts, flows["fused/image"]);
  $("#note").textContent = parts.viewer?.status.note ?? "";

  const [name, part] = named.find(([name, part]) => name !== "viewer" && !isWell(name, part)) ?? [];
  showState(part ? [name, part.state, part.error].filter(Boolean).join(": ") : "Live", !part);
}

export function showNoHealth() {
  showState("Waiting for the node…", false);
  $("#health").hidden = true;
  for (const field of $$("figure output, dd")) field.textContent = "–";
}
