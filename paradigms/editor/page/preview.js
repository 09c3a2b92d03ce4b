// Show the pairs of the open template, and the lexicon, as they are typed.

import { drafts, isUnsaved } from "./drafts.js";
import { showLexicon } from "./lexicon.js";
import { ask } from "./server.js";
import { showNumbers } from "./textbox.js";
import { $, showError, showNote, showPairs, showWarnings } from "./views.js";

export const LEXICON = "lexicon.toml";
const STEP = 20; // The pairs that are shown at first.

let lexicon = { words: [], phrases: {} };
let [current, seed, shown] = [null, 0, STEP];
// One request at a time, and an answer is shown only if nothing has changed since it was asked.
let [asked, busy] = [0, false];

export async function refresh(draft = current) {
  if (draft !== current) {
    [current, shown] = [draft, STEP];
    showNote("");
    showError(null);
  }
  asked += 1;
  if (busy) return;
  busy = true;
  const turn = asked;
  const { name, text, unreadable } = current;
  const inLexicon = name === LEXICON;
  const unsaved = isUnsaved(drafts.get(LEXICON));
  const words = { lexicon: (inLexicon && !unreadable) || unsaved ? drafts.get(LEXICON).text : null };
  try {
    lexicon = await ask("lexicon", words);
    showLexicon(lexicon);
    showWarnings($("lexicon-warnings"), lexicon);
    if (unreadable) throw new Error(unreadable);
    const request = { ...words, name, text, seed, shown, search: $("search").value };
    const answer = inLexicon ? null : await ask("preview", request);
    if (turn === asked) {
      if (answer) showPairs(answer, request.search);
      else showNote(`${lexicon.words.length} words. Open a template to see its pairs.`);
      showError(null);
      showNumbers(null);
    }
  } catch (error) {
    if (turn === asked) {
      showError(error);
      showNumbers(error.file === name ? error.line : null);
    }
  }
  $("unsaved-lexicon").hidden = inLexicon || !unsaved;
  busy = false;
  if (turn !== asked) refresh();
}

$("filter").oninput = () => showLexicon(lexicon);
$("search").oninput = () => {
  shown = STEP;
  refresh();
};
$("more").onclick = () => {
  shown = Number.MAX_SAFE_INTEGER;
  refresh();
};
$("shuffle").onclick = () => {
  seed += 1;
  refresh();
};
