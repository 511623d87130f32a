// DOM helpers. Strings are always inserted as text, never as markup, because names are user input.

export function getElement(id) {
  return document.getElementById(id);
}

export function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

export function appendSvgElement(parent, tagName, attributes) {
  const element = document.createElementNS(parent.namespaceURI, tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}
