// A panel for drawing on the large picture. It takes the place of the small pictures, and one is open at a time.

import { $ } from "../page.js";

let openEditor = null;

export class Editor {
  #button;
  #section;
  #onToggle;

  // `onToggle` is called after it has opened or closed.
  constructor(button, section, onToggle) {
    [this.#button, this.#section, this.#onToggle] = [button, section, onToggle];
    button.addEventListener("click", () => (this.isOpen ? this.close() : this.#open()));
    section.querySelector("[name=done]").addEventListener("click", () => {
      this.close();
      button.focus();
    });
  }

  get isOpen() {
    return openEditor === this;
  }

  // Shows or hides the button that opens it.
  offer(isOffered) {
    this.#button.hidden = !isOffered;
    if (!isOffered) this.close();
  }

  close() {
    if (!this.isOpen) return;
    openEditor = null;
    this.#show();
  }

  #open() {
    openEditor?.close();
    openEditor = this;
    this.#show();
    $("#stage .picture").focus();
  }

  #show() {
    this.#button.setAttribute("aria-pressed", this.isOpen);
    this.#section.hidden = !this.isOpen;
    $("#side").hidden = this.isOpen;
    $("#stage").classList.toggle("editing", this.isOpen);
    this.#onToggle();
  }
}
