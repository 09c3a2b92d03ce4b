// The box in which a file is typed, with its line numbers.

import { $, element } from "./views.js";

let faultyLine = null;

export function showNumbers(line = faultyLine) {
  faultyLine = line;
  const numbers = $("text").value.split("\n").map((_, n) => {
    return element("div", { className: n + 1 === line ? "faulty" : "" }, n + 1);
  });
  $("numbers").replaceChildren(...numbers);
  $("numbers").scrollTop = $("text").scrollTop;
}

// The cursor goes to the end of what has changed, as after an undo.
export function showText(text) {
  const before = $("text").value;
  let same = 0;
  while (same < Math.min(before.length, text.length) && before.at(-1 - same) === text.at(-1 - same)) same += 1;
  $("text").value = text;
  $("text").setSelectionRange(text.length - same, text.length - same);
  showNumbers();
}

export function goToLine(line) {
  const lines = $("text").value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, own) => sum + own.length + 1, 0);
  $("text").focus();
  $("text").setSelectionRange(start, start + (lines[line - 1] ?? "").length);
  $("text").scrollTop = (line - 4) * parseFloat(getComputedStyle($("text")).lineHeight);
}

$("text").onscroll = () => ($("numbers").scrollTop = $("text").scrollTop);
