// What a person can do to a run: steer, cancel, resume, fork, follow up and delete.

import { get, newRunId, post, remove, runPath } from "./api.js";
import { ask, field, form } from "./dialog.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { limitFields, limitsIn } from "./limits.js";
import { composerBox } from "./parts.js";
import { navigate } from "./router.js";

export const cancel = ({ run }) => post(`${runPath(run.run_id)}/cancel`);

export async function resumeDialog({ run, info }) {
  const raised = await get(`${runPath(run.run_id)}/resume`);
  return ask({
    title: "Resume this run",
    note: "It goes on from its last step, and no finished call is made again. Turns, tokens and dollars count the whole run.",
    fields: limitFields(info, run.kind, { ...run.request, ...raised }, run.model),
    confirm: "Resume",
    async submit(values) {
      await post(`${runPath(run.run_id)}/resume`, limitsIn(values));
      navigate(location.pathname);
    },
  });
}

export function forkDialog({ run, info }, step) {
  const run_id = newRunId();
  const unit = run.kind === "research" ? "stages" : "turns";
  return ask({
    title: `Fork at step ${step.step_number}`,
    note: `A new run keeps the ${unit} before this step's, at no cost, and decides afresh from there.`,
    fields: [
      field("Message", {
        name: "message",
        rows: 2,
        placeholder: "What should it do differently? Optional",
      }),
      limitFields(info, run.kind, run.request, run.model),
    ],
    confirm: "Fork",
    submit: (values) =>
      fork(run, {
        run_id,
        at: step.step_number,
        message: values.message.trim() || null,
        ...limitsIn(values),
      }),
  });
}

async function fork(run, changes) {
  navigate(runPath((await post(`${runPath(run.run_id)}/fork`, changes)).run_id));
}

export async function deleteDialog({ run }) {
  const { length } = await get(`${runPath(run.run_id)}/copies`);
  const label = `Also delete ${count(length, "run")} that forked or recalled it, and may hold its text`;
  return ask({
    title: "Delete this run?",
    note: "Its steps, sources, memory and Temporal history go for good. Uploaded documents stay.",
    fields: length > 0 && h("label", h("input", { type: "checkbox", name: "copies" }), ` ${label}`),
    confirm: "Delete",
    danger: true,
    async submit({ copies }) {
      await remove(`${runPath(run.run_id)}?copies=${Boolean(copies)}`);
      navigate("/");
    },
  });
}

export function steerBox(state, redraw) {
  const { run } = state;
  return messageBox(
    `steer ${run.run_id}`,
    "Steer the run",
    "its next turn reads this",
    async (text) => {
      state.setUnread(await post(`${runPath(run.run_id)}/messages`, { text }));
      redraw();
    },
  );
}

export function followUpBox({ run }) {
  const run_id = newRunId();
  const hint = "it starts a new run";
  return messageBox(`follow ${run.run_id}`, "Ask a follow-up", hint, (message) =>
    fork(run, { run_id, message }),
  );
}

function messageBox(key, label, hint, send) {
  const { box, write } = composerBox(key, {
    name: "text",
    "aria-label": label,
    placeholder: `${label}: ${hint}`,
  });
  const submit = async ({ text }) => {
    await send(text);
    write("");
  };
  const sender = h("button.button.primary.square", { "aria-label": "Send" }, icon("send"));
  return form(".message-box", submit, h("div.composer.slim", box, sender), h("p.problem"));
}
