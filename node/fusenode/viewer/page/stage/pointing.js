// Lets a pointer or the keyboard point into a picture. Either one causes these events, which bubble:
// "aim" when the point moves, "place" on a press, "release" after it, and "leave".
// Their `detail` has `point`, as shares of the picture's width and height, and `device`.

import { clamp } from "../page.js";

const KEY_STEP = 0.01;
const LONG_KEY_STEP = 0.05; // with Shift
const ARROWS = new Map([["ArrowLeft", [-1, 0]], ["ArrowRight", [1, 0]], ["ArrowUp", [0, -1]], ["ArrowDown", [0, 1]]]);

export const inside = (point) => point.map((share) => clamp(share, 0, 1));

// A picture keeps its aspect ratio, so it may not fill its figure. Its frame covers exactly what is shown.
export const frameOf = (node) => node.closest("figure").querySelector(".frame");

export function pointOf({ clientX, clientY }, node) {
  const { x, y, width, height } = frameOf(node).getBoundingClientRect();
  return [(clientX - x) / width, (clientY - y) / height];
}

// Positions a child of a frame.
export function putAt(node, [x, y]) {
  Object.assign(node.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  return node;
}

// Returns the point to which an arrow key moves `point`, or null for any other key.
export function movedByKey(event, point) {
  if (!ARROWS.has(event.key)) return null;
  event.preventDefault(); // it would scroll
  const step = event.shiftKey ? LONG_KEY_STEP : KEY_STEP;
  return inside(ARROWS.get(event.key).map((sign, axis) => point[axis] + sign * step));
}

export function addPointing(picture) {
  const send = (type, point, device) =>
    picture.dispatchEvent(new CustomEvent(type, { bubbles: true, detail: { point, device } }));

  function forward(pointerEvent, ...types) {
    picture.addEventListener(pointerEvent, (event) => {
      if (event.button > 0 || event.target.closest("button")) return;
      for (const type of types) send(type, pointOf(event, picture), event.pointerType);
    });
  }
  forward("pointermove", "aim");
  forward("pointerdown", "aim", "place");
  forward("pointerup", "release");
  forward("pointercancel", "leave"); // the touch became a scroll
  picture.addEventListener("pointerleave", (event) => event.pointerType === "touch" || send("leave"));
  picture.addEventListener("pointerdown", (event) => {
    if (picture.closest(".editing") && !event.target.closest("button")) picture.setPointerCapture(event.pointerId);
  });

  let cursor = [0.5, 0.5];
  function moveCursor(point) {
    putAt(picture.querySelector(".cursor"), (cursor = point));
    send("aim", cursor, "keyboard");
  }
  picture.addEventListener("focus", () => picture.matches(":focus-visible") && moveCursor(cursor));
  picture.addEventListener("blur", () => send("leave"));
  picture.addEventListener("keydown", (event) => {
    if (event.target !== picture) return;
    const moved = movedByKey(event, cursor);
    if (moved) moveCursor(moved);
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    send("place", cursor, "keyboard");
    send("release", cursor, "keyboard");
  });
}
