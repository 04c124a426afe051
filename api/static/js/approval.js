// Deciding on a step that waits: approve it, edit it first, or deny it.

import { parse, post } from "./api.js";
import { ask, field, form } from "./dialog.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { button, iconButton } from "./parts.js";

const MOST_QUESTIONS = 10;

/** `shown` is the arguments as the card shows them, which an editor replaces. */
export function approvalForm(stepPath, step, shown) {
  const decide = (decision) => post(`${stepPath}/approval`, decision);
  const isPlan = step.stage === "plan" && Array.isArray(step.tool_args.questions);
  let editor = isPlan ? planEditor(step.tool_args.questions) : null;
  const area = h("div.stack", editor?.element ?? shown);

  function approve() {
    const edited = editor?.read() ?? step.tool_args;
    const changed = JSON.stringify(edited) !== JSON.stringify(step.tool_args);
    return decide({ approved: true, tool_args: changed ? edited : null });
  }

  function edit({ currentTarget }) {
    editor = argumentEditor(step.tool_args);
    currentTarget.remove();
    fill(area, editor.element).querySelector("textarea").focus();
  }

  const deny = () =>
    ask({
      title: `Deny ${step.tool_name}?`,
      note: "It will not run. The model is told your reason, and goes on.",
      fields: field("Reason", { name: "reason", rows: 2, placeholder: "Optional" }),
      confirm: "Deny",
      danger: true,
      submit: ({ reason }) => decide({ approved: false, reason: reason.trim() || null }),
    });

  const approvable = step.waiting_for === "approval";
  const editable = approvable && !isPlan && Object.keys(step.tool_args).length > 0;
  const buttons = h(
    "div.buttons",
    approvable && h("button.button.primary", icon("check"), "Approve"),
    editable && button("pen", "Edit", edit),
    button("close", "Deny", deny),
  );
  const reason = step.waiting_reason && h("p", step.waiting_reason);
  return form(".approval.stack", approve, reason, area, h("p.problem"), buttons);
}

/** Text is edited as text, and anything else as JSON. */
function argumentEditor(args) {
  const fields = Object.entries(args).map(([name, value]) => {
    const isText = typeof value === "string";
    const text = isText ? value : JSON.stringify(value, null, 2);
    const label = field(name, { rows: 1, value: text, spellcheck: "false" });
    const read = () => {
      try {
        return [name, isText ? label.control.value : parse(label.control.value)];
      } catch {
        throw new Error(`${name} is not valid JSON. Write it as in ${JSON.stringify(value)}.`);
      }
    };
    return { label, read };
  });
  return {
    element: fields.map(({ label }) => label),
    read: () => Object.fromEntries(fields.map(({ read }) => read())),
  };
}

function planEditor(questions) {
  const list = h("ol.plan-editor");
  const boxes = () => [...list.querySelectorAll("textarea")];
  const more = button("plus", "Add a question", () => add("").focus(), ".quiet");

  function add(question) {
    const box = h("textarea", { rows: 1, maxlength: 1000 }, question);
    const remove = iconButton("close", "Remove", () => {
      item.remove();
      renumber();
      more.focus();
    });
    const item = list.appendChild(h("li", box, remove));
    renumber();
    return box;
  }

  function renumber() {
    boxes().forEach((box, index) => {
      box.ariaLabel = `Question ${index + 1}`;
      box.nextSibling.ariaLabel = `Remove question ${index + 1}`;
    });
    more.disabled = boxes().length >= MOST_QUESTIONS;
  }

  function read() {
    const edited = boxes().map((box) => box.value.replace(/\s+/g, " ").trim());
    if (!edited.some(Boolean)) throw new Error("The plan is empty. Add a question, or deny it.");
    return { questions: edited.filter(Boolean) };
  }

  questions.forEach(add);
  return { element: h("div", list, more), read };
}
