// What is on show lives in the address, so that any view can be linked to.

const listeners = [];
let current = read();
let writing = null;

function read() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function address(place) {
  const kept = Object.entries(place).filter(([, value]) => value != null && value !== "");
  return `#${new URLSearchParams(kept)}`;
}

function tell() {
  for (const listener of listeners) listener();
}

export function state() {
  return current;
}

export function onState(listener) {
  listeners.push(listener);
}

export function link(changes, { fresh = false } = {}) {
  return address({ ...(fresh ? {} : current), ...changes });
}

// `replace` is for small steps, such as scrubbing, that Back should not retrace.
export function go(changes, { replace = false, fresh = false } = {}) {
  const next = link(changes, { fresh });
  if (next === address(current)) return;
  clearTimeout(writing);
  if (replace) {
    // Browsers refuse to rewrite the address many times a second.
    writing = setTimeout(() => history.replaceState(null, "", next), 120);
  } else {
    history.replaceState(null, "", address(current));
    history.pushState(null, "", next);
  }
  current = Object.fromEntries(new URLSearchParams(next.slice(1)));
  tell();
}

// Attributes for a link that keeps the rest of the state as it is when the link is followed.
export function goes(changes, options) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    go(changes, options);
  };
  return { href: link(changes, options), onclick };
}

addEventListener("hashchange", () => {
  clearTimeout(writing);
  current = read();
  tell();
});
