// The limits of a run, as a start, a resume and a fork all ask for them.

import { field } from "./dialog.js";
import { h } from "./dom.js";

const LABELS = {
  max_iter: "Max turns",
  max_rounds: "Max rounds",
  max_tokens: "Max tokens",
  max_cost: "Max cost (USD)",
  deadline: "Deadline (s)",
};
const UNUSED_BY = { agent: "max_rounds", research: "max_iter" };

/** Their ranges and defaults are the server's, from `/api/info`. */
export function limitFields(info, kind, values, defaultModel) {
  const names = Object.keys(LABELS).filter((name) => name !== UNUSED_BY[kind]);
  const numbers = names.map((name) => {
    const { minimum: min, maximum: max, default: usual } = info.limits[name];
    const range = { min, max, step: min || "any", placeholder: usual ?? "No limit" };
    return field(LABELS[name], { name, type: "number", value: values[name], ...range });
  });
  const model = { name: "model", value: values.model, placeholder: defaultModel ?? "Default" };
  return h("div.limits", numbers, field("Model", model));
}

/** An empty field is null, which lifts a budget. */
export function limitsIn(values) {
  const given = Object.keys(LABELS).filter((name) => name in values);
  const numbers = given.map((name) => [name, values[name] === "" ? null : Number(values[name])]);
  return { ...Object.fromEntries(numbers), model: values.model.trim() || null };
}
