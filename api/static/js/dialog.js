// Asking a person for something, and telling them what came of it.

import { h } from "./dom.js";

export function field(label, { value, ...attributes }) {
  const input = h(attributes.rows ? "textarea" : "input", attributes);
  input.value = value ?? "";
  return h("label.field", h("span", label), input);
}

/** A form that is sent once at a time, and shows a refusal in its `.problem` element. */
export function form(selector, submit, ...children) {
  const element = h(`form${selector}`, ...children);
  const problem = element.querySelector(".problem");
  problem.role = "alert";
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.textContent = "";
    try {
      await submit(Object.fromEntries(new FormData(element)), element);
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}

/** A modal form. Resolves when it closes, which it does once `submit` succeeds. */
export function ask({ title, note, fields, confirm, submit, danger, dismissible = true }) {
  const dialog = h("dialog.dialog", { "aria-label": title });
  let answered = false;
  const send = async (values) => {
    await submit(values);
    answered = true;
    dialog.close();
  };
  const buttons = h(
    "div.buttons",
    dismissible && h("button.button", { type: "button", onclick: () => dialog.close() }, "Close"),
    h(`button.button.${danger ? "danger" : "primary"}`, confirm),
  );
  dialog.append(
    form("", send, h("h2", title), h("p.muted", note), fields, h("p.problem"), buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (!answered && !dismissible) return dialog.showModal();
      dialog.remove();
      resolve();
    });
  });
}

export function toast(message) {
  const element = h("p.toast", message);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), 6000);
}

/** An event handler whose failure is shown. */
export const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch ({ message }) {
    toast(message);
  }
};
