// A stored source, beside the report, open at the passage that a citation quotes.

import { get, runPath } from "./api.js";
import { external, fill, h } from "./dom.js";
import { count, moment, site } from "./format.js";
import { icon } from "./icons.js";
import { button, iconButton, skeleton } from "./parts.js";

const AROUND = 4000; // Characters on each side of the passage: a source can be a whole book.

const VERDICTS = {
  quoted: "These are the source's own words",
  confirmed: "A judge read this beside the source, and confirmed it",
  computed: "This is computed from the source's figures",
  unsupported: "The source was not found to bear this out",
  unchecked: "No judge has settled this",
};
const BEFORE_VERDICTS = {
  true: "An earlier check passed this, perhaps on shared words alone",
  false: "An earlier check doubted this",
};

export class SourcePanel {
  #opener = null;
  element = h("aside.source", { hidden: true, tabindex: -1, "aria-label": "Source" });

  constructor(runId, signal) {
    this.runId = runId;
    addEventListener("keydown", ({ key }) => key === "Escape" && this.close(), { signal });
  }

  async open(n, citation, opener) {
    this.#opener?.classList.remove("open");
    this.#opener = opener;
    opener.classList.add("open");
    const heading = h("div.source-name", h("small", `Source ${n}`));
    const text = h(
      "div.source-text",
      { tabindex: 0, role: "group", "aria-label": "Stored text" },
      skeleton(8),
    );
    const closer = iconButton("close", "Close the source", () => this.close());
    fill(this.element, h("div.source-head", heading, closer), citation && verdict(citation), text);
    this.element.hidden = false;
    this.element.focus({ preventScroll: true });
    opener.scrollIntoView({ block: "nearest" });
    try {
      const source = await get(`${runPath(this.runId)}/sources/${n}`);
      const origin = h(
        "p",
        external(source.url, site(source.url)),
        ` · stored ${moment(source.retrieved_at)}`,
      );
      heading.append(h("h2", source.title || source.url), origin);
      quote(text, source.text, citation, AROUND);
    } catch ({ message }) {
      fill(text, h("p.problem", message));
    }
  }

  close() {
    if (this.element.hidden) return;
    this.element.hidden = true;
    this.#opener.classList.remove("open");
    this.#opener.focus();
  }
}

function verdict(citation) {
  const { verdict, supported, sentence, page, formulas, reason, original } = citation;
  const finding = VERDICTS[verdict] ?? BEFORE_VERDICTS[supported];
  const isSure = Boolean(verdict && supported);
  return h(
    "div.verdict",
    { "data-supported": String(isSure) },
    h("strong", icon(isSure ? "shield" : "alert"), finding, page && ` (page ${page})`),
    h("p", sentence),
    formulas.length > 0 &&
      h(
        "details.detail",
        { open: formulas.length < 3 },
        h("summary", count(formulas.length, "formula")),
        formulas.map((formula) => h("p", h("code", formula))),
      ),
    original && h("p.detail", `Corrected from: ${original}`),
    reason && h("p.detail", reason),
  );
}

/** The text around each quotation. What lies between those far apart is a button. */
function quote(element, text, citation, around) {
  const spans = spansOf(text, citation);
  const gap = () =>
    button(null, "Show the whole source", () => quote(element, text, citation, Infinity));
  const parts = [];
  let at = 0;
  const skipTo = (start) => {
    const from = Math.max(at, start - around);
    if (from > at) parts.push(gap(), h("p"));
    else if (!parts.length) parts.push(h("p"));
    parts.at(-1).append(text.slice(from, start));
  };
  for (const [index, [start, end]] of (spans.length ? spans : [[0, 0]]).entries()) {
    if (end < at) continue;
    const next = spans[index + 1]?.[0] ?? text.length;
    const to = Math.max(end, Math.min(next, end + around));
    skipTo(Math.max(at, start));
    if (end > start) parts.at(-1).append(h("mark", text.slice(Math.max(at, start), end)));
    parts.at(-1).append(text.slice(end, to));
    at = to;
  }
  const lost = citation?.passage && !spans.length && h("blockquote", citation.passage);
  fill(element, lost, parts, at < text.length && gap());
  const mark = element.querySelector("mark");
  if (mark) element.scrollTop = mark.offsetTop - element.clientHeight / 3;
}

/** Where a citation's quotations stand, in reading order. An older one gives only its page. */
function spansOf(text, citation) {
  if (!citation?.passage) return [];
  const { quotations, passage, page } = citation;
  const pageStart = () => text.split("\f", (page ?? 1) - 1).join("\f").length;
  return (quotations.length ? quotations : [{ text: passage, start: pageStart() }])
    .map((quotation) => locate(text, quotation))
    .filter(Boolean)
    .sort(([one], [other]) => one - other);
}

/** The first place from `start` on. The server counts code points, so it may lie a little later. */
function locate(text, quotation) {
  const words = quotation.text.trim().split(/\s+/, 1000);
  const escaped = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("\\s+"), "g");
  pattern.lastIndex = quotation.start;
  const match = pattern.exec(text);
  return match && [match.index, match.index + match[0].length];
}
