// What the page knows of one run: its document, brought up to date by events.

import { isLive, sum } from "./format.js";

export class RunState {
  /** The text of each turn that is being written, as `{stage, text}`. */
  drafts = new Map();
  /** In a replay, the last step on show. */
  cursor = null;
  #recorded = new Set();
  #changed = new Set();

  constructor({ steps, ...run }, info) {
    this.run = run;
    this.info = info;
    this.steps = [];
    steps.forEach((step) => this.#put(step));
  }

  get shown() {
    return this.cursor === null ? this.steps : this.steps.slice(0, this.cursor);
  }

  /** The steps that are new or different since the last call, in order. */
  takeChanged() {
    const numbers = [...this.#changed].sort((a, b) => a - b);
    this.#changed.clear();
    return numbers.map((number) => this.steps[number - 1]);
  }

  apply(event, data) {
    if (event === "delta") return this.#write(data);
    if (event === "step") return this.#update(data);
    // A final status waits for `done`, which follows at once and brings the answer.
    if (event === "done" || isLive(data)) Object.assign(this.run, data);
    if (event === "done") this.drafts.clear();
  }

  /** Take the unread messages from a run document, which events may have overtaken. */
  setUnread({ unread_messages, step_count }) {
    this.run.unread_messages = unread_messages;
    this.steps.slice(step_count).forEach((step) => this.#markRead(step));
  }

  /** Tokens and dollars so far. The run's own totals also count attempts that failed. */
  get spent() {
    const { total_tokens, total_cost } = this.run;
    if (!isLive(this.run) && this.cursor === null)
      return { tokens: total_tokens, cost: total_cost };
    const own = this.shown.filter((step) => !step.inherited);
    const priced = own.every((step) => step.cost !== null);
    return {
      tokens: sum(own, (step) => step.tokens_used),
      cost: priced ? sum(own, (step) => step.cost) : null,
    };
  }

  #update(step) {
    if (step.step_number > this.steps.length) this.#markRead(step);
    this.#put(step);
  }

  #markRead({ messages }) {
    const unread = this.run.unread_messages;
    for (const text of messages) if (unread[0] === text) unread.shift();
  }

  #put(step) {
    this.steps[step.step_number - 1] = step;
    this.#changed.add(step.step_number);
    this.#recorded.add(step.turn);
    this.drafts.delete(step.turn);
  }

  #write({ turn, stage, offset, text }) {
    // The offset counts code points, as Python does. A JavaScript index would split an emoji.
    const written = [...(this.drafts.get(turn)?.text ?? "")];
    if (this.#recorded.has(turn) || offset > written.length) return;
    this.drafts.set(turn, { stage, text: written.slice(0, offset).join("") + text });
  }
}

/** The sub-questions that a finished `plan` or `reflect` step sets for the next round. */
export function questionsSetBy(step) {
  if (step.status !== "completed" || !["plan", "reflect"].includes(step.stage)) return [];
  return step.tool_args?.questions ?? step.tool_args?.gaps ?? [];
}
