// The history of runs: searched, filtered, paged, and kept up to date.

import { get, runPath } from "./api.js";
import { every, fill, h, refill } from "./dom.js";
import { ago, KINDS, preview, STATUSES } from "./format.js";
import { icon } from "./icons.js";
import { button, skeleton, statusBadge } from "./parts.js";
import { themeButton } from "./theme.js";

const PAGE = 30;
const REFRESH_MS = 3000;

export class Sidebar {
  #pages = 1;
  #loading = null;
  #rows = new Map();
  #list = h("ul.history");
  #note = h("div.history-note", skeleton(4));
  #search = h("input", {
    type: "search",
    name: "q",
    placeholder: "Search",
    "aria-label": "Search runs",
  });
  #filters = h(
    "form.filters",
    { role: "search", oninput: () => this.#show(1), onsubmit: (event) => event.preventDefault() },
    h("div.search", icon("research"), this.#search, h("kbd", { "aria-hidden": "true" }, "/")),
    choice("kind", "All kinds", KINDS),
    choice("status", "Any status", STATUSES),
  );

  constructor(element) {
    const logo = h("img", { src: "/static/icon.svg", alt: "", width: 22, height: 22 });
    fill(
      element,
      h("a.brand", { href: "/" }, logo, "Perdure"),
      h("a.button.new-run", { href: "/" }, icon("plus"), "New run"),
      this.#filters,
      h("div.history-scroll", this.#list, this.#note),
      h(
        "div.sidebar-foot",
        h("a.button.quiet", { href: "/stats" }, icon("chart"), "Stats"),
        h("a.button.quiet", { href: "/docs" }, icon("code"), "API"),
        themeButton(),
      ),
    );
    every(REFRESH_MS, null, () => this.#loading || this.refresh());
    addEventListener("runchanged", () => this.refresh());
  }

  focusSearch() {
    this.#search.focus();
  }

  async refresh() {
    this.#loading?.abort();
    const loading = (this.#loading = new AbortController());
    const filters = Object.fromEntries(new FormData(this.#filters));
    try {
      const runs = [];
      let cursor = null;
      for (let page = 0; page === 0 || (cursor && page < this.#pages); page++) {
        const found = await get("/runs", { ...filters, limit: PAGE, cursor }, loading.signal);
        runs.push(...found.runs);
        cursor = found.next;
      }
      this.#draw(runs);
      this.#explain(runs.length, Boolean(cursor), Object.values(filters).some(Boolean));
      dispatchEvent(new CustomEvent("runslisted", { detail: runs }));
    } catch ({ message }) {
      if (!loading.signal.aborted) refill(this.#note, message, () => h("p", message));
    } finally {
      if (this.#loading === loading) this.#loading = null;
    }
  }

  #show(pages) {
    this.#pages = pages;
    this.refresh();
  }

  /** Rows stay in place and are changed, so that a refresh never takes the focus or a click. */
  #draw(runs) {
    const rows = new Map(runs.map((run) => [run.run_id, this.#rows.get(run.run_id) ?? row(run)]));
    for (const [id, old] of this.#rows) if (!rows.has(id)) old.remove();
    this.#rows = rows;
    runs.forEach((run, index) => {
      const item = rows.get(run.run_id);
      const link = item.firstChild;
      const when = `${KINDS[run.kind]} · ${ago(run.created_at)}`;
      link.ariaCurrent = link.pathname === location.pathname ? "page" : null;
      refill(link.lastChild, [run.status, when], () => [statusBadge(run.status), h("span", when)]);
      if (this.#list.children[index] !== item)
        this.#list.insertBefore(item, this.#list.children[index]);
    });
  }

  #explain(found, more, filtered) {
    // The button stays the same element, so that a search's results cannot swallow a click on it.
    refill(this.#note, more || [found > 0, filtered], () => {
      if (more) return button(null, "Show older runs", () => this.#show(this.#pages + 1), ".quiet");
      return !found && h("p", filtered ? "No run matches." : "Your runs will be listed here.");
    });
  }
}

function row(run) {
  const forked = run.parent_run_id && [icon("fork"), h("span.unseen", "Fork of: ")];
  const goal = h("span.history-goal", forked, preview(run.goal));
  return h("li", h("a", { href: runPath(run.run_id) }, goal, h("span.history-facts")));
}

function choice(name, any, labels) {
  const options = Object.entries({ "": any, ...labels }).map(([value, label]) =>
    h("option", { value }, label),
  );
  return h(
    "div.choice",
    h("select", { name, "aria-label": `Filter by ${name}` }, options),
    icon("chevron"),
  );
}
