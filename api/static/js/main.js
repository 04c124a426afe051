// The shell: which view an address shows, the history drawer of small screens, and shortcuts.

import { CLIP, get, runPath } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { blank, button, skeleton } from "./parts.js";
import { navigate, route } from "./router.js";
import { Sidebar } from "./sidebar.js";

const view = document.getElementById("view");
const menu = document.getElementById("menu");
const sidebar = new Sidebar(document.getElementById("sidebar"));
let leaving = null;

async function show(path) {
  const first = !leaving;
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  openDrawer(false);
  sidebar.refresh();
  document.title = "Perdure";
  fill(view, h("div.page", skeleton(6)));
  const content = await load(path, signal).catch(failure);
  if (signal.aborted) return;
  fill(view, content);
  scrollTo(0, 0);
  (view.querySelector("[autofocus]") ?? (first ? null : view))?.focus({ preventScroll: true });
}

async function load(path, signal) {
  const [, section, id] = path.split("/");
  if (section === "stats") return (await import("./stats.js")).statsView(signal);
  if (section !== "runs") return (await import("./start.js")).startView(signal);
  // The server reads a long run while the browser loads the code that draws it.
  const [run, info, { runView }] = await Promise.all([
    get(runPath(decodeURIComponent(id)), { clip: CLIP }, signal),
    get("/info", {}, signal),
    import("./run.js"),
  ]);
  return runView(run, info, signal);
}

function failure(error) {
  if (error.status === 404) {
    const start = h("a.button", { href: "/" }, "Start a run");
    return blank("research", "There is no such run", error.message, start);
  }
  const retry = button("loop", "Try again", () => navigate(location.pathname));
  return blank("alert", "This could not be loaded", error.message, retry);
}

function openDrawer(open) {
  menu.ariaExpanded = String(open);
  document.body.classList.toggle("drawer-open", open);
  view.inert = open;
}

menu.append(icon("menu"));
menu.addEventListener("click", () => openDrawer(menu.ariaExpanded !== "true"));
matchMedia("(width > 860px)").addEventListener("change", () => openDrawer(false));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") openDrawer(false);
  if (event.key === "/" && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    sidebar.focusSearch();
  }
});
route(show);
