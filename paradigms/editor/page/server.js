// Ask the editor's server, and read the page's address, which is #SECRET/FILE.

const parts = () => location.hash.slice(1).split("/");

export function linkedName() {
  try {
    return decodeURIComponent(parts()[1] ?? "");
  } catch {
    return "";
  }
}

export const linkTo = (name) => `#${parts()[0]}/${encodeURIComponent(name)}`;

// A refusal is thrown with the `file` and `line` that it is about, and whether it is a `conflict`.
export async function ask(action, body = {}) {
  const response = await fetch(action, {
    method: "POST",
    headers: { "X-Token": parts()[0], "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("The editor does not answer. Start it again: this browser keeps your drafts.");
  });
  const answer = await response.json();
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.error), answer, { conflict: response.status === 409 });
}
