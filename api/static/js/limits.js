// The limits of a run, as a start, a resume and a fork all ask for them.

import { field } from "./dialog.js";
import { h } from "./dom.js";

const LIMITS = {
  max_iter: ["Max turns", { min: 1, max: 10_000, placeholder: "10" }, "agent"],
  max_rounds: ["Max rounds", { min: 1, max: 10, placeholder: "3" }, "research"],
  max_tokens: ["Max tokens", { min: 1, placeholder: "No limit" }],
  max_cost: ["Max cost (USD)", { min: 0, step: "any", placeholder: "No limit" }],
  deadline: ["Deadline (s)", { min: 0, step: "any", placeholder: "No limit" }],
};

export function limitFields(kind, values, defaultModel) {
  const numbers = Object.entries(LIMITS)
    .filter(([, [, , only = kind]]) => only === kind)
    .map(([name, [label, range]]) =>
      field(label, { name, type: "number", value: values[name], ...range }),
    );
  const model = { name: "model", value: values.model, placeholder: defaultModel ?? "Default" };
  return h("div.limits", numbers, field("Model", model));
}

/** An empty field is null, which lifts a budget. */
export function limitsIn(values) {
  const given = Object.keys(LIMITS).filter((name) => name in values);
  const numbers = given.map((name) => [name, values[name] === "" ? null : Number(values[name])]);
  return { ...Object.fromEntries(numbers), model: values.model.trim() || null };
}
