// Creates and updates elements. Strings become text nodes, so database values are never parsed as markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export const getElement = id => document.getElementById(id);

// An omitted child becomes an empty text node, so that its siblings keep their indexes in patchChildren.
function createNodes(children) {
  return children.flat(Infinity).map(child =>
    child instanceof Node ? child : document.createTextNode(child || child === 0 ? child : ""));
}

// Omits an attribute whose value is false, null or undefined.
export function createElement(tag, attributes, ...children) {
  const isSvg = tag === "svg" || tag === "path";
  const element = isSvg ? document.createElementNS(SVG_NAMESPACE, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes))
    if ((value ?? false) !== false) element.setAttribute(name, value);
  for (const node of createNodes(children)) element.append(node);
  return element;
}

export const createSpan = (className, ...children) => createElement("span", {class: className}, children);
export const createBlock = (className, ...children) => createElement("div", {class: className}, children);
export const createBadge = (className, text) => createSpan(`badge ${className}`, text);
export const createNote = (className, message) => message && createElement("p", {class: className}, message);

// Without `fraction`, the bar is indeterminate.
export function createProgress(label, text, fraction) {
  return createBlock(null, text, createElement("progress", {value: fraction, "aria-label": label}));
}

export function createCard(id, title, headerItems, ...children) {
  const header = createBlock("row", createElement("h2", {}, title), headerItems);
  return createElement("section", {class: "card", id, tabindex: -1}, header, children);
}

// Uses aria-disabled, because a button with `disabled` loses the focus. A null `reason` enables the button.
export function setDisabledReason(button, reason) {
  button.ariaDisabled = reason ? "true" : null;
  button.title = reason ?? "";
}

// The items of `parameters` become data attributes, which actions.js passes to the action. `focusKey`
// identifies the button across updates.
export function createButton(label, parameters, disabledReason = null, focusKey = Object.values(parameters)) {
  const button = createElement("button", {type: "button", "data-focus-key": JSON.stringify(focusKey)}, label);
  Object.assign(button.dataset, parameters);
  setDisabledReason(button, disabledReason);
  return button;
}

// In a heading, # marks a column of numbers, and ? one that is hidden on narrow screens.
export function createTable(headings, rows) {
  const classNames = headings.map(heading =>
    `${heading.includes("#") ? "number" : ""} ${heading.includes("?") ? "minor" : ""}`);
  const createRow = (tag, values) =>
    createElement("tr", {}, values.map((value, i) => createElement(tag, {class: classNames[i]}, value)));
  const headingRow = createRow("th", headings.map(heading => heading.replace(/[#?]/g, "")));
  return createBlock("scroll", createElement("table", {}, headingRow, rows.map(row => createRow("td", row))));
}

function patchNode(oldNode, node) {
  if (oldNode.isEqualNode(node)) return;
  if (oldNode.nodeName !== node.nodeName || node instanceof Text) return oldNode.replaceWith(node);
  for (const name of oldNode.getAttributeNames())
    if (!node.hasAttribute(name)) oldNode.removeAttribute(name);
  for (const {name, value} of node.attributes) oldNode.setAttribute(name, value);
  patchChildren(oldNode, [...node.childNodes]);
}

function patchChildren(parent, nodes) {
  const oldNodes = [...parent.childNodes];
  nodes.forEach((node, i) => i < oldNodes.length ? patchNode(oldNodes[i], node) : parent.append(node));
  for (const oldNode of oldNodes.slice(nodes.length)) oldNode.remove();
}

// Updates only the nodes that differ, which preserves selections and scroll positions. The focus follows its
// button, or moves to the enclosing section if the button is gone.
export function renderInto(id, ...children) {
  const parent = getElement(id), focused = document.activeElement;
  const focusKey = parent.contains(focused) && focused.dataset.focusKey;
  const section = focusKey && focused.closest("[tabindex]");
  patchChildren(parent, createNodes(children));
  if (!focusKey || (focused.isConnected && focused.dataset.focusKey === focusKey)) return;
  const button = parent.querySelector(`[data-focus-key="${CSS.escape(focusKey)}"]`);
  (button ?? section)?.focus({preventScroll: true});
}

export function renderOptions(id, names) {
  const select = getElement(id), selectedName = select.value;
  renderInto(id, names.map(name => createElement("option", {value: name}, name)));
  if (select.value !== selectedName && names.includes(selectedName)) select.value = selectedName;
}

export const scrollToElement = id => getElement(id).scrollIntoView({block: "nearest"});

export function addSubmitListener(id, listener) {
  getElement(id).addEventListener("submit", event => {
    event.preventDefault();
    if (!event.submitter?.ariaDisabled) listener();
  });
}
