// Saves each figure and table from the page, and copies the paragraph on methods.

const PNG_SCALE = 300 / 96;
const FORMULA = /^(?=\s*[=+\-@＝＋－＠]|[\t\r])(?![+-]?\d[\d.,\s[\]-]*$)/; // A spreadsheet would run it.

function download(thing, blob, suffix) {
  const above = [...document.querySelectorAll("h2, h3")].findLast(
    (heading) => heading.compareDocumentPosition(thing) & Node.DOCUMENT_POSITION_FOLLOWING,
  );
  const name = (above?.firstChild.textContent ?? "pairprobe").trim().replace(/[^\p{L}\p{N}_]+/gu, "-");
  made("a", { href: URL.createObjectURL(blob), download: `${[...name].slice(0, 60).join("")}.${suffix}` }).click();
}

function offer(thing, label, action) {
  toolsOf(thing).append(made("button", { textContent: label, onclick: action }));
}

function saveTable(table, rows) {
  const cell = (text) => `"${text.replace(FORMULA, "'").replaceAll('"', '""')}"`;
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  download(table, new Blob(["\ufeff", ...lines], { type: "text/csv" }), "csv");
}

function cellsOfMap(map) {
  const [top, ...rows] = [...map.rows].map((row) => [...row.cells]);
  const cells = rows.flatMap(([name, ...own]) =>
    own.map((cell, n) => {
      const [low = "", high = ""] = cell.lastChild.textContent.split(", ");
      return [textOf(name), textOf(top[n + 1]), cell.firstChild.data ?? "", low, high];
    }),
  );
  return [["row", "layer", "effect", "low", "high"], ...cells];
}

function drawingOfMap(map) {
  const part = (tag, attributes, text = "") => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return element;
  };
  const left = 16 + 13 * Math.max(...[...map.rows].map((row) => textOf(row.cells[0]).length));
  const [across, down, caption] = [62, 32, textOf(map.caption)];
  const width = Math.max(left + across * (map.rows[0].cells.length - 1), 6.5 * caption.length);
  const svg = part("svg", { width, height: down * (map.rows.length + 1), "font-family": "sans-serif", "font-size": 12 });
  svg.append(part("rect", { width: "100%", height: "100%", fill: "#fff" }), part("text", { x: 4, y: 18 }, caption));
  for (const cell of map.querySelectorAll("th, td")) {
    const [x, y] = [left + across * (cell.cellIndex - 1), down * (cell.parentNode.rowIndex + 1)];
    const middle = { x: x + across / 2, "text-anchor": "middle", fill: cell.style.color || "#000" };
    if (cell.tagName === "TH") {
      const place = cell.cellIndex ? middle : { x: left - 6, "text-anchor": "end" };
      svg.append(part("text", { ...place, y: y + 20 }, textOf(cell)));
      continue;
    }
    const frame = { fixed: { stroke: "#777", "stroke-dasharray": 2 }, exact: { stroke: "#000" } }[cell.classList[0]];
    const fill = cell.style.backgroundColor || "#e4e4e4";
    svg.append(
      part("rect", { x: x + 1, y: y + 1, width: across - 2, height: down - 2, fill, ...frame }),
      part("text", { ...middle, y: y + 15 }, cell.firstChild.data),
      part("text", { ...middle, y: y + 26, "font-size": 9 }, cell.lastChild.textContent),
    );
  }
  if (map.querySelector(".fixed")) {
    svg.setAttribute("height", down * (map.rows.length + 1) + 20);
    svg.append(part("text", { x: 4, y: down * (map.rows.length + 1) + 14, "font-size": 10 }, "Dotted cells would look the same in any model."));
  }
  return new XMLSerializer().serializeToString(svg);
}

function offerFigure(thing, drawing) {
  offer(thing, "Save as SVG", () => download(thing, new Blob([drawing()], { type: "image/svg+xml" }), "svg"));
  offer(thing, "Save as PNG", async () => {
    const image = made("img", { src: `data:image/svg+xml,${encodeURIComponent(drawing())}` });
    await image.decode();
    const scale = Math.min(PNG_SCALE, 16000 / Math.max(image.width, image.height));
    const canvas = made("canvas", { width: image.width * scale, height: image.height * scale });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    canvas.toBlob((blob) => download(thing, blob, "png"));
  });
}

for (const image of document.images) {
  const bytes = () => Uint8Array.from(atob(image.src.split(",")[1]), (char) => char.charCodeAt(0));
  offerFigure(image, () => new TextDecoder().decode(bytes()));
}
for (const table of document.querySelectorAll("table")) {
  const shown = () => [...table.rows].filter((row) => !row.hidden).map((row) => [...row.cells].map(textOf));
  const isMap = table.matches(".map");
  offer(table, "Save as CSV", () => saveTable(table, isMap ? cellsOfMap(table) : shown()));
  if (isMap) offerFigure(table, () => drawingOfMap(table));
}
for (const paragraph of document.querySelectorAll("#methods-text")) {
  offer(paragraph, "Copy, with the references", async ({ target }) => {
    await navigator.clipboard.writeText([paragraph, ...document.querySelectorAll("#references li")].map(textOf).join("\n\n"));
    target.textContent = "Copied";
  });
}
