// The steps of a run, in order. The sub-questions of a research round stand side by side.

import { Card } from "./card.js";
import { h, perFrame, refill } from "./dom.js";
import { count, isLive } from "./format.js";
import { questionsSetBy } from "./state.js";

// The browser skips the layout of whole sheets while they are off screen.
const CARDS_A_SHEET = 20;
// A long run shows its first steps at once, and the rest over the next frames.
const STEPS_A_FRAME = 200;
const BRANCH = /^(\d+)\/round(\d+)\/q(\d+)\//;

export class Trace {
  #cards = new Map();
  #rounds = new Map();
  #drafts = new Map();
  /** Every element that a replay may hide, with the step at which it appears. */
  #entrances = [];
  #backlog = [];
  #drawMore = perFrame(() => this.draw([]));
  #cursor = null;
  #sheets = h("div");
  #writing = h("div");
  #tail = h("div.stack.tail");
  element = h(
    "section.trace",
    h("h2.section-title", "Trace"),
    this.#sheets,
    this.#writing,
    this.#tail,
  );

  constructor(state) {
    this.state = state;
  }

  draw(changed) {
    this.#backlog = this.#backlog.concat(changed);
    this.#catchUp(STEPS_A_FRAME);
    if (this.#backlog.length) return this.#drawMore();
    this.#drawDrafts();
    this.#drawTail();
    if (this.#cursor !== this.state.cursor) this.#rewind(this.state.cursor);
  }

  /** Open a step and bring it into view. */
  reveal(number) {
    this.#catchUp(Infinity);
    const card = this.#cards.get(number);
    const { element } = card;
    card.setOpen(true);
    element.scrollIntoView({ block: "center" });
    element.firstChild.focus({ preventScroll: true });
  }

  #catchUp(most) {
    for (const step of this.#backlog.splice(0, most)) this.#put(step);
  }

  #put(step) {
    const number = step.step_number;
    if (!this.#cards.has(number)) {
      const card = new Card(this.state);
      const lane = this.#lane(step.turn, number, step.question)?.steps;
      const thought = step.tool_name && step.text && h("p.thought", step.text);
      for (const element of [
        ...step.messages.map((text) => message(text)),
        thought,
        card.element,
      ]) {
        if (element) this.#enter(element, number, lane);
      }
      this.#cards.set(number, card);
    }
    this.#cards.get(number).update(step);
    const round = `${step.turn.split("/")[0]}/round${(step.round ?? 0) + 1}`;
    questionsSetBy(step).forEach((question, at) =>
      this.#lane(`${round}/q${at + 1}/`, number, question),
    );
  }

  #enter(element, number, parent) {
    if (!parent) {
      parent = this.#sheets.lastChild;
      if (!parent || parent.childElementCount >= CARDS_A_SHEET) {
        parent = this.#enter(h("div.sheet"), number, this.#sheets);
      }
    }
    this.#entrances.push([number, element]);
    return parent.appendChild(element);
  }

  /** The lane of a turn such as `1/round2/q3/1`, or null if the turn serves no sub-question. */
  #lane(turn, number, question) {
    const [, inquiry, round, index] = BRANCH.exec(turn) ?? [];
    if (!index) return null;
    const key = `${inquiry}/${round}`;
    if (!this.#rounds.has(key)) {
      const grid = h("div.lanes");
      this.#enter(h("div.round", h("h3", `Round ${round}`), grid), number);
      this.#rounds.set(key, { grid, lanes: [] });
    }
    const { grid, lanes } = this.#rounds.get(key);
    while (lanes.length < index) {
      const lane = { title: h("h4"), steps: h("div"), writing: h("div") };
      grid.append(h("div.lane", lane.title, lane.steps, lane.writing));
      grid.dataset.lanes = lanes.push(lane);
    }
    if (question) lanes[index - 1].title.textContent = question;
    return lanes[index - 1];
  }

  #drawDrafts() {
    const { drafts, steps } = this.state;
    for (const [turn, element] of this.#drafts) {
      if (drafts.has(turn)) continue;
      element.remove();
      this.#drafts.delete(turn);
    }
    for (const [turn, { stage, text }] of drafts) {
      if (!this.#drafts.has(turn)) {
        const parent = this.#lane(turn, steps.length)?.writing ?? this.#writing;
        this.#drafts.set(turn, parent.appendChild(h("p.thought.draft", { "data-stage": stage })));
      }
      refill(this.#drafts.get(turn), text, () => withHeadings(text));
    }
  }

  #drawTail() {
    const { run, steps, drafts } = this.state;
    const working = steps.filter(isLive).length;
    let activity = working ? `Running ${count(working, "tool")}` : "Thinking";
    if (drafts.size) activity = "Writing";
    const unread = run.unread_messages;
    refill(this.#tail, [run.status, activity, unread, steps.length > 0], () => [
      unread.map((text) => message(text, "not read yet")),
      run.status === "running" && h("p.activity", h("span.spinner"), `${activity}…`),
      !isLive(run) && !steps.length && h("p.muted", "This run ended before its first step."),
    ]);
  }

  #rewind(cursor) {
    const mark = (number, current) => {
      const card = this.#cards.get(number);
      card?.element.classList.toggle("current", current);
      card?.setOpen(current);
      return card?.element;
    };
    for (const [number, element] of this.#entrances) element.hidden = number > (cursor ?? Infinity);
    mark(this.#cursor, false);
    mark(cursor, true)?.scrollIntoView({ block: "nearest" });
    this.#cursor = cursor;
  }
}

function message(text, state) {
  return h("div.message", h("small", "You", state && ` · ${state}`), h("p", text));
}

/** A draft is plain text until the server has set it, but its headings can stand out already. */
function withHeadings(text) {
  return text.split(/^#{1,6} (.*)$/m).map((part, at) => (at % 2 ? h("strong", part) : part));
}
