// Helpers that the page's scripts share.

const SVG = "http://www.w3.org/2000/svg";

// A replay's state; see controls/replay.js. `shiftNs` is what it has added to the recorded stamps.
export const playback = { isPaused: false, hasEnded: false, rate: 1, stampNs: 0, shiftNs: 0 };

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// A hidden tab gets no animation frames, so a loop that awaits this costs the node nothing.
export const visibleFrame = () => new Promise(requestAnimationFrame);

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
export const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
export const newRequestId = () => Math.floor(Math.random() * 2 ** 31);

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const sensorName = (topic) => topic.split("/")[0].replace(/^ir$/, "IR");
export const minutesAndSeconds = (s) => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;
export const dateOfStamp = (ns) => new Date((ns - playback.shiftNs) / 1e6);
export const timeOfDay = (ns) => dateOfStamp(ns).toLocaleTimeString([], { hourCycle: "h23" });

export function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children); // strings become text, never markup
  return made;
}

export function shape(name, attributes = {}) {
  return withAttributes(document.createElementNS(SVG, name), attributes);
}

export function withAttributes(node, attributes) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

export const fromTemplate = (name) => $(`#${name}-template`).content.firstElementChild.cloneNode(true);

// Writes only a change, because a screen reader repeats every write, and a selection would be lost.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Calls `rearrange`. An element that is moved would otherwise lose the keyboard's focus.
export function keepingFocus(rearrange) {
  const focused = document.activeElement;
  rearrange();
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

// Keeps one widget in the map `widgets` for each of `entries`, by the entry's `key`. A widget has a `remove`
// method, and is replaced only if its entry changes. Returns whether any widget was added or removed.
export function keepWidgets(widgets, entries, create, key = "topic") {
  const wanted = new Set(entries.map((entry) => JSON.stringify(entry)));
  const outdated = [...widgets].filter(([, widget]) => !wanted.has(JSON.stringify(widget.entry)));
  for (const [name, widget] of outdated) {
    widget.remove();
    widgets.delete(name);
  }
  const added = entries.filter((entry) => !widgets.has(entry[key]));
  for (const entry of added) widgets.set(entry[key], Object.assign(create(entry), { entry }));
  return outdated.length + added.length > 0;
}

// Like keepWidgets, for the children of `list`, which it also puts in the order of `entries`.
export function keepList(list, entries, create, key) {
  const items = new Map([...list.children].map((item) => [item.entry[key], item]));
  keepWidgets(items, entries, create, key);
  keepingFocus(() =>
    entries.forEach((entry, index) => {
      const item = items.get(entry[key]);
      if (list.children[index] !== item) list.insertBefore(item, list.children[index] ?? null);
    }),
  );
}

// Returns a function that restarts a timer. `onSilence` runs if it is not called again within `ms`.
export function watchdog(ms, onSilence) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(onSilence, ms);
  };
}

// A watchdog for the node's results, which do not age while a replay stands still.
export function staleTimer(ms, onStale) {
  const restart = watchdog(ms, () => (playback.isPaused || playback.hasEnded ? restart() : onStale()));
  return restart;
}

// Resolves to the response, or rejects with an error whose message can be shown.
export async function request(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response?.ok) throw new Error((await response?.text()) ?? "The viewer has stopped.");
  return response;
}

// Sends `value` as JSON. Resolves to an error message, or to "" on success.
export function post(path, value) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) };
  return request(path, options).then(
    () => "",
    (error) => error.message,
  );
}
