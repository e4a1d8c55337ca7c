// Text only ever enters the page as text nodes.

export const $ = (selector) => document.querySelector(selector);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function notify(message) {
  $("#notice span").textContent = message;
  $("#notice").hidden = !message;
}
