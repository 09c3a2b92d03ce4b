// List the lexicon's words, and filter them.

import { $, element } from "./views.js";

// Read "class=person gender=male,female 哥" as conditions, each a feature with its alternatives.
// A bare term stands for the feature whose value it is, or else for a part of the word.
function conditions(entries) {
  const typed = $("filter").value.normalize("NFKC").replace(/\s*([=,、/])\s*/g, "$1");
  const every = entries.flatMap(({ features }) => [...features]);
  const found = new Map();
  for (const term of typed.split(/\s+/).filter(Boolean)) {
    let [name, values] = term.split("=");
    if (values === undefined) {
      const owner = every.find(([key, own]) => key !== "word" && key !== "lemma" && own.includes(term));
      [name, values] = every.some(([key]) => key === term) ? [term, ""] : [owner?.[0] ?? "", term];
    }
    const known = new Set(every.filter(([key]) => key === name).flatMap(([, own]) => own));
    const tests = values.split(/[,、/]/).filter((value, n) => value || !n).map((value) => {
      if (!name) return (own) => own.includes(value);
      return (own) => (known.has(value) ? own === value : own.startsWith(value)); // Still being typed.
    });
    found.set(name || "word", [...(found.get(name || "word") ?? []), ...tests]);
  }
  return [...found];
}

// Words that have the same features, apart from their lemma, share a row.
export function showLexicon({ words, phrases }) {
  const entries = words.map(([text, own]) => {
    const shared = Object.entries(own).filter(([name]) => name !== "lemma");
    const label = shared.map(([name, values]) => `${name}=${values.join("/")}`).join("  ");
    const builtIn = [["word", [text]], ["length", [`${[...text].length}`]]];
    return { label, texts: [text], features: new Map([...Object.entries(own), ...builtIn]) };
  });
  for (const [name, forms] of Object.entries(phrases)) {
    const texts = forms.map((order) => `[${order.join(" ")}]`);
    entries.push({ label: `phrase=${name}`, texts, features: new Map([["phrase", [name]]]) });
  }
  const wanted = conditions(entries);
  const kept = entries.filter(({ features }) =>
    wanted.every(([name, tests]) => features.get(name)?.some((own) => tests.some((test) => test(own)))),
  );
  const rows = new Map();
  for (const { label, texts } of kept) rows.set(label, new Set([...(rows.get(label) ?? []), ...texts]));
  const drawn = [...rows].map(([label, texts]) =>
    element("div", {}, element("code", {}, label), [...texts].join(" · ")),
  );
  const none = words.length ? "Nothing matches." : "No words yet: list them in lexicon.toml.";
  $("lexicon").replaceChildren(...(drawn.length ? drawn : [element("p", {}, none)]));
  $("matching").textContent = wanted.length ? `${kept.length} of ${entries.length}` : "";
}
