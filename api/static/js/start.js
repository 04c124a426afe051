// The first view: one box for the goal.

import { get, newRunId, post, runPath } from "./api.js";
import { field, form } from "./dialog.js";
import { fill, h } from "./dom.js";
import { KINDS } from "./format.js";
import { icon } from "./icons.js";
import { limitFields, limitsIn } from "./limits.js";
import { composerBox, notice, radioSwitch } from "./parts.js";
import { navigate } from "./router.js";
import { Uploads } from "./uploads.js";

const ABOUT = {
  agent: "An agent calls tools, turn by turn, until it has the answer.",
  research: "Research splits a topic into questions, reads sources and writes a cited report.",
};
const DEPTHS = {
  quick: "Quick: a brief answer, for few tokens",
  standard: "Standard: a full report",
  deep: "Deep: a long report, written in sections",
};
const EXAMPLES = [
  ["agent", "What is the cheapest book in stock, and is it cheaper than a USB-C Hub?"],
  ["agent", "Work out the monthly payment on a 25-year loan of 320,000 at 4.2%."],
  ["research", "How well do heat pumps work in very cold climates?"],
  ["research", "What keeps solid-state batteries out of mass-market cars?"],
];

export async function startView(signal) {
  const info = await get("/info", {}, signal);
  const modelless = info.worker && !info.has_model;
  const { box, write } = composerBox("goal", {
    name: "goal",
    rows: 3,
    autofocus: true,
    "aria-label": "Goal",
    placeholder: "Describe a task, or name a topic to research",
  });
  const web = toggle("web", "Use the web", true);
  const plan = toggle("plan", "Let me edit the plan first", false);
  const memory = toggle("memory", "Build on earlier research", true);
  const depth = depthField();
  // Private files stay off the web, unless a person says otherwise.
  const uploads = new Uploads(info.suffixes, () => {
    if (!web.dataset.chosen) web.control.checked = !uploads.size;
  });
  web.addEventListener("change", () => (web.dataset.chosen = "yes"));
  const kinds = Object.entries(KINDS).map(([value, name]) => ({
    value,
    label: [icon(value), name],
    disabled: modelless && value === "agent",
  }));
  const [about, limits] = [h("p.about"), h("div")];

  let sent = {};
  async function start(values) {
    const request = { ...requestIn(values), documents: await uploads.ids() };
    if (sent.text !== JSON.stringify(request))
      sent = { text: JSON.stringify(request), id: newRunId() };
    const run = await post("/runs", { ...request, run_id: sent.id });
    write("");
    navigate(runPath(run.run_id));
  }

  const starter = form(
    ".starter",
    start,
    h(
      "div.composer",
      box,
      uploads.list,
      h(
        "div.composer-bar",
        radioSwitch("Kind of run", "kind", kinds, choose),
        uploads.picker,
        h("button.button.primary", "Start", icon("send")),
      ),
    ),
    h("p.problem"),
    about,
    h(
      "details.options",
      h("summary", icon("chevron"), "Limits and options"),
      depth,
      limits,
      field("Instructions", {
        name: "instructions",
        rows: 2,
        placeholder: "An audience, a length, a policy",
      }),
      h("div.toggles", web, plan, memory),
    ),
  );

  function choose(kind) {
    starter.elements.kind.value = kind;
    about.textContent = ABOUT[kind];
    depth.hidden = plan.hidden = memory.hidden = kind !== "research";
    fill(limits, limitFields(info, kind, Object.fromEntries(new FormData(starter)), info.model));
  }
  choose(modelless ? "research" : "agent");

  const examples = EXAMPLES.filter(([kind]) => !modelless || kind === "research").map(
    ([kind, goal]) => {
      const onclick = () => {
        choose(kind);
        write(goal);
        box.focus();
      };
      return h(
        "li",
        h("button", { type: "button", onclick }, h("small", icon(kind), KINDS[kind]), goal),
      );
    },
  );
  const page = h(
    "div.start",
    h("h1", "What should get done?"),
    h("p.lede", "A run outlives crashes and restarts. Close this tab whenever you like."),
    readiness(info),
    starter,
    h("ul.examples", { "aria-label": "Example goals" }, examples),
  );
  uploads.acceptDropsOn(page);
  return page;
}

function requestIn(values) {
  const research = values.kind === "research";
  const limits = Object.entries(limitsIn(values)).filter(([, value]) => value !== null);
  return {
    goal: values.goal,
    kind: values.kind,
    instructions: values.instructions.trim() || null,
    web: "web" in values,
    memory: "memory" in values,
    approve: research && "plan" in values ? ["plan"] : [],
    ...(research && { depth: values.depth }),
    ...Object.fromEntries(limits),
  };
}

function depthField() {
  const options = Object.entries(DEPTHS).map(([value, label]) => h("option", { value }, label));
  const select = h("select", { name: "depth" }, options);
  select.value = "standard";
  return h("label.field", h("span", "Depth"), select);
}

function toggle(name, label, checked) {
  return h("label.toggle", h("input", { type: "checkbox", name, checked }), label);
}

function readiness({ worker, has_model, model_problem }) {
  const code = (text) => h("code", text);
  if (!worker) {
    const remedy = [
      "A run that you start now will wait for one. Start it with ",
      code("perdure worker"),
      ".",
    ];
    return notice("warn", "No worker is running", remedy);
  }
  if (has_model) return model_problem && notice("warn", "There is no default model", model_problem);
  return notice("warn", "No model is configured", [
    "Research works now: it searches the web or your files and quotes the best passages. ",
    [
      "For agents and written reports, set ",
      code("OPENAI_API_KEY"),
      ", or ",
      code("OPENAI_BASE_URL"),
    ],
    " for a local or other provider, and restart.",
  ]);
}
