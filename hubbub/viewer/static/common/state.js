// What is on show lives in the address, so that any view can be linked to.

const PLACES_KEPT = 30;

// For each entry of the history that has been left, a function that brings its place back.
const places = new Map();
let listener = null;
let placeNow = () => null;
let current = read();
let entry = null;
let writing = null;

function read() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function address(place) {
  const kept = Object.entries(place).filter(([, value]) => value != null && value !== "");
  return `#${new URLSearchParams(kept)}`;
}

function write(method) {
  try {
    history[method]({ entry }, "", address(current));
  } catch {
    // A notebook's frame may not change its address, and works without.
  }
}

function leaveFor(next = Math.random()) {
  places.delete(entry);
  places.set(entry, placeNow());
  if (places.size > PLACES_KEPT) places.delete(places.keys().next().value);
  entry = next;
}

export function state() {
  return current;
}

// `changed` is told whether the step `opens` details, and of a `place` to go back to.
// `keep` gives the place that is being left.
export function followState(changed, keep) {
  [listener, placeNow] = [changed, keep];
  entry = history.state?.entry ?? Math.random();
  history.scrollRestoration = "manual";
  addEventListener("popstate", (event) => {
    clearTimeout(writing);
    leaveFor(event.state?.entry);
    current = read();
    write("replaceState");
    listener({ place: places.get(entry) });
  });
}

export function forgetPlaces() {
  places.clear();
}

export function link(changes, { fresh = false } = {}) {
  return address({ ...(fresh ? {} : current), ...changes });
}

// `replace` is for small steps, such as scrubbing, that Back should not retrace.
export function go(changes, { replace = false, fresh = false } = {}) {
  const next = link(changes, { fresh });
  const opens = Boolean(changes.agent || changes.document);
  if (next === address(current)) return void (opens && listener({ opens }));
  clearTimeout(writing);
  if (!replace) {
    write("replaceState");
    leaveFor();
  }
  current = Object.fromEntries(new URLSearchParams(next.slice(1)));
  // Browsers refuse to rewrite the address many times a second.
  if (replace) writing = setTimeout(() => write("replaceState"), 120);
  else write("pushState");
  listener({ opens });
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
