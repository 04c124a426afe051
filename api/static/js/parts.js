// Small pieces that several views share.

import { reporting, toast } from "./dialog.js";
import { h } from "./dom.js";
import { STATUSES } from "./format.js";
import { icon } from "./icons.js";

export function button(name, label, action, look = "") {
  const onclick = reporting(action);
  return h(`button.button${look}`, { type: "button", onclick }, name && icon(name), label);
}

export function iconButton(name, label, onclick) {
  const attributes = { type: "button", title: label, "aria-label": label, onclick };
  return h("button.button.quiet.square", attributes, icon(name));
}

export function copyButton(text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."));
  // Browsers offer the clipboard only on https and on localhost.
  return navigator.clipboard && button("copy", "Copy", copy, ".quiet");
}

/** Radio buttons in a row. Each option is its input's attributes, with a `label`. */
export function radioSwitch(title, name, options, choose) {
  const radios = options.map(({ label, ...attributes }) => {
    const onchange = reporting(() => choose(attributes.value));
    return h("label", h("input", { type: "radio", name, onchange, ...attributes }), label);
  });
  return h("div.switch", { role: "radiogroup", "aria-label": title }, radios);
}

export function statusBadge(status) {
  return h("span.status", { "data-status": status }, h("span.dot"), STATUSES[status]);
}

export function notice(tone, title, text, ...actions) {
  return h(
    "div.notice",
    { "data-tone": tone },
    icon(tone === "info" ? "clock" : "alert"),
    h("div", h("strong", title), text && h("p", text)),
    actions,
  );
}

/** What stands in for a view that is empty or could not be loaded. */
export function blank(name, title, text, action) {
  return h("div.blank", icon(name), h("h1", title), h("p.muted", text), action);
}

export function skeleton(lines) {
  const bars = Array.from({ length: lines }, () => h("span"));
  return h("div.skeleton", { role: "status", "aria-label": "Loading" }, bars);
}

/** A box that Enter sends, and whose unsent text outlives a reload. */
export function composerBox(key, attributes) {
  const box = h("textarea", { rows: 1, required: true, ...attributes });
  box.value = sessionStorage.getItem(key) ?? "";
  box.addEventListener("input", () => sessionStorage.setItem(key, box.value));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.form.requestSubmit();
  });
  const write = (text) => {
    box.value = text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  };
  return { box, write };
}
