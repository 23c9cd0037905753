// What the page's scripts share.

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

// Returns a function to call on each sign of life. `onSilence` runs `ms` after the last one.
export function watchdog(ms, onSilence) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(onSilence, ms);
  };
}

// Resolves to what went wrong, or to "".
export async function post(path, value) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) };
  const response = await fetch(path, request).catch(() => null);
  return response?.ok ? "" : ((await response?.text()) ?? "The viewer has stopped.");
}
