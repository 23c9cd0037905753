// Helpers that the page's scripts share.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// A hidden tab gets no animation frames, so a loop that awaits this costs the node nothing.
export const visibleFrame = () => new Promise(requestAnimationFrame);

export const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
export const timeOfDay = (ns) => new Date(ns / 1e6).toLocaleTimeString([], { hourCycle: "h23" });

export function element(name, className, ...children) {
  const made = document.createElement(name);
  made.className = className;
  made.append(...children); // strings become text, never markup
  return made;
}

export const fromTemplate = (name) => $(`#${name}-template`).content.firstElementChild.cloneNode(true);

// Keeps one widget in the map `widgets` for each of `entries`, by topic. A widget has a `remove` method,
// and is replaced only if its entry changes. Returns whether any widget was added or removed.
export function keepWidgets(widgets, entries, create) {
  const wanted = new Set(entries.map((entry) => JSON.stringify(entry)));
  const outdated = [...widgets].filter(([, widget]) => !wanted.has(JSON.stringify(widget.entry)));
  for (const [topic, widget] of outdated) {
    widget.remove();
    widgets.delete(topic);
  }
  const added = entries.filter(({ topic }) => !widgets.has(topic));
  for (const entry of added) widgets.set(entry.topic, Object.assign(create(entry), { entry }));
  return outdated.length + added.length > 0;
}

// Returns a function that restarts a timer. `onSilence` runs if it is not called again within `ms`.
export function watchdog(ms, onSilence) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(onSilence, ms);
  };
}

// Sends `value` as JSON. Resolves to an error message, or to "" on success.
export async function post(path, value) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) };
  const response = await fetch(path, request).catch(() => null);
  return response?.ok ? "" : ((await response?.text()) ?? "The viewer has stopped.");
}
