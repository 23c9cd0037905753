// The outline of the zone that is being drawn or changed, with a handle at each corner.

import { $, element, shape } from "../page.js";
import { frameOf, inside, movedByKey, pointOf, putAt } from "../stage/pointing.js";

export const MAX_CORNERS = 64;

const rounded = (point) => inside(point).map((share) => Number(share.toFixed(3)));
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

export class Outline {
  points = [];
  #polygon = shape("polygon");
  #handles = element("div", "");
  #node = element("div", "outline");
  #selected = 0;
  #isNew = true;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    const area = shape("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
    area.append(this.#polygon);
    this.#node.append(area, this.#handles);
    $("#stage").addEventListener("place", ({ detail }) => this.#node.isConnected && this.#addCorner(detail.point));
  }

  // Without a figure, it is hidden.
  show(figure, points) {
    this.points = points.map(rounded);
    [this.#isNew, this.#selected] = [!points.length, 0];
    if (figure) frameOf(figure).append(this.#node);
    else this.#node.remove();
    this.#drawHandles();
  }

  focus() {
    (this.#handles.children[this.#selected] ?? this.#node.closest(".picture")).focus();
  }

  // Removes the corner that was last added or touched.
  removeCorner() {
    this.points.splice(this.#selected, 1);
    this.#selected = Math.max(this.#selected - 1, 0);
    this.#drawHandles();
  }

  // A new zone's corners are joined in the order of drawing. An existing zone gets the corner in its nearest edge.
  #addCorner(point) {
    if (this.points.length === MAX_CORNERS) return;
    const detours = this.points.map((from, index) => {
      const to = this.points[(index + 1) % this.points.length];
      return distance(from, point) + distance(point, to) - distance(from, to);
    });
    this.#selected = this.#isNew ? this.points.length : detours.indexOf(Math.min(...detours)) + 1;
    this.points.splice(this.#selected, 0, rounded(point));
    this.#drawHandles();
  }

  #drawHandles() {
    this.#handles.replaceChildren(...this.points.map((_, index) => this.#createHandle(index)));
    this.#draw();
  }

  #draw() {
    this.#polygon.setAttribute("points", this.points.join(" "));
    this.points.forEach((point, index) => {
      putAt(this.#handles.children[index], point).classList.toggle("selected", index === this.#selected);
    });
    this.#onChange();
  }

  #createHandle(index) {
    const handle = element("button", "handle");
    handle.setAttribute("aria-label", `Corner ${index + 1}`);
    const moveTo = (point) => {
      [this.points[index], this.#selected] = [rounded(point), index];
      this.#draw();
    };
    handle.addEventListener("focus", () => moveTo(this.points[index]));
    handle.addEventListener("pointerdown", (event) => handle.setPointerCapture(event.pointerId));
    handle.addEventListener("pointermove", (event) => {
      if (handle.hasPointerCapture(event.pointerId)) moveTo(pointOf(event, handle));
    });
    handle.addEventListener("keydown", (event) => {
      const moved = movedByKey(event, this.points[index]);
      if (moved) moveTo(moved);
      if (event.key !== "Delete" && event.key !== "Backspace") return;
      this.removeCorner();
      this.focus();
    });
    return handle;
  }
}
