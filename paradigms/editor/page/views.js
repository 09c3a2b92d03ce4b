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

export function showPairs({ count, crossed, surface, pairs, warnings }) {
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
  $("warnings").replaceChildren(...warnings.map((text) => element("li", {}, text)));
  $("pairs").replaceChildren(...pairs.map((pair) => element("li", {}, ...pair.map(sentence))));
}

export function showNote(text) {
  $("summary").textContent = text;
  $("warnings").replaceChildren();
  $("pairs").replaceChildren();
}

// The last good result stays, dimmed, so that a half-typed line does not empty the page.
export function showError(message) {
  $("error").textContent = message;
  $("result").classList.toggle("stale", Boolean(message));
}

function matches(text, features, term) {
  const [name, value] = term.split("=");
  if (value !== undefined) return (features[name] ?? []).some?.((own) => own.startsWith(value));
  return [text, ...Object.entries(features).flat(2)].some((own) => own.includes(term));
}

// Words that have the same features, apart from their lemma, share a row.
export function showLexicon({ words, phrases }) {
  const terms = $("filter").value.replace(/\s*=\s*/g, "=").split(/\s+/).filter(Boolean);
  const rows = new Map();
  for (const [text, features] of words) {
    if (!terms.every((term) => matches(text, features, term))) continue;
    const shared = Object.entries(features).filter(([name]) => name !== "lemma");
    const label = shared.map(([name, values]) => `${name}=${values.join("/")}`).join("  ");
    if (!rows.has(label)) rows.set(label, new Set());
    rows.get(label).add(text);
  }
  for (const [name, forms] of Object.entries(phrases)) {
    if (terms.every((term) => matches("", { phrase: [name] }, term))) {
      rows.set(`phrase=${name}`, forms.map((order) => `[${order.join(" ")}]`));
    }
  }
  const drawn = [...rows].map(([label, texts]) =>
    element("div", {}, element("code", {}, label), [...texts].join(" · ")),
  );
  const none = words.length ? "Nothing matches." : "No words yet: list them in lexicon.toml.";
  $("lexicon").replaceChildren(...(drawn.length ? drawn : [element("p", {}, none)]));
}
