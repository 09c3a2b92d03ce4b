"use strict";
// Sorts and filters the tables of class "sortable". The page reads the same without it.

const FEWEST_ROWS_TO_FILTER = 8;
const SCALES = { k: 1e3, M: 1e6, B: 1e9 };

const textOf = (cell) => cell.textContent.trim();
const made = (tag, properties) => Object.assign(document.createElement(tag), properties);

// The line of controls above a table or a figure.
function toolsOf(thing) {
  const box = thing.closest(".scroll") ?? thing;
  if (!box.previousElementSibling?.matches(".tools")) box.before(made("div", { className: "tools" }));
  return box.previousElementSibling;
}

// A cell sorts by the number that it starts with, as in "0.85 [0.8, 0.9]" or "2.5M", else as text.
function sortKey(cell) {
  const text = textOf(cell);
  const number = /^([+-]?\d[\d,]*\.?\d*(?:e[+-]?\d+)?)([kMB]?)(?:\s|$)/.exec(text);
  if (number) return parseFloat(number[1].replaceAll(",", "")) * (SCALES[number[2]] ?? 1);
  return text === "" || text === "–" ? null : text;
}

function sortBy(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = table.tBodies[0];
  const rows = [...body.rows].map((row) => [sortKey(row.cells[heading.cellIndex]), row]);
  rows.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null);
    if (typeof a === "number" && typeof b === "number") return sign * (a - b);
    return sign * String(a).localeCompare(String(b), undefined, { numeric: true });
  });
  body.append(...rows.map(([, row]) => row));
}

function addFilter(table) {
  const input = made("input", { type: "search", placeholder: "Filter the rows", ariaLabel: "Filter the rows" });
  const rows = table.tBodies[0].rows;
  const count = made("output", { value: `${rows.length} rows` });
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map(textOf).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    count.value = `${[...rows].filter((row) => !row.hidden).length} of ${rows.length} rows`;
  });
  toolsOf(table).append(input, count);
}

for (const table of document.querySelectorAll("table.sortable")) {
  for (const heading of table.tHead.rows[0].cells) {
    const button = made("button", { title: "Sort by this column" });
    button.append(...heading.childNodes);
    button.addEventListener("click", () => sortBy(table, heading));
    heading.append(button);
  }
  if (table.tBodies[0].rows.length >= FEWEST_ROWS_TO_FILTER) addFilter(table);
}
