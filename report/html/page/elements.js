// Pieces of the page. Text from the profile only ever becomes text nodes and attribute values.
"use strict";

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} id
 * @returns {HTMLInputElement}
 */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} Painted
 * @param {Painted} element
 * @param {string} colour One of the style sheet's.
 * @returns {Painted}
 */
function paint(element, colour) {
  element.style.setProperty("--colour", `var(--${colour})`);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {number} left As a fraction of its parent, like the width.
 * @param {number} width
 */
function placeAt(element, left, width) {
  element.style.left = `${100 * left}%`;
  element.style.width = `${100 * width}%`;
}

/**
 * "41.0% [38.0, 44.1]". The bounds are rounded outwards.
 * @param {Share} share
 * @returns {string}
 */
function formatShare({ fraction, low, high }) {
  /** @type {(tenths: number) => string} */
  const percent = (tenths) => (tenths >= 1000 ? "100" : (Math.max(tenths, 0) / 10).toFixed(1));
  const tenths = Math.min(Math.round(fraction * 1000), fraction < 1 - 1e-9 ? 999 : 1000);
  const point = tenths === 0 && fraction > 0 ? "<0.1" : percent(tenths);
  return `${point}% [${percent(Math.floor(low * 1000 + 1e-9))}, ${percent(Math.ceil(high * 1000 - 1e-9))}]`;
}

/**
 * A share in figures, and as a bar with its error bar.
 * @param {Row} row
 * @returns {HTMLElement[]}
 */
function shareCells({ share, place, kernel, waits }) {
  const colour = (kernel ?? place).operation ?? (waits.length > 0 ? "waiting" : "running");
  const [fill, whisker] = [paint(make("div", "fill"), colour), make("div", "whisker")];
  placeAt(fill, 0, share.fraction);
  placeAt(whisker, share.low, share.high - share.low);
  return [
    make("td", "share", formatShare(share)),
    make("td", "", make("div", "gauge", fill, whisker)),
  ];
}

/**
 * @param {string} third The class of the column between the bar and the text.
 * @returns {HTMLTableElement}
 */
function shareTable(third) {
  const columns = ["share-column", "gauge-column", third, ""].map((name) => make("col", name));
  return make("table", "", make("colgroup", "", ...columns));
}
