// Open, save, rename and delete files, and settle what happens when the disk has changed.

import { add, drafts, edit, forget, isUnsaved, move, remember, restore, storageWorks, travel } from "./drafts.js";
import { LEXICON, refresh } from "./preview.js";
import { ask, linkedName, linkTo } from "./server.js";
import { goToLine, showNumbers, showText } from "./textbox.js";
import { $, choose, element, located } from "./views.js";

const NEW_LEXICON = 'format = 1\n\n[[group]]\nclass = "person"\nwords = ["哥哥", "姐姐"]\n';
const PAUSE = 200; // Milliseconds without a keystroke before the pairs are drawn again.

let listing = { names: [], versions: {} };
let [current, timer] = [null, null];

function say(message, fault = null) {
  $("status").replaceChildren(...located(message, fault ?? {}));
  $("status").classList.toggle("fault", Boolean(fault));
}

// Actions wait for each other, so that a quick second click never acts on a file half opened.
let queue = Promise.resolve();
const inTurn = (action) => (event) => {
  queue = queue.then(() => action(event)).catch((error) => say(error.message, error));
};

const onDisk = (name) => (listing.names.includes(name) ? listing.versions[name] : null);
const isTaken = (name) => drafts.has(name) || listing.names.includes(name);

function freeName(stem) {
  let number = 1;
  while (isTaken(`${stem}_${number}.toml`)) number += 1;
  return `${stem}_${number}.toml`;
}

function typedName() {
  const name = $("name").value.trim();
  return name.endsWith(".toml") ? name : `${name}.toml`;
}

function showFiles() {
  const others = [...new Set([...listing.names, ...drafts.keys()])].filter((n) => n !== LEXICON);
  const items = [LEXICON, ...others.sort()].map((name) => {
    const className = isUnsaved(drafts.get(name)) ? "unsaved" : "";
    const onclick = inTurn(() => open(name));
    const button = element("button", { className, onclick }, name.replace(/\.toml$/, ""));
    button.setAttribute("aria-current", name === current?.name);
    return element("li", {}, button);
  });
  $("files").replaceChildren(...items);
  $("reload").disabled = !listing.names.includes(current?.name);
  $("save-all").disabled = ![...drafts.values()].some(isUnsaved);
  for (const id of ["save", "copy", "download", "text"]) $(id).disabled = Boolean(current?.unreadable);
}

function show(draft, message) {
  const another = draft.name !== current?.name;
  current = draft;
  if (linkedName() !== draft.name) {
    history[linkedName() && isTaken(linkedName()) ? "pushState" : "replaceState"](null, "", linkTo(draft.name));
  }
  $("name").value = draft.name;
  showText(draft.text);
  if (another) $("text").scrollTop = 0;
  showNumbers(null);
  say(message ?? (draft.version ? "" : "Not saved yet."));
  showFiles();
  refresh(draft);
}

// Take a file from the disk. One that is not text can still be renamed or deleted.
async function load(name) {
  try {
    const { text, version, warnings } = await ask("open", { name });
    remember(add(name, text, version));
    return [drafts.get(name), warnings.join(" ")];
  } catch (error) {
    if (!error.error || isUnsaved(drafts.get(name))) throw error;
    return [Object.assign(add(name, "", onDisk(name)), { unreadable: error.message })];
  }
}

async function open(name) {
  listing = await ask("list");
  const draft = drafts.get(name);
  if (onDisk(name) && !isUnsaved(draft) && draft?.version !== onDisk(name)) return show(...(await load(name)));
  if (!draft) return show(add(name, name === LEXICON ? NEW_LEXICON : listing.new, null));
  show(draft, isUnsaved(draft) && draft.version ? "This has unsaved changes." : undefined);
  if (draft.version !== onDisk(name)) await settle(draft);
}

function openAny() {
  const names = [...listing.names, ...drafts.keys()];
  return open(names.find((name) => name !== LEXICON) ?? freeName("template"));
}

// The file on disk is no longer the one that the draft started from. Nothing is done unasked.
async function settle(draft) {
  listing = await ask("list");
  const { name } = draft;
  const version = onDisk(name);
  if (draft !== current) show(draft);
  const what = version ? `${name} has changed on disk` : `${name} has been deleted on disk`;
  const choices = version
    ? { theirs: "Take the version on disk", ours: "Replace it with mine", copy: "Keep both" }
    : { ours: "Save it again", drop: "Discard mine" };
  const note = version ? " If you replace it, a copy is kept in the folder .deleted." : "";
  const choice = await choose(`${what} since you opened it.${note}`, choices);
  if (choice === "ours") await commit([{ draft, name, version, displacing: true }]);
  else if (choice === "theirs") show(...(await load(name)));
  else if (choice === "drop") await close(draft);
  else if (choice === "copy") {
    const { text } = draft;
    await load(name);
    duplicate(name, text);
  } else say(`${what}.`, {});
}

async function close(draft) {
  forget(draft.name);
  listing = await ask("list");
  await openAny();
}

function duplicate(name, text) {
  const copy = add(freeName(name.replace(/\.toml$/, "_copy")), text, null, "");
  remember(copy);
  show(copy, "This is a copy, and is not saved yet.");
}

function requireFree(name) {
  if (name !== current.name && isUnsaved(drafts.get(name))) {
    throw new Error(`${name} is open with unsaved changes: choose another name.`);
  }
}

// Each entry is a `draft`, with the `name` to save it under and the `version` that it replaces.
async function commit(entries) {
  const files = entries.map(({ draft, ...rest }) => {
    return { text: draft.text, former: rest.version ? draft.name : null, ...rest };
  });
  try {
    const { versions } = await ask("commit", { files });
    entries.forEach(({ draft, name }, n) => {
      move(Object.assign(draft, { saved: files[n].text, version: versions[n] }), name);
    });
  } catch (error) {
    const clash = error.conflict && entries.find(({ draft }) => draft.name === error.file);
    if (clash) return settle(clash.draft);
    const others = [...drafts.values()].filter((own) => isUnsaved(own) && !entries.some(({ draft }) => draft === own));
    const together = others.some(({ name }) => name === LEXICON) || (others.length && current.name === LEXICON);
    error.message = `Not saved. ${error.message}${together ? " If your other changes mend this, use Save all." : ""}`;
    throw error;
  }
  listing = await ask("list");
  const [selection, renamed] = [$("text").selectionStart, files.find(({ former, name }) => former && former !== name)];
  const names = files.map(({ name }) => name).join(", ");
  show(current, renamed ? `Saved ${names}, which was ${renamed.former}.` : `Saved ${names}.`);
  $("text").setSelectionRange(selection, selection);
}

function save() {
  requireFree(typedName());
  return commit([{ draft: current, name: typedName(), version: current.version }]);
}

function saveAll() {
  const unsaved = [...drafts.values()].filter(isUnsaved);
  return commit(unsaved.map((draft) => ({ draft, name: draft.name, version: draft.version })));
}

// An action on the file itself, which first needs a choice if the disk has changed.
async function act(action, body) {
  try {
    return await ask(action, { ...body, version: current.version });
  } catch (error) {
    if (!error.conflict) throw error;
    await (isUnsaved(current) ? settle(current) : open(current.name));
    return null;
  }
}

async function rename() {
  const [former, name] = [current.name, typedName()];
  if (name === former) {
    $("name").select();
    return say("Type the new name, and press Enter.");
  }
  requireFree(name);
  if (!current.version && listing.names.includes(name)) throw new Error(`${name} exists already: choose another name.`);
  if (current.version && !(await act("rename", { former, name }))) return;
  move(current, name);
  listing = await ask("list");
  show(current, `Renamed ${former} to ${name}.`);
}

async function remove() {
  const { name, version } = current;
  const lost = isUnsaved(current) ? " Its unsaved changes will be lost." : "";
  if (!(await choose(`Delete ${name}?${lost}`, { yes: "Delete it" }))) return;
  const answer = version ? await act("delete", { name }) : {};
  if (!answer) return;
  await close(current);
  say(answer.kept ? `Deleted ${name}. A copy is kept as ${answer.kept}.` : `Discarded ${name}.`);
}

async function reload() {
  const question = `Discard your changes to ${current.name}?`;
  if (!isUnsaved(current) || (await choose(question, { yes: "Discard them" }))) show(...(await load(current.name)));
}

function download() {
  const href = URL.createObjectURL(new Blob([current.text], { type: "application/toml" }));
  element("a", { href, download: current.name }).click();
}

function changed() {
  say("");
  showFiles();
  showNumbers();
  clearTimeout(timer);
  timer = setTimeout(refresh, PAUSE);
}

function undo(event, back) {
  event.preventDefault();
  travel(current, { back });
  showText(current.text);
  changed();
}

$("text").oninput = (event) => {
  const typed = event.isComposing || Math.abs($("text").value.length - current.text.length) <= 2;
  edit(current, $("text").value, { typed });
  changed();
};
$("text").onbeforeinput = (event) => {
  if (event.inputType.startsWith("history")) undo(event, event.inputType === "historyUndo");
};
$("text").onkeydown = (event) => {
  const key = event.ctrlKey || event.metaKey ? event.key.toLowerCase() : "";
  if (key === "z" || key === "y") undo(event, key === "z" && !event.shiftKey);
};
$("name").onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) inTurn(rename)();
};
const BUTTONS = { save, "save-all": saveAll, rename, delete: remove, reload, download };
BUTTONS.new = () => open(freeName("template"));
BUTTONS.copy = () => duplicate(current.name, current.text);
for (const [id, action] of Object.entries(BUTTONS)) $(id).onclick = inTurn(action);

addEventListener("keydown", (event) => {
  if (event.key === "s" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    inTurn(save)();
  }
});
addEventListener("locate", inTurn(async ({ detail: { file, line } }) => {
  if (file !== current.name) await open(file);
  if (line) goToLine(line);
}));
addEventListener("focus", inTurn(async () => {
  listing = await ask("list");
  if (current && current.version !== onDisk(current.name)) await open(current.name);
  else showFiles();
}));
addEventListener("beforeunload", (event) => {
  if (!storageWorks && [...drafts.values()].some(isUnsaved)) event.preventDefault();
});

async function follow() {
  listing = await ask("list");
  if (!current) restore(listing.folder);
  $("folder").textContent = listing.folder;
  const linked = linkedName();
  const name = [linked, `${linked}.toml`].find((own) => isTaken(own) || own === LEXICON);
  if (name) return open(name);
  if (!current) await openAny();
  if (linked) say(`This folder has no ${linked}.`, {});
}

addEventListener("hashchange", inTurn(follow));
inTurn(follow)();
