// One step. Its body is built only when it is opened, which keeps a long run light.

import { CLIP, get, runPath } from "./api.js";
import { approvalForm } from "./approval.js";
import { forkDialog } from "./controls.js";
import { fill, h } from "./dom.js";
import { capital, compact, count, dollars, duration, preview, whole } from "./format.js";
import { icon } from "./icons.js";
import { button } from "./parts.js";
import { STAGES } from "./stages.js";
import { argument, json, plain, result } from "./values.js";

const TOOL_ICONS = {
  code_execution: "code",
  db_query: "database",
  list_documents: "file",
  read_document: "file",
  read_page: "file",
  search_documents: "research",
  task_complete: "flag",
  web_search: "web",
};
const UNTOOLED = { act: "Answer", research: "Note" };
const OUTCOMES = {
  waiting: "Needs approval",
  failed: "Failed",
  timed_out: "Timed out",
  interrupted: "Interrupted",
  denied: "Denied",
  cancelled: "Cancelled",
};

export class Card {
  #summary = h("summary");
  #body = null;
  #stale = true;
  element = h("details.card", { ontoggle: () => this.#drawBody() }, this.#summary);

  constructor(state) {
    this.state = state;
  }

  update(step) {
    this.step = step;
    this.#stale = true;
    Object.assign(this.element.dataset, { step: step.step_number, status: step.status });
    this.element.classList.toggle("note", step.stage === "research" && !step.tool_name);
    fill(this.#summary, headline(step));
    this.setOpen(this.element.open || step.status === "waiting");
  }

  setOpen(open) {
    this.element.open = open;
    this.#drawBody();
  }

  get #path() {
    return `${runPath(this.state.run.run_id)}/steps/${this.step.step_number}`;
  }

  async #drawBody() {
    if (!this.element.open || !this.#stale) return;
    this.#stale = false;
    const step = this.step;
    const hadFocus = this.#body?.contains(document.activeElement);
    const outcome = h("div.part", step.tool_result !== null && resultOf(step));
    const args = Object.entries(step.tool_args ?? {}).map(([name, value]) =>
      part(name, argument(name, value)),
    );
    const prompt = h("div.stack.prompt");
    this.#body ??= this.element.appendChild(h("div.card-body.stack"));
    fill(
      this.#body,
      step.status === "waiting" ? approvalForm(this.#path, step, args) : args,
      step.proposed_args && part("What the model proposed", json(step.proposed_args)),
      !step.tool_name && step.text && part("Text", plain(step.text)),
      outcome,
      step.late_result && part("Returned after its timeout", plain(step.late_result)),
      history(step).map((line) => h("p.muted", line)),
      h(
        "div.card-foot",
        h("p", facts(step).filter(Boolean).join(" · ")),
        step.model && button("file", "Prompt", () => this.#togglePrompt(prompt), ".quiet"),
        button("fork", "Fork here", () => forkDialog(this.state, step), ".quiet"),
      ),
      prompt,
    );
    if (hadFocus) this.#summary.focus({ preventScroll: true });
    if (step.tool_result?.length > CLIP) {
      const unavailable = ({ message }) => {
        this.#stale = true;
        outcome.append(h("p.problem", `This is only the start of it. ${message}`));
      };
      await get(this.#path).then((uncut) => fill(outcome, resultOf(uncut)), unavailable);
    }
  }

  async #togglePrompt(area) {
    if (area.hasChildNodes()) return fill(area);
    const prompt = await get(`${this.#path}/prompt`);
    if (!prompt) return fill(area, h("p.muted", "Code took this step, so it has no prompt."));
    const messages = prompt.messages.map(({ role, text, calls }) =>
      part(role, text && plain(text, role), calls?.length > 0 && json(calls)),
    );
    fill(area, messages, prompt.tools.length > 0 && part("Tools on offer", json(prompt.tools)));
  }
}

const part = (name, ...value) => h("div.part", h("span.part-name", name), value);
const resultOf = (step) => [h("span.part-name", "Result"), result(step)];

export function titleOf(step) {
  const isStage = !step.tool_name || step.tool_name === step.stage;
  return isStage ? (UNTOOLED[step.stage] ?? capital(step.stage)) : step.tool_name;
}

function headline(step) {
  const attempt = Math.max(step.model_attempt, step.tool_attempt);
  const outcome = step.waiting_for === "worker" ? "Needs a worker" : OUTCOMES[step.status];
  const figures = [
    step.tokens_used > 0 && `${compact(step.tokens_used)} tok`,
    duration(step.latency_ms),
  ];
  return [
    h("span.card-icon", icon(iconOf(step))),
    h("span.card-title", titleOf(step)),
    h("span.card-gist", preview(gist(step), 280)),
    step.inherited && h("span.tag", "Inherited"),
    attempt > 1 && h("span.tag.retry", `Attempt ${attempt}`),
    outcome && h("span.tag.outcome", outcome),
    step.outcome_unknown && h("span.tag.outcome", "Outcome unknown"),
    h("span.card-figures", step.completed_at && figures.filter(Boolean).join(" · ")),
    h("span.card-number", h("span.unseen", "Step "), step.step_number),
  ];
}

function iconOf({ stage, tool_name }) {
  if (Object.hasOwn(TOOL_ICONS, tool_name)) return TOOL_ICONS[tool_name];
  if (tool_name && tool_name !== stage) return "tool";
  return { act: "flag", research: "pen", summarize: "list" }[stage] ?? STAGES[stage];
}

function gist({ tool_name, tool_args, tool_result, text }) {
  if (!tool_name) return tool_result ?? text ?? "";
  const { questions, gaps } = tool_args ?? {};
  if (tool_name === "plan" && Array.isArray(questions))
    return count(questions.length, "sub-question");
  if (tool_name === "reflect" && Array.isArray(gaps))
    return gaps.length ? `${count(gaps.length, "gap")} to close` : "No gaps";
  const args = Object.entries(tool_args ?? {});
  if (args.length === 1 && typeof args[0][1] === "string") return args[0][1];
  return args.map(([name, value]) => `${name}: ${JSON.stringify(value)}`).join(", ");
}

function history({ approval, model_attempt, tool_attempt }) {
  const verdict =
    approval &&
    `${approval.approved ? "Approved" : "Denied"}${approval.by ? ` by ${approval.by}` : ""}`;
  return [
    verdict && (approval.reason ? `${verdict}: ${approval.reason}` : `${verdict}.`),
    model_attempt > 1 && `The model call took ${model_attempt} attempts, after a fault or a crash.`,
    tool_attempt > 1 &&
      `The tool took ${tool_attempt} attempts: it asked for a retry, or its worker died.`,
  ].filter(Boolean);
}

function facts(step) {
  return [
    step.model,
    step.tokens_used > 0 &&
      `${step.tokens_estimated ? "about " : ""}${whole(step.tokens_used)} tokens`,
    step.cost > 0 && dollars(step.cost),
    step.model_ms > 0 && `${step.model ? "model" : "took"} ${duration(step.model_ms)}`,
    step.tool_ms > 0 && `tool ${duration(step.tool_ms)}`,
  ];
}
