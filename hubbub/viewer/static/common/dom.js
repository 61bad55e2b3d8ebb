// Builds nodes. A string only ever becomes a text node or an attribute, never markup.

function build(node, classes, children) {
  if (classes.length) node.setAttribute("class", classes.join(" "));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value == null || (value === false && !name.startsWith("aria-"))) continue;
      if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
      else if (name === "class") node.classList.add(value);
      else if (name !== "style") node.setAttribute(name, value);
      else for (const [key, item] of Object.entries(value)) node.style.setProperty(key, item);
    }
  }
  return fill(node, children);
}

// h("div.card", { title: "optional attributes" }, "children", ["or lists of them"])
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((it) => it != null && it !== false));
  return node;
}

export function icon(path) {
  return svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: path }));
}

export function percent(fraction) {
  return `${(100 * fraction).toFixed(3)}%`;
}

// Gives a function that fills `node` when an answer comes. It drops an answer that a later one
// has overtaken, and leaves the node, with its focus and scrolling, alone if nothing changed.
export function loader(node, failed = (error) => h("p.empty", error.message)) {
  let asked = 0;
  let shown = 0;
  let last = null;
  return async (answer, draw, variant = "") => {
    const mine = ++asked;
    node.setAttribute("aria-busy", true);
    const [data, error] = await Promise.resolve(answer).then(
      (found) => [found, null],
      (fault) => [null, fault],
    );
    if (mine < shown) return;
    shown = mine;
    node.setAttribute("aria-busy", mine < asked);
    const key = JSON.stringify([variant, data, error?.message], (_, v) =>
      typeof v === "bigint" ? `${v}` : v,
    );
    if (key === last) return;
    last = key;
    const focused = node.contains(document.activeElement) && document.activeElement.dataset.key;
    fill(node, error ? failed(error) : draw(data));
    if (focused) {
      [...node.querySelectorAll("[data-key]")].find((it) => it.dataset.key === focused)?.focus();
    }
  };
}
