// The stages of research as a diagram, with the loop back from reflect.

import { h, refill } from "./dom.js";
import { capital, count, isLive } from "./format.js";
import { icon } from "./icons.js";
import { questionsSetBy } from "./state.js";

/** Each stage, with its icon. */
export const STAGES = {
  recall: "clock",
  plan: "list",
  research: "research",
  reflect: "loop",
  synthesize: "pen",
  verify: "shield",
  persist: "save",
};
const SAID = { current: "in progress", done: "done", ahead: "not taken" };

export function drawStages(element, state) {
  // A follow-up walks the stages again, from its own recall.
  const steps = state.shown.slice(
    Math.max(
      0,
      state.shown.findLastIndex(({ stage }) => stage === "recall"),
    ),
  );
  const visited = new Set(steps.map(({ stage }) => stage));
  const rounds = steps.reduce((most, { round }) => Math.max(most, round ?? 0), 0);
  const replayed = state.cursor !== null && steps.at(-1)?.stage;
  const current = isLive(state.run) ? stageNow(steps, state) : replayed;
  const inputs = [[...visited], current, rounds, state.run.status];

  refill(element, inputs, () => {
    const nodes = Object.entries(STAGES).map(([stage, picture]) => {
      const progress = stage === current ? "current" : visited.has(stage) ? "done" : "ahead";
      const attributes = { "data-progress": progress, "aria-current": stage === current && "step" };
      const said = h("span.unseen", `, ${SAID[progress]}`);
      return h("li", attributes, h("span.stage-node", icon(picture)), capital(stage), said);
    });
    const label = rounds > 1 ? count(rounds, "round") : "if gaps remain";
    return [
      h(`div.stage-loop${rounds > 1 ? ".taken" : ""}`, h("span", label)),
      h("ol", { "aria-label": "Stages of research" }, nodes),
    ];
  });
}

/** A step is recorded when its model call ends, so the stage at work is often the next one. */
function stageNow(steps, { drafts, run }) {
  const underWay = drafts.values().next().value ?? steps.find(isLive);
  const last = steps.at(-1);
  if (underWay || !last) return underWay?.stage ?? "recall";
  if (last.stage === "plan" || last.stage === "reflect") {
    if (questionsSetBy(last).length) return "research";
    return last.status === "completed" ? "synthesize" : last.stage;
  }
  if (last.stage === "research") {
    const asked = questionsSetBy(steps.findLast(({ stage }) => stage !== "research") ?? last);
    const notes = steps.filter(
      (step) => step.stage === "research" && step.round === last.round && !step.tool_name,
    );
    if (notes.length < asked.length) return "research";
    return last.round && last.round < run.request.max_rounds ? "reflect" : "synthesize";
  }
  return { recall: run.model ? "plan" : "research", synthesize: "verify" }[last.stage] ?? "persist";
}
