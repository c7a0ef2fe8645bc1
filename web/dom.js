// Builds elements, and brings those on the page in line with new ones. Text only ever becomes text
// nodes and attribute values, so nothing that a user wrote can become markup.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "line", "circle", "text", "title"]);
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown"];

/**
 * @param {string} selector a tag, and perhaps classes: "div.card.wide"
 * @param {Record<string, unknown> | null} [attributes] false and null ones are left out
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (HANDLERS.includes(name)) Reflect.set(element, name, value);
    else if (value !== false && value !== null && value !== undefined)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return /** @type {HTMLElement} */ (element);
}

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element
    ? `${node.nodeName} ${node.getAttribute("name")} ${node.getAttribute("data-key")}`
    : node.nodeName;
}

/** @param {Element} old @param {Element} next */
function patchElement(old, next) {
  if (old instanceof HTMLFormElement) return; // it keeps its own state
  const choice = next instanceof HTMLSelectElement && next.onchange ? next.value : null;
  for (const name of old.getAttributeNames())
    if (!next.hasAttribute(name) && name !== "open" && name !== "style") old.removeAttribute(name);
  for (const { name, value } of next.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(next, name));
  if (old instanceof HTMLInputElement && old.onchange) old.checked = next.hasAttribute("checked");
  patch(old, [...next.childNodes]);
  if (old instanceof HTMLSelectElement && choice !== null && old.value !== choice)
    old.value = choice;
}

/**
 * Keeps the elements that are still there, and with them focus, selection, scrolling and what has
 * been typed. An element with another name or data-key is a new one.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  const wanted = nodesOf(children);
  const names = wanted.map(identity);
  wanted.forEach((next, i) => {
    let old = parent.childNodes[i];
    while (old && identity(old) !== names[i] && !names.includes(identity(old), i)) {
      old.remove();
      old = parent.childNodes[i];
    }
    if (!old || identity(old) !== names[i]) parent.insertBefore(next, old ?? null);
    else if (old instanceof Element && next instanceof Element) patchElement(old, next);
    else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Event} event */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}

/** Has the shell draw the page again. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

/** The same, once it has loaded again. */
export function reload() {
  dispatchEvent(new Event("reload"));
}
