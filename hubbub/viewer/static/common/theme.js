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

export function restoreTheme() {
  const kept = storage()?.getItem(KEY);
  if (kept) root.dataset.theme = kept;
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  storage()?.setItem(KEY, root.dataset.theme);
}
