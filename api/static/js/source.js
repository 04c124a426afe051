// A stored source, beside the report, open at the passage that a citation quotes.

import { get, runPath } from "./api.js";
import { external, fill, h } from "./dom.js";
import { moment, site } from "./format.js";
import { icon } from "./icons.js";
import { button, iconButton, skeleton } from "./parts.js";

const AROUND = 4000; // Characters on each side of the passage: a source can be a whole book.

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
      quote(text, source.text, citation?.passage ?? "", AROUND);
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

function verdict({ supported, sentence, page }) {
  const finding = supported ? "The source bears this out" : "The source does not bear this out";
  return h(
    "div.verdict",
    { "data-supported": String(supported) },
    h("strong", icon(supported ? "shield" : "alert"), finding, page && ` (page ${page})`),
    h("p", sentence),
  );
}

function quote(element, text, passage, around) {
  const [start, end] = locate(text, passage);
  const [from, to] = [Math.max(0, start - around), Math.min(text.length, end + around)];
  const whole = () =>
    button(null, "Show the whole source", () => quote(element, text, passage, Infinity));
  const mark = end > start && h("mark", text.slice(start, end));
  fill(
    element,
    passage && !mark && h("blockquote", passage),
    from > 0 && whole(),
    h("p", text.slice(from, start), mark, text.slice(end, to)),
    to < text.length && whole(),
  );
  if (mark) element.scrollTop = mark.offsetTop - element.clientHeight / 3;
}

/** Where a passage stands in a text, however either is spaced. */
function locate(text, passage) {
  const words = passage.trim().split(/\s+/, 1000);
  const pattern = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("\\s+");
  const match = new RegExp(pattern).exec(text);
  return match ? [match.index, match.index + match[0].length] : [0, 0];
}
