// Draw what the server answers. A user's text is only ever set as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const percent = (share) => `${Math.round(100 * share)}%`;

function sentence(pieces) {
  const drawn = pieces.map((piece) => {
    const roles = ["cue", "target"].filter((role) => piece[role]);
    const className = ["piece", ...roles, piece.differs ? "differs" : ""].join(" ");
    const label = piece.region + roles.map((role) => ` (${role})`).join("");
    return element("span", { className }, element("span", {}, piece.text), element("small", {}, label));
  });
  return element("div", { className: "sentence" }, ...drawn);
}

export function showPairs(answer, search) {
  const { count, found, crossed, surface, pairs } = answer;
  const summary = [`${count} ${crossed ? "crossed " : ""}pair${count === 1 ? "" : "s"}. `];
  if (surface) {
    const [value, low, high] = surface.map(percent);
    summary.push(element("strong", {}, `Surface baseline ${value}`), ` [${low}, ${high}]: `);
    summary.push(
      surface[1] > 0.5
        ? "n-grams alone tell good from bad, so a probe here must beat them."
        : "n-grams alone do not beat chance.",
    );
  }
  $("summary").replaceChildren(...summary);
  showWarnings($("warnings"), answer);
  const matching = search.trim() ? `${found} of ${count} pairs match. ` : "";
  $("listed").textContent = matching + (pairs.length < found ? `The first ${pairs.length} are shown.` : "");
  $("more").hidden = pairs.length === found;
  $("pairs").replaceChildren(...pairs.map((pair) => element("li", {}, ...pair.map(sentence))));
}

export function showNote(text) {
  $("summary").textContent = text;
  for (const id of ["warnings", "pairs", "listed"]) $(id).replaceChildren();
  $("more").hidden = true;
}

// A message, with a button that leads to its line if that is known.
export function located(message, { file, line }) {
  if (!line) return [message];
  const onclick = () => dispatchEvent(new CustomEvent("locate", { detail: { file, line } }));
  return [message, " ", element("button", { className: "line", onclick }, `Line ${line}`)];
}

export function showWarnings(list, { warnings, places }) {
  list.replaceChildren(...warnings.map((text, n) => element("li", {}, ...located(text, places[n]))));
}

// The last good result stays, dimmed, so that a half-typed line does not empty the page.
export function showError(error) {
  $("error").replaceChildren(...(error ? located(error.message, error) : []));
  $("result").classList.toggle("stale", Boolean(error));
}

// Ask a question. Gives the key of the chosen one of `choices`, or "" if the user cancels.
export function choose(question, choices) {
  const labelled = Object.entries({ ...choices, "": "Cancel" });
  $("question").textContent = question;
  $("choices").replaceChildren(...labelled.map(([value, label]) => element("button", { value, autofocus: !value }, label)));
  $("dialog").returnValue = "";
  $("dialog").showModal();
  return new Promise((resolve) => ($("dialog").onclose = () => resolve($("dialog").returnValue)));
}
