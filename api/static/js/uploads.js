// The documents of a run that is about to start.

import { post } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { button, iconButton } from "./parts.js";

export class Uploads {
  list = h("ul.uploads", { "aria-label": "Documents", "aria-live": "polite" });
  #uploads = new Map();

  constructor(suffixes, onchange) {
    this.onchange = onchange;
    const picker = h("input", {
      type: "file",
      multiple: true,
      hidden: true,
      accept: suffixes.join(),
    });
    picker.addEventListener("change", () => {
      this.#add(picker.files);
      picker.value = "";
    });
    this.picker = [picker, button("attach", "Add files", () => picker.click(), ".quiet")];
  }

  get size() {
    return this.#uploads.size;
  }

  /** Waits for uploads in flight. A run never starts with a file silently left out. */
  async ids() {
    const documents = await Promise.all(this.#uploads.values());
    if (documents.includes(null))
      throw new Error("A file could not be read. Remove it, then start.");
    return [...new Set(documents.map(({ id }) => id))];
  }

  acceptDropsOn(element) {
    const over = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      element.classList.toggle("dropping", event.type === "dragover");
      if (event.type === "drop") this.#add(event.dataTransfer.files);
    };
    for (const type of ["dragover", "dragleave", "drop"]) element.addEventListener(type, over);
  }

  #add(files) {
    for (const file of files) {
      const state = h("span.upload-state", "Reading…");
      const remove = iconButton("close", `Remove ${file.name}`, () => {
        this.#uploads.delete(item);
        item.remove();
        this.onchange();
      });
      const item = h("li", icon("file"), h("span", file.name), state, remove);
      const body = new FormData();
      body.append("file", file);
      const upload = post("/documents", body).then(
        (stored) => {
          if (stored.warnings.length) fill(state, stored.warnings.join(" "));
          else state.remove();
          return stored;
        },
        ({ message }) => {
          item.classList.add("refused");
          fill(state, message);
          return null;
        },
      );
      this.#uploads.set(item, upload);
      this.list.append(item);
    }
    this.onchange();
  }
}
