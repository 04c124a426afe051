// Going back in time: a finished run, shown up to a step that a person chooses or that plays on.

import { h } from "./dom.js";
import { whole } from "./format.js";
import { iconButton } from "./parts.js";

const BEAT_MS = 900;

/** The player. It moves `state.cursor`, and sets it to null when it closes. */
export function replayBar(state, redraw, signal) {
  const last = state.steps.length;
  const position = h("span.replay-position");
  const scrubber = h("input", { type: "range", min: 1, max: last, "aria-label": "Step" });
  const play = iconButton("play", "Play", () => start());
  const pause = iconButton("pause", "Pause", () => stop());
  let timer = null;

  function move(cursor) {
    state.cursor = cursor;
    scrubber.value = cursor;
    position.textContent = `Step ${whole(cursor)} of ${whole(last)}`;
    if (cursor === last) stop();
    redraw();
  }

  function start() {
    timer = setInterval(() => move(state.cursor + 1), BEAT_MS);
    swap(play, pause);
    if (state.cursor === null || state.cursor === last) move(1);
  }

  function stop() {
    clearInterval(timer);
    swap(pause, play);
  }

  function close() {
    stop();
    state.cursor = null;
    redraw();
  }

  scrubber.addEventListener("input", () => {
    stop();
    move(scrubber.valueAsNumber);
  });
  signal.addEventListener("abort", stop);
  const closer = iconButton("close", "Leave the replay", close);
  const bar = h(
    "div.replay",
    { role: "group", "aria-label": "Replay" },
    play,
    pause,
    scrubber,
    position,
    closer,
  );
  start();
  return bar;
}

function swap(leaving, entering) {
  const focused = document.activeElement === leaving;
  [leaving.hidden, entering.hidden] = [true, false];
  if (focused) entering.focus();
}
