// The answer or the report, with its citations, its exports and the box for a follow-up.

import { get, runPath } from "./api.js";
import { followUpBox } from "./controls.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { icon } from "./icons.js";
import { copyButton, skeleton } from "./parts.js";
import { json, plain } from "./values.js";

const MARKS = ["unsupported", "unchecked"];
const EXPORTS = { markdown: "Markdown", html: "HTML", json: "JSON" };

export function answerSection(state, sources) {
  const { run } = state;
  const tally = h("span.tally");
  const prose = h("div.prose", { "data-kind": run.kind }, skeleton(3));
  if (run.output !== null) fill(prose, json(run.output));
  else {
    get(`${runPath(run.run_id)}/answer`).then(
      ({ html }) => {
        typeset(prose, html, run, sources);
        fill(tally, checked(run.citations, prose));
      },
      () => fill(prose, plain(run.final_answer)),
    );
  }
  const name = run.kind === "research" ? "Report" : "Answer";
  const downloads = Object.entries(EXPORTS).map(([format, label]) => {
    const href = `/api${runPath(run.run_id)}/export?format=${format}`;
    return h(
      "a.button.quiet",
      { href, download: true, "aria-label": `Export as ${label}` },
      icon("download"),
      label,
    );
  });
  return [
    h(
      "article.answer",
      h(
        "div.answer-head",
        h("h2.section-title", run.status === "completed" ? name : `${name} so far`),
        tally,
        h("div.buttons", copyButton(run.final_answer), downloads),
      ),
      prose,
    ),
    followUpBox(state),
  ];
}

/** Marks are counted in the text, because a claim that cites nothing has no citation. */
function checked(citations, prose) {
  const judged = citations.filter(({ verdict, supported }) => verdict && supported).length;
  const matched = citations.filter(({ verdict }) => !verdict).length;
  const corrected = new Set(citations.map(({ original }) => original).filter(Boolean)).size;
  const marks = MARKS.map((mark) => [mark, prose.querySelectorAll(`.${mark}`).length]);
  return [
    judged > 0 && h("span.tag", `${count(judged, "citation")} supported`),
    matched > 0 && h("span.tag", `${count(matched, "citation")} from an earlier, weaker check`),
    corrected > 0 && h("span.tag", `${corrected} corrected`),
    ...marks.map(([mark, n]) => n > 0 && h("span.tag.retry", `${n} ${mark}`)),
  ];
}

function typeset(prose, html, run, sources) {
  // The only markup that the page takes in. The server made it from Markdown, with HTML escaped.
  prose.innerHTML = html;
  // The report's headings go under the page's own two levels, and none is skipped.
  const headings = [...prose.querySelectorAll("h1, h2, h3, h4, h5, h6")];
  const ranks = [...new Set(headings.map(({ tagName }) => tagName))].sort();
  for (const heading of headings) {
    const level = Math.min(6, 3 + ranks.indexOf(heading.tagName));
    heading.replaceWith(h(`h${level}.${heading.localName}`, ...heading.childNodes));
  }
  for (const block of prose.querySelectorAll("pre, table")) block.tabIndex = 0;
  const titles = new Map(run.sources.map(({ n, title }) => [n, title]));
  for (const cite of prose.querySelectorAll("a.cite")) {
    const n = Number(cite.dataset.source);
    const citation = run.citations[cite.dataset.citation];
    const onclick = ({ currentTarget }) => sources.open(n, citation, currentTarget);
    const look = citation?.supported === false ? ".doubted" : "";
    const attributes = {
      type: "button",
      title: titles.get(n),
      "aria-label": `Source ${n}`,
      onclick,
    };
    cite.replaceWith(h(`button.cite${look}`, attributes, n));
  }
  for (const mark of MARKS) {
    for (const element of prose.querySelectorAll(`.${mark}, .${mark} > td`)) {
      setLabelApart(element, mark);
    }
  }
  for (const list of prose.querySelectorAll("ul")) {
    list.classList.toggle(
      "sources",
      [...list.children].every((item) => item.firstChild?.matches?.(".cite")),
    );
  }
}

function setLabelApart(element, mark) {
  const texts = [...element.childNodes].filter(({ nodeType }) => nodeType === Node.TEXT_NODE);
  for (const node of texts) {
    const [before, ...rest] = node.data.split(`[${mark}]`);
    node.replaceWith(before, ...rest.flatMap((text) => [h("small", mark), text]));
  }
}
