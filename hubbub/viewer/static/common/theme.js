// Light or dark: the system's choice, until the reader makes another.

const KEY = "hubbub-theme";
const root = document.documentElement;

function storage() {
  try {
    return localStorage;
  } catch {
    return null; // A mail client's preview may forbid it.
  }
}

const dark = matchMedia("(prefers-color-scheme: dark)");

function tell() {
  for (const it of document.querySelectorAll("[data-themed]")) it.dispatchEvent(new Event("theme"));
}

dark.addEventListener("change", tell);

// For what is painted, and so does not follow the style sheet.
export function onTheme(node, repaint) {
  node.dataset.themed = "";
  node.addEventListener("theme", repaint);
}

export function restoreTheme() {
  const kept = storage()?.getItem(KEY);
  if (kept) root.dataset.theme = kept;
}

export function toggleTheme() {
  const system = dark.matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  storage()?.setItem(KEY, root.dataset.theme);
  tell();
}
