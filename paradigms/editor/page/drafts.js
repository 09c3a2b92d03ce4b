// The open files, each with its own history of edits. The browser keeps those that are unsaved.

const MOST_STEPS = 200;
const SAME_STEP = 700; // Milliseconds within which keystrokes are undone together.

// By name: { name, text, saved, version, past, future }. A file not on disk has no version.
export const drafts = new Map();
export const isUnsaved = (draft) => draft !== undefined && draft.text !== draft.saved;
export let storageWorks = true;
let prefix = "";

function stored(action) {
  try {
    action();
  } catch {
    storageWorks = false;
  }
}

export function add(name, text, version, saved = text) {
  const past = drafts.has(name) ? [...drafts.get(name).past] : [];
  if (drafts.has(name) && drafts.get(name).text !== text) past.push(drafts.get(name).text);
  drafts.set(name, { name, text, saved, version, past, future: [] });
  return drafts.get(name);
}

export function restore(folder) {
  prefix = `pairprobe\n${folder}\n`;
  stored(() => {
    for (const key of Object.keys(localStorage).filter((own) => own.startsWith(prefix))) {
      const { text, saved, version } = JSON.parse(localStorage.getItem(key));
      add(key.slice(prefix.length), text, version, saved);
    }
  });
}

export function remember(draft) {
  const { name, text, saved, version } = draft;
  stored(() => {
    if (isUnsaved(draft)) localStorage.setItem(prefix + name, JSON.stringify({ text, saved, version }));
    else localStorage.removeItem(prefix + name);
  });
}

export function forget(name) {
  drafts.delete(name);
  stored(() => localStorage.removeItem(prefix + name));
}

export function move(draft, name) {
  forget(draft.name);
  drafts.set(name, Object.assign(draft, { name }));
  remember(draft);
}

export function edit(draft, text, { typed }) {
  const goesOn = typed && Date.now() - (draft.typedAt ?? 0) < SAME_STEP;
  if (!goesOn) draft.past = [...draft.past.slice(-MOST_STEPS), draft.text];
  Object.assign(draft, { text, future: [], typedAt: typed ? Date.now() : 0 });
  remember(draft);
}

// A browser has one history for the whole page, which would bring back another file's text.
export function travel(draft, { back }) {
  const [from, to] = back ? [draft.past, draft.future] : [draft.future, draft.past];
  if (!from.length) return;
  to.push(draft.text);
  Object.assign(draft, { text: from.pop(), typedAt: 0 });
  remember(draft);
}
