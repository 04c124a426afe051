// What runs did and cost, and what the later rounds of research add.

import { get } from "./api.js";
import { columns, meters } from "./charts.js";
import { fill, h } from "./dom.js";
import { compact, count, day, dollars, duration, percent, STATUSES, whole } from "./format.js";
import { radioSwitch } from "./parts.js";
import { table } from "./values.js";

const PERIODS = [7, 30, 90];
const FEW_RUNS = 10;
const NONE = "–";

export async function statsView(signal) {
  document.title = "Stats · Perdure";
  const panels = h("div.stats");
  const load = async (days) => fill(panels, panelsOf(await get("/stats", { days }, signal)));
  const periods = PERIODS.map((value) => ({
    value,
    label: `${value} days`,
    checked: value === 30,
  }));
  const period = radioSwitch("Period", "days", periods, load);
  await load(30);
  return h("div.page", h("header.stats-head", h("h1", "Stats"), period), panels);
}

function panelsOf(stats) {
  const { runs, by_status, by_kind, unpriced_calls } = stats;
  if (!runs) {
    const start = h("a.button", { href: "/" }, "Start a run");
    return panel(
      ".wide.empty",
      `No runs in the last ${stats.days} days`,
      h("p.muted", "Their tokens, costs and outcomes will be charted here."),
      start,
    );
  }
  const ended = runs - by_status.running - by_status.waiting;
  const unpriced =
    unpriced_calls > 0 && `${count(unpriced_calls, "call")} of unknown price left out`;
  const daily = (name) =>
    stats.by_day.map((each) => ({ label: day(`${each.day}T12:00`), value: each[name] }));
  const outcomes = Object.entries(by_status).map(([status, n]) => ({
    status,
    label: STATUSES[status],
    share: n / runs,
    text: whole(n),
  }));
  return [
    h(
      "dl.tiles.wide",
      tile(
        "Runs",
        whole(runs),
        `${whole(by_kind.agent)} agent, ${whole(by_kind.research)} research`,
      ),
      tile(
        "Completed",
        ended ? percent(by_status.completed / ended) : NONE,
        `of ${whole(ended)} that ended`,
      ),
      tile(
        "Tokens",
        compact(stats.total_tokens),
        `${compact(Math.round(stats.total_tokens / runs))} a run`,
      ),
      tile(
        "Cost",
        unpriced && !stats.total_cost ? NONE : dollars(stats.total_cost),
        unpriced || `${dollars(stats.total_cost / runs)} a run`,
      ),
    ),
    panel("", "Runs a day", columns(daily("runs"), whole)),
    panel("", "Tokens a day", columns(daily("tokens"), compact)),
    panel(".wide", "Does the reflect loop earn its cost?", reflection(stats.reflect)),
    panel("", "Outcomes", meters(outcomes)),
    panel(
      "",
      "Tools",
      listing("Tools", ["Tool", "Calls", "Failed", "Mean time"], stats.tools.map(toolRow)),
    ),
    panel(
      ".wide",
      "Models",
      listing(
        "Models",
        ["Model", "Calls", "Tokens", "Cost", "Mean time"],
        stats.models.map(modelRow),
      ),
    ),
  ];
}

function reflection(loop) {
  if (!loop.runs) return h("p.muted", "No research has ended in this period.");
  const rate = `${whole(loop.looped_back)} of ${count(loop.runs, "research run")} looped back for another round.`;
  if (!loop.looped_back) return h("p.muted", rate);
  const shares = [
    ["Tokens spent", loop.later_token_share],
    ["Time taken", loop.later_time_share],
    ["Cited sources found", loop.later_cited_share, "completed"],
  ].map(([label, share, status]) => ({
    label,
    share,
    status,
    text: share === null ? NONE : percent(share),
  }));
  const rounds = loop.rounds.map((r) => [
    `Round ${r.round}`,
    whole(r.runs),
    compact(r.tokens),
    duration(r.total_ms),
    whole(r.cited_sources),
  ]);
  return [
    h("p.finding", verdict(loop)),
    h("p.muted", rate, loop.runs < FEW_RUNS && " That is few to judge by."),
    h(
      "div.split",
      h("div", h("h3", "The share of rounds after the first"), meters(shares)),
      listing("Rounds", ["Round", "Runs", "Tokens", "Time", "Cited sources"], rounds),
    ),
  ];
}

function verdict({ later_cited_share: found, later_token_share: spent }) {
  if (!found) return "Later rounds found no source that a report went on to cite.";
  const worth =
    found >= spent ? "Later rounds pull their weight" : "Later rounds cost more for what they find";
  return `${worth}: ${percent(found)} of the cited sources, for ${percent(spent)} of the tokens.`;
}

const mean = ({ total_ms, calls }) => duration(total_ms / calls);
const toolRow = (tool) => [tool.name, whole(tool.calls), whole(tool.failures), mean(tool)];
const modelRow = (m) => [
  m.model,
  whole(m.calls),
  compact(m.tokens),
  m.cost === null ? NONE : dollars(m.cost),
  mean(m),
];

const panel = (look, title, ...content) => h(`section.panel${look}`, h("h2", title), content);
const tile = (name, value, note) =>
  h("div.panel", h("dt", name), h("dd.figure", value), h("dd.muted", note));

function listing(label, names, rows) {
  return rows.length
    ? table({ columns: names, rows, note: null }, label)
    : h("p.muted", "None was called.");
}
