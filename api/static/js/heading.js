// The top of a run's view: what it is, where it stands, and what can be done about it.

import { runPath } from "./api.js";
import { cancel, deleteDialog, resumeDialog } from "./controls.js";
import { external, h, refill } from "./dom.js";
import { compact, count, dollars, duration, isLive, KINDS, moment, preview } from "./format.js";
import { icon } from "./icons.js";
import { button, iconButton, notice, statusBadge } from "./parts.js";

const LONGEST_TITLE = 240;
const STOPS = {
  max_iter: ["warn", "It ran out of turns"],
  over_budget: ["warn", "It reached a limit"],
  cancelled: ["info", "This run was cancelled"],
  failed: ["bad", "This run failed"],
};

export class Heading {
  #status = h("span.standing", { role: "status" });
  #actions = h("div.buttons");
  #facts = h("ul.facts");
  notices = h("div.notices.stack", { "aria-live": "polite" });

  constructor(state, { replay, reveal }) {
    Object.assign(this, { state, replay, reveal });
    const { goal, kind, parent_run_id: parent } = state.run;
    const origin =
      parent && h("a.origin", { href: runPath(parent) }, icon("fork"), `Forked from ${parent}`);
    const label = h("span.kind", icon(kind), KINDS[kind]);
    this.bar = h("div.run-bar", this.#status, label, origin, this.#actions);
    this.element = h(
      "header.run-head",
      h("h1", preview(goal, LONGEST_TITLE)),
      goal.length > LONGEST_TITLE &&
        h("details.options", h("summary", icon("chevron"), "The whole goal"), h("p.thought", goal)),
      this.#facts,
    );
  }

  draw(connected) {
    const { run, steps } = this.state;
    const awaited = steps.find(({ status }) => status === "waiting")?.step_number;
    refill(this.#status, [run.status, connected], () => [
      statusBadge(run.status),
      !connected && h("span.tag.retry", "Reconnecting…"),
    ]);
    refill(this.#actions, isLive(run), () => this.#buttons());
    const situation = [run.status, run.reason, run.waiting_until, awaited, steps.length > 0];
    refill(this.notices, situation, () => this.#situation(awaited));
    const facts = this.#measures();
    refill(this.#facts, facts, () => facts.map((fact) => h("li", fact)));
  }

  #measures() {
    const { run, shown, spent } = this.state;
    const end = isLive(run) ? Date.now() : Date.parse(run.completed_at);
    return [
      moment(run.created_at),
      run.model ?? shown.find(({ model }) => model)?.model,
      count(shown.length, "step"),
      run.sources.length > 0 && count(run.sources.length, "source"),
      spent.tokens > 0 && `${compact(spent.tokens)} tokens`,
      spent.cost > 0 && dollars(spent.cost),
      duration(end - Date.parse(run.created_at)),
    ].filter(Boolean);
  }

  #buttons() {
    const { state } = this;
    const { info } = state;
    const url = info.temporal_url && info.temporal_url + encodeURIComponent(state.run.run_id);
    const temporal = url && external(url, icon("external"), "Temporal");
    temporal?.classList.add("button", "quiet");
    return [
      isLive(state.run)
        ? button("stop", "Cancel", () => cancel(state))
        : state.steps.length > 0 && button("play", "Replay", this.replay, ".quiet"),
      temporal,
      iconButton("trash", "Delete", () => deleteDialog(state)),
    ];
  }

  #situation(awaited) {
    const { status, reason, error, waiting_until: until } = this.state.run;
    if (status in STOPS) {
      const resume = button("play", "Resume", () => resumeDialog(this.state));
      return notice(...STOPS[status], error ?? reason ?? "Its steps are kept.", resume);
    }
    if (awaited) {
      const review = button(null, "Review", () => this.reveal(awaited));
      const forWorker = this.state.steps[awaited - 1]?.waiting_for === "worker";
      return notice("warn", forWorker ? "Waiting for a worker" : "Waiting for you", reason, review);
    }
    if (until)
      return notice("info", `Waiting until ${new Date(until).toLocaleTimeString()}`, reason);
    if (reason) return notice("info", reason);
    const stranded = status === "running" && !this.state.info.worker && !this.state.steps.length;
    return (
      stranded && notice("info", "Waiting for a worker", "It will begin as soon as one is running.")
    );
  }
}
