// Creates all DOM elements. Strings always become text nodes and are never parsed as HTML.

/** Creates an HTML element. `onx` adds a listener, `style` maps CSS properties, and an attribute or child that is false or null is omitted. */
export const h = (tag, attributes, ...children) => initElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  initElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces an element's children. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

/** Calls setChildren, then focuses the control whose data-key is `key` (default: that of the focused control). */
export function setChildrenKeepingFocus(element, children, key = element.contains(document.activeElement) && document.activeElement.dataset.key) {
  setChildren(element, children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

function initElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (name === "style") {
      for (const property in value) element.style.setProperty(property, value[property]);
    } else {
      element.setAttribute(name, value);
    }
  }
  return setChildren(element, children);
}
