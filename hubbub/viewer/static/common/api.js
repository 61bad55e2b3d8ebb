// Answers come from the server or, in a single file, from what was saved with it.

import { parse } from "./json.js";
import { lookUp, saved } from "./saved.js";

// A refusal is thrown as an error with the server's `code`.
export async function get(route, options = {}) {
  const given = Object.entries(options).filter(([, value]) => value != null && value !== "");
  if (saved) return lookUp(route, Object.fromEntries(given));
  const response = await fetch(`api/${route}?${new URLSearchParams(given)}`).catch(() => {
    throw new Error("The viewer's server is not answering. Start it again with hubbub view.");
  });
  const answer = parse(await response.text());
  if (response.ok) return answer;
  const { code, message, fix } = answer.error;
  throw Object.assign(new Error(`${message} ${fix}`), { code });
}

// A `get` for what the reader scrubs through: one request is out at a time, and of those made
// meanwhile only the last is sent. The others never settle.
export function lane() {
  let turn = Promise.resolve();
  let last = 0;
  return (route, options) => {
    const mine = ++last;
    return new Promise((resolve, reject) => {
      turn = turn.then(() => mine === last && get(route, options).then(resolve, reject));
    });
  };
}
