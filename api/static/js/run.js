// One run: loaded as a document, then kept current by its events.

import { answerSection } from "./answer.js";
import { get, runPath } from "./api.js";
import { steerBox } from "./controls.js";
import { every, fill, h, perFrame, refill } from "./dom.js";
import { follow } from "./feed.js";
import { isLive, preview } from "./format.js";
import { Heading } from "./heading.js";
import { replayBar } from "./replay.js";
import { navigate } from "./router.js";
import { SourcePanel } from "./source.js";
import { drawStages } from "./stages.js";
import { RunState } from "./state.js";
import { drawTimeline } from "./timeline.js";
import { Trace } from "./trace.js";

export function runView(run, info, signal) {
  document.title = `${preview(run.goal, 60)} · Perdure`;
  return new RunView(new RunState(run, info), signal).element;
}

class RunView {
  #stages = h("div.stages");
  #timeline = h("div.timeline");
  #answer = h("div.stack");
  #dock = h("div.dock");
  #connected = true;
  #live;
  #cursor;
  #redraw = perFrame(() => this.#drawInPlace());

  constructor(state, signal) {
    Object.assign(this, { state, signal });
    const { run } = state;
    this.trace = new Trace(state);
    this.reveal = (number) => this.trace.reveal(number);
    this.heading = new Heading(state, { reveal: this.reveal, replay: () => this.#replay() });
    this.sources = new SourcePanel(run.run_id, signal);
    const overview = h(
      "section.overview",
      { "aria-label": "Overview" },
      run.kind === "research" && this.#stages,
      this.#timeline,
    );
    const page = h(
      "div.page",
      this.heading.bar,
      this.heading.element,
      this.heading.notices,
      overview,
      this.#answer,
      this.trace.element,
      this.#dock,
    );
    this.element = h("div.run", page, this.sources.element);
    this.#draw();
    if (isLive(run)) this.#follow();
    addEventListener("runslisted", ({ detail }) => this.#reloadIfResumed(detail), { signal });
  }

  #follow() {
    const { state, signal } = this;
    fill(this.#dock, steerBox(state, this.#redraw));
    const listeners = {
      onEvent: (event, data) => {
        state.apply(event, data);
        if (event === "status" || event === "done") dispatchEvent(new Event("runchanged"));
        this.#connected = true;
        this.#redraw();
      },
      onConnected: (connected) => {
        this.#connected = connected;
        this.#redraw();
      },
      onGone: reload,
    };
    follow(state.run.run_id, state.run.last_event_id, listeners, signal);
    every(1000, signal, () => isLive(state.run) && this.#redraw());
  }

  /** An ended run has no stream, so only the history shows that someone else resumed it. */
  #reloadIfResumed(listed) {
    const { run } = this.state;
    const now = listed.find(({ run_id }) => run_id === run.run_id);
    if (now && !isLive(run) && now.completed_at !== run.completed_at) {
      get(runPath(run.run_id), { steps_after: run.step_count }, this.signal).then(
        ({ completed_at }) => completed_at !== run.completed_at && reload(),
        () => {}, // The history asks again in a moment.
      );
    }
  }

  #replay() {
    if (this.state.cursor !== null) return;
    fill(this.#dock, replayBar(this.state, this.#redraw, this.signal));
    this.#dock.querySelector("button:not([hidden])").focus({ preventScroll: true });
  }

  /** A reader at the end of a live run stays there, and is taken up to its outcome when it ends. */
  #drawInPlace() {
    if (this.signal.aborted) return;
    const root = document.documentElement;
    const height = root.scrollHeight;
    const following = this.#live && scrollY + innerHeight > height - 40;
    this.#draw();
    if (following && !this.#live) scrollTo(0, 0);
    else if (following && root.scrollHeight > height) scrollTo(0, root.scrollHeight);
  }

  #draw() {
    const { state } = this;
    const { run, cursor } = state;
    const changed = state.takeChanged();
    this.heading.draw(this.#connected);
    if (run.kind === "research") drawStages(this.#stages, state);
    if (changed.length || cursor !== this.#cursor) drawTimeline(this.#timeline, state, this.reveal);
    this.#cursor = cursor;
    this.#live = isLive(run);
    const answered = !isLive(run) && run.final_answer !== null;
    refill(this.#answer, answered, () => answered && answerSection(state, this.sources));
    this.#answer.hidden = this.heading.notices.hidden = cursor !== null;
    if (!isLive(run) && cursor === null) fill(this.#dock);
    this.trace.draw(changed);
  }
}

const reload = () => navigate(location.pathname);
